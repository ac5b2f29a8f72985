#!/bin/bash
# The root-only half of `pymcp setup`: a private Docker engine with gVisor.
# It has its own socket and data folder, keeps no link and no firewall rule, and never touches another Docker.
#
#   engine.sh install UID RUNTIME RUNSC   install what is missing, let UID use the engine, start it
#                                         RUNSC is a binary, a release's .tar.bz2, `debian` or `keep`
#   engine.sh start | stop | grant        what their names say; `grant` opens the socket to the listed users
#   engine.sh bridge add|delete [NAME]    the empty bridge that dockerd needs while it starts
#   engine.sh base SUITE                  write a Debian base image, as a tar stream, to stdout
#   engine.sh units DIR                   write the systemd units to DIR
#   engine.sh mirror                      print the Debian mirror that this machine's apt uses
#   engine.sh uninstall                   remove the engine, with its images and workspaces
set -euo pipefail
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive
# Ubuntu's apt would otherwise restart the machine's services after an install.
export NEEDRESTART_SUSPEND=1
umask 022

LIB=/usr/local/lib/pymcp
ETC=/etc/pymcp
RUN=/run/pymcp
DATA=/var/lib/pymcp-engine
SOCKET=$RUN/docker.sock
LOG=/var/log/pymcp-engine.log
UNITS=/etc/systemd/system
BRIDGE=pymcp0
# The plugins' namespace is a flag: dockerd accepts the same word as a key of its file, and ignores it.
FLAGS=(--config-file "$ETC/daemon.json" --containerd-plugins-namespace pymcp-plugins)

say() { echo "pymcp: $*" >&2; }
fail() { say "$*"; exit 1; }
has() { command -v "$1" >/dev/null; }
has_systemd() { [ -d /run/systemd/system ]; }

apt_ready() {
  has apt-get || fail "this machine has no apt. Install $* with its package manager, then run \`pymcp setup\` again."
  [ -n "${APT_UPDATED:-}" ] && return
  # Finishes an install of ours that was interrupted. One unreachable third-party source must not stop the set-up.
  if [ -e "$LIB/installing" ]; then dpkg --configure -a >&2; fi
  apt-get update -qq >&2 || true
  APT_UPDATED=1
}

refuse_removals() {
  local removed
  apt_ready "$@"
  removed=$(apt-get install --simulate --no-install-recommends "$@" 2>/dev/null | awk '$1 == "Remv" { printf " %s", $2 }' || true)
  [ -z "$removed" ] || fail "installing $* would remove your$removed, so nothing was changed. If you have Docker Desktop, start it; or install a dockerd that fits those packages, such as docker-ce."
}

apt_install() {
  refuse_removals "$@"
  say "installing $*"
  mkdir -p "$LIB" && touch "$LIB/installing"
  apt-get install -y -qq -o DPkg::Lock::Timeout=300 --no-install-recommends --no-remove --no-upgrade "$@" >&2
  rm "$LIB/installing"
}

# Only an http or https address is of use inside a build. Debian's cloud images name a file that lists those.
mirror() {
  local source
  if [ -n "${PYMCP_DEBIAN_MIRROR:-}" ]; then echo "${PYMCP_DEBIAN_MIRROR%/}"; return; fi
  # shellcheck disable=SC2016
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Created-By: Packages' | while read -r source; do
    source=${source%/}
    if [[ $source == mirror+file:* ]]; then cat "${source#mirror+file:}" || true; echo; else echo "$source"; fi
  done | tr -d '\r' | awk '!found && $1 ~ /^https?:\/\// { sub(/\/$/, "", $1); print $1; found = 1 }'
}

# Debian's package would start a system engine, with a bridge and firewall rules that nobody asked for.
keep_system_engine_off() {
  if has_systemd; then
    systemctl unmask --runtime docker.service docker.socket >&2
    systemctl disable docker.service docker.socket >&2 || true
  elif [ -e /etc/init.d/docker ]; then
    update-rc.d docker disable >&2
  fi
}

ensure_dockerd() {
  # shellcheck disable=SC2016
  if ! [[ -e $LIB/installing && $(dpkg-query -W -f '${db:Status-Status}' docker.io 2>/dev/null) =~ half|unpacked ]]; then
    has dockerd && return
    if [ -S /run/docker.sock ] || { has_systemd && systemctl cat docker.service &>/dev/null; }; then
      fail "this machine has a Docker that does not answer you, and no dockerd to reuse. Start it, and let your user open its socket."
    fi
    refuse_removals docker.io
  fi
  trap keep_system_engine_off EXIT
  if has_systemd; then systemctl mask --runtime docker.service docker.socket >&2; fi
  RUNLEVEL=1 apt_install docker.io
  trap - EXIT
  keep_system_engine_off
}

# Debian 12's own runsc is too old, so it comes from backports, through lists that apt forgets afterwards.
fetch_debian_runsc() {
  local into=$1 suite options=()
  apt_ready runsc
  suite=$(. /etc/os-release && echo "${VERSION_CODENAME:-}")
  if [ "$suite" = bookworm ]; then
    mkdir -p "$into/lists/partial"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(mirror) $suite-backports main" >"$into/sources.list"
    options=(-o "Dir::Etc::SourceList=$into/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::State::Lists=$into/lists"
      -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -t "$suite-backports")
    apt-get "${options[@]}" -o APT::Sandbox::User=root -o APT::Default-Release= update -qq >&2
  fi
  say "downloading Debian's runsc"
  (cd "$into" && apt-get "${options[@]}" -o APT::Sandbox::User=root download -qq runsc >&2 && dpkg -x runsc_*.deb root)
}

install_runsc() {
  local name=$1 source=$2 target=$LIB/runtimes/$1
  [[ $name =~ ^[a-zA-Z0-9][a-zA-Z0-9._-]*$ ]] || fail "'$name' is not a runtime name: use letters, digits, dots and dashes."
  rm -rf "$LIB/staging"
  mkdir -p "$LIB/staging/runtime" "$LIB/runtimes"
  if [ "$source" = debian ]; then
    fetch_debian_runsc "$LIB/staging"
    source=$LIB/staging/root/usr/bin/runsc
  elif [[ $source == *.tar.bz2 ]]; then
    has bzip2 || apt_install bzip2
    mkdir "$LIB/staging/release"
    tar -xjf "$source" --no-same-owner -C "$LIB/staging/release"
    source=$LIB/staging/release/runsc
  fi
  [[ $("$source" --version 2>/dev/null) == 'runsc version'* ]] || fail "$source is not a runsc binary for this machine."
  install -m 0755 "$source" "$LIB/staging/runtime/runsc"
  local helpers
  helpers=$(dirname "$(readlink -f "$source")")/gvisor-bin
  if [ -d "$helpers" ]; then cp -r "$helpers" "$LIB/staging/runtime/"; fi
  chmod -R a+rX,go-w "$LIB/staging/runtime"
  if [ -d "$target" ]; then mv "$target" "$LIB/staging/previous"; fi
  mv "$LIB/staging/runtime" "$target"
  rm -rf "$LIB/staging"
}

write_config() {
  local runtimes="" folder
  for folder in "$LIB"/runtimes/*/; do
    # runsc ignores a container's seccomp profile without the first flag.
    runtimes+="${runtimes:+, }\"$(basename "$folder")\": {\"path\": \"${folder}runsc\", \"runtimeArgs\": [\"--oci-seccomp\", \"--network=none\"]}"
  done
  # With the label that names it, a sandbox starts without Docker's network set-up: see src/docker/spec.ts.
  printf '127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n' >"$ETC/hosts"
  # Docker 29's default image store is the machine's own containerd, where `uninstall` would leave the images behind.
  cat >"$ETC/daemon.json.new" <<JSON
{
  "data-root": "$DATA",
  "exec-root": "$RUN/exec",
  "pidfile": "$RUN/dockerd.pid",
  "containerd-namespace": "pymcp",
  "features": {"containerd-snapshotter": false},
  "group": "root",
  "bridge": "$BRIDGE",
  "iptables": false,
  "ip6tables": false,
  "ip-forward": false,
  "ip-masq": false,
  "log-level": "warn",
  "labels": ["pymcp.hosts=$ETC/hosts"],
  "runtimes": {$runtimes}
}
JSON
  mv "$ETC/daemon.json.new" "$ETC/daemon.json"
}

# For pulls. A proxy's address may hold a password, so only root reads the file. A shell with no proxy takes none away.
write_proxy() {
  local name
  if [ -e "$ETC/proxy.env" ] && [ -z "${http_proxy:-}${https_proxy:-}" ]; then return; fi
  for name in http_proxy https_proxy no_proxy; do
    [ -z "${!name:-}" ] || echo "${name^^}='${!name//\'/%27}'"
  done | (umask 077 && cat >"$ETC/proxy.env.new")
  mv "$ETC/proxy.env.new" "$ETC/proxy.env"
}

# Told to have no bridge, dockerd deletes the machine's docker0 at every start. So it is told of one of its own, which
# need exist only until it is up. Without an address dockerd would pick a subnet and route it. This one is local
# already, so it can hide no host of the user's network.
bridge() {
  local name=${2:-$BRIDGE}
  if ip link show "$name" &>/dev/null; then ip link delete "$name"; fi
  [ "$1" = add ] || return 0
  # A start without the bridge leaves a record of it that fails every later one. The engine has no network to remember.
  if [ "$name" = $BRIDGE ]; then rm -f "$DATA/network/files/local-kv.db"; fi
  ip link add "$name" type bridge
  ip address add 127.80.77.1/30 dev "$name" noprefixroute
}

write_units() {
  cat >"$1/pymcp-engine.socket" <<UNIT
[Unit]
Description=Socket of pymcp's private Docker engine

[Socket]
ListenStream=$SOCKET
SocketMode=0600
ExecStartPost=/bin/bash $LIB/engine.sh grant

[Install]
WantedBy=sockets.target
UNIT
  cat >"$1/pymcp-engine.service" <<UNIT
[Unit]
Description=pymcp's private Docker engine
Requires=pymcp-engine.socket
After=containerd.service

[Service]
Type=notify
EnvironmentFile=-$ETC/proxy.env
ExecStartPre=/bin/bash $LIB/engine.sh bridge add
ExecStart=$(command -v dockerd) ${FLAGS[*]} --host fd://
ExecStartPost=/bin/bash $LIB/engine.sh bridge delete
ExecStopPost=/bin/bash $LIB/engine.sh bridge delete
TimeoutStartSec=300
ExecReload=/bin/kill -HUP \$MAINPID
Delegate=yes
KillMode=process
LimitNOFILE=1048576
TasksMax=infinity
Restart=on-failure
UNIT
}

# An access list works at once; a new group would need a fresh login.
grant() {
  local uid
  while read -r uid; do setfacl -m "u:$uid:rw" "$SOCKET"; done <"$ETC/users"
}

# Without systemd nothing starts the engine after a reboot, so the user may run this one command as root.
allow_start() {
  has sudo || return 0
  echo "#$1 ALL=(root) NOPASSWD: $LIB/engine.sh start" >"$ETC/sudoers.new"
  visudo -cqf "$ETC/sudoers.new"
  install -m 0440 "$ETC/sudoers.new" "/etc/sudoers.d/pymcp-$1"
  rm "$ETC/sudoers.new"
}

engine_pid() {
  local pid
  pid=$(cat "$RUN/dockerd.pid" 2>/dev/null) && grep -qsF "$ETC/daemon.json" "/proc/$pid/cmdline" && echo "$pid"
}

answers() {
  perl -MIO::Socket::UNIX -e 'alarm 60; $s = IO::Socket::UNIX->new(shift) or exit 1;
    print $s "GET /_ping HTTP/1.0\r\n\r\n"; exit(<$s> !~ / 200 /)' "$SOCKET"
}

start() {
  if has_systemd; then
    systemctl start pymcp-engine.socket pymcp-engine.service
  elif ! engine_pid >/dev/null; then
    rm -f "$SOCKET" "$RUN/dockerd.pid" "$RUN/exec/containerd/containerd.pid"
    bridge add
    trap 'bridge delete' EXIT
    # An engine that crashed is started again by the next command, and only its log says why.
    if [ -e "$LOG" ]; then mv "$LOG" "$LOG.1"; fi
    # shellcheck disable=SC1091
    (cd / && set -a && . "$ETC/proxy.env" &&
      setsid -f dockerd "${FLAGS[@]}" --host "unix://$SOCKET" </dev/null >"$LOG" 2>&1 9>&-)
  fi
  for _ in $(seq 300); do
    if engine_pid >/dev/null && { has_systemd || answers; }; then grant; return; fi
    sleep 0.1
  done
  fail "the engine did not start. Its log is $LOG, or \`journalctl -u pymcp-engine\` under systemd."
}

stop() {
  local pid
  if has_systemd; then systemctl stop pymcp-engine.socket pymcp-engine.service; return; fi
  pid=$(engine_pid) || return 0
  kill "$pid"
  while engine_pid >/dev/null; do sleep 0.1; done
}

# All that a running engine does not read again when it is told to reload.
fixed_settings() {
  grep -hsv '"runtimes"' "$ETC/daemon.json" "$ETC/proxy.env" || true
}

install_engine() {
  local uid=$1 pid before
  [[ $uid =~ ^[0-9]+$ ]] || fail "'$uid' is not a user id."
  mkdir -p "$LIB" "$ETC"
  ensure_dockerd
  has ip || apt_install iproute2
  has_systemd || has perl || apt_install perl-base
  if [ "$3" != keep ]; then install_runsc "$2" "$3"; fi
  install -m 0755 "$0" "$LIB/engine.sh.new" && mv "$LIB/engine.sh.new" "$LIB/engine.sh"
  before=$(fixed_settings)
  write_proxy
  write_config
  touch "$ETC/users"
  if [ "$uid" != 0 ]; then
    has setfacl || apt_install acl
    grep -qx "$uid" "$ETC/users" || echo "$uid" >>"$ETC/users"
    has_systemd || allow_start "$uid"
  fi
  if has_systemd; then
    write_units "$UNITS"
    systemctl daemon-reload
    systemctl enable pymcp-engine.socket >&2
  fi
  if pid=$(engine_pid); then
    if [ "$before" = "$(fixed_settings)" ]; then kill -HUP "$pid"; else say "restarting the engine" && stop; fi
  fi
  start
}

base() {
  has mmdebstrap || apt_install mmdebstrap
  apt_ready mmdebstrap
  local source proxy private=()
  # An older keyring does not know the newer suite's keys, and Ubuntu has none. The machine's own stays as it is.
  KEYS=$(mktemp -d)
  trap 'rm -rf "$KEYS"' EXIT
  chmod 0755 "$KEYS"
  (cd "$KEYS" && apt-get -o APT::Sandbox::User=root download -qq debian-archive-keyring >&2 && dpkg -x ./*.deb .)
  # With no mirror of the machine's, as on Ubuntu, mmdebstrap takes its own default, which then stays in the image.
  # The machine's may hold a password, and does not.
  source=$(mirror)
  # shellcheck disable=SC2016
  [ -z "$source" ] || private=(--customize-hook='rm -f "$1/etc/apt/sources.list"')
  proxy=$(apt-config dump --format '%v' Acquire::http::Proxy)
  [ -z "$proxy" ] || export http_proxy=$proxy
  # shellcheck disable=SC2016
  mmdebstrap --quiet --variant=apt --include=ca-certificates --keyring="$KEYS/usr/share/keyrings/debian-archive-keyring.gpg" \
    --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-include=/usr/share/doc/*/copyright' \
    --customize-hook='rm -f "$1/etc/resolv.conf" "$1/etc/hostname"' "${private[@]}" "$1" - ${source:+"$source"} ||
    fail "Debian's packages could not be fetched. Set PYMCP_DEBIAN_MIRROR to a mirror that this machine reaches; or, if its debian-archive-keyring is too old for $1, \`docker load\` Debian's image into the engine."
}

uninstall() {
  stop
  if has_systemd; then systemctl disable pymcp-engine.socket >&2; fi
  awk -v run="$RUN/" 'index($2, run) == 1 { print $2 }' /proc/self/mounts | xargs -r umount -l
  rm -rf --one-file-system "$LIB" "$ETC" "$DATA" "$RUN" "$UNITS"/pymcp-engine.{socket,service} /etc/sudoers.d/pymcp-[0-9]* \
    "$LOG" "$LOG.1"
  if has_systemd; then systemctl daemon-reload; fi
  if [ -S /run/containerd/containerd.sock ] && has ctr; then ctr namespaces remove pymcp pymcp-plugins &>/dev/null || true; fi
  # containerd keeps the folders of a namespace that is gone, and in them those of tasks that a power cut has ended.
  rm -rf --one-file-system {/run,/var/lib}/containerd/io.containerd.runtime.*/pymcp{,-plugins}
}

locked() {
  mkdir -p "$RUN"
  exec 9>"$RUN/lock"
  flock 9
  "$@"
}

case "${1:-}" in
  install) locked install_engine "$2" "$3" "$4" ;;
  start | stop | uninstall) locked "$1" ;;
  grant | mirror) "$1" ;;
  bridge) bridge "$2" "${3:-}" ;;
  units) write_units "$2" ;;
  base) base "$2" ;;
  *) fail "unknown action '${1:-}': the head of this script lists them." ;;
esac
