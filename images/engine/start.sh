#!/bin/bash
# PID 1 of the engine's container: runs dockerd, and gives it the sandbox image that this image carries.
set -euo pipefail
SOCKET=/run/engine/docker.sock
SANDBOX=/usr/share/pymcp/sandbox
HOSTS=/run/sandbox-hosts
LOADED=/var/lib/docker/pymcp-sandbox-build
# The launcher's group. No other user can open the socket.
GROUP=10001

api() { curl -fsS --noproxy '*' --unix-socket "$SOCKET" "$@"; }

# Under cgroup v2, a group that holds processes cannot hand controllers down to containers.
if [ -f /sys/fs/cgroup/cgroup.controllers ] && [ "$(cat /proc/self/cgroup)" = 0::/ ]; then
  mkdir -p /sys/fs/cgroup/init
  echo $$ >/sys/fs/cgroup/init/cgroup.procs
  for controller in $(</sys/fs/cgroup/cgroup.controllers); do
    until echo "+$controller" >/sys/fs/cgroup/cgroup.subtree_control; do sleep 0.1; done
  done
fi

rm -rf /run/engine-ready /run/docker /run/docker.pid "$SOCKET"
mkdir -p /run/engine
# With the label that names it, a sandbox starts without Docker's network set-up: see src/docker/spec.ts.
printf '127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n' >"$HOSTS"
dockerd --group "$GROUP" --label "pymcp.hosts=$HOSTS" \
  --label "pymcp.runsc=$(/usr/local/lib/gvisor/runsc --version | sed -n 's/^runsc version //p')" &
engine=$!
trap 'kill "$engine"; wait "$engine"; exit' TERM INT
until api -o /dev/null http://engine/_ping 2>/dev/null; do
  kill -0 "$engine"
  sleep 0.1
done

if [ "${PYMCP_LOAD_IMAGE:-true}" = true ] && ! cmp -s "$SANDBOX/usr/share/pymcp/build" "$LOADED"; then
  echo "Loading the sandbox image."
  tar -C "$SANDBOX" -c . | api -X POST -T - -H 'Content-Type: application/x-tar' \
    --url-query fromSrc=- --url-query repo=pymcp-python:latest --url-query "changes=ENV PATH=$PATH LANG=C.UTF-8" \
    http://engine/images/create | grep sha256:
  cp "$SANDBOX/usr/share/pymcp/build" "$LOADED"
  api -X POST -o /dev/null http://engine/images/prune
fi
touch /run/engine-ready
wait "$engine"
