# shellcheck shell=bash
# What .ci/run and .ci/full share. They run as root on a new Debian machine with Node, Go and micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."

step() {
  echo "=== $*"
  local began=$SECONDS
  "$@" </dev/null
  echo "=== took $((SECONDS - began)) s"
}

debian_packages() {
  apt-get update -qq || true
  step apt-get install -y -qq --no-install-recommends bzip2 chromium iproute2 python3-venv sudo "$@"
}

# Most users have a current runsc, and it differs from Debian's in ways that matter.
second_runsc() {
  step bash scripts/build-gvisor.sh runsc
  step env PYMCP_RUNTIME=runsc-2026 node bin/pymcp.js setup --yes --runsc .cache/gvisor/runsc
}
