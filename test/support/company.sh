#!/bin/bash
# company.sh BIN FOLDER COMMAND...: runs the command in a network of its own, with PostgreSQL, Redis and names for them.
# It is process 1 of its namespace, so they end with it.
set -euo pipefail
bin=$1 folder=$2
shift 2
{
  ip link set lo up
  ip address add 198.51.100.7/32 dev lo
  printf '127.0.0.1 localhost\n198.51.100.7 db.corp.example a.cache.corp.example\n' >"$folder/hosts"
  mount --bind "$folder/hosts" /etc/hosts
  as_postgres() { unshare --user --map-user=nobody --map-group=65534 "$@"; }
  as_postgres "$bin/initdb" -D "$folder/data" -U ann -A trust --no-sync
  echo 'hostssl all all all trust' >"$folder/data/pg_hba.conf"
  as_postgres "$bin/pg_ctl" start -w -D "$folder/data" \
    -o "-h 198.51.100.7 -k '' -c ssl=on -c ssl_cert_file=$folder/leaf.pem -c ssl_key_file=$folder/leaf.key"
  "$bin/redis-server" --port 6379 --save '' --protected-mode no --daemonize yes --dir "$folder" --pidfile "$folder/redis.pid"
} >&2 </dev/null
exec "$@"
