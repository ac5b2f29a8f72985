#!/bin/bash
# Builds gVisor into .cache/gvisor. For the tests, that of June 2026: `runsc`, or `shim` for containerd. For the load
# measurements, `september`: a runsc whose idle sandboxes leave the CPU alone. And `december`, which has seccomp on by
# default, with the helper programs of a release.
set -euo pipefail
cd "$(dirname "$0")/.."
VERSION=v0.0.0-20260616165937-8e4bc62602eb
SEPTEMBER=v0.0.0-20260915211658-a6f909f08a72
DECEMBER=v0.0.0-20261203234649-79e94b173005
OUT=$PWD/.cache/gvisor
export CGO_ENABLED=0

if [ "$1" = runsc ]; then
  [ -x "$OUT/runsc" ] || GOBIN=$OUT go install "gvisor.dev/gvisor/runsc@$VERSION"
elif [ "$1" = september ]; then
  GOBIN=$OUT/september/gvisor-bin go install "gvisor.dev/gvisor/runsc@$SEPTEMBER"
  # Go alone cannot build the helpers that a release has beside runsc, so it is told to do without them.
  cat >"$OUT/september/runsc" <<'SH'
#!/bin/sh
exec "${0%/*}/gvisor-bin/runsc" --sidecar-usage-policy=LEGACY_DEPRECATED_SLOW_EMBEDDED_FALLBACK "$@"
SH
  chmod +x "$OUT/september/runsc"
elif [ "$1" = december ]; then
  [ -x "$OUT/december/runsc" ] && exit
  bash scripts/unpack-debs.sh sid "$OUT/go" golang-1.27-go golang-1.27-src
  export GOROOT=$OUT/go/usr/lib/go-1.27
  helpers=$OUT/december/gvisor-bin
  GOBIN=$helpers "$GOROOT/bin/go" install "gvisor.dev/gvisor/runsc"{,/cmd/sentry}"@$DECEMBER"
  mv "$helpers/sentry" "$helpers/gvisor_sentry"
  sources=$(go env GOMODCACHE)/gvisor.dev/gvisor@$DECEMBER/runsc
  for pair in prewarmer:gvisor-sentry-prewarmer fdparking:runsc-fd-parking procumounter:gvisor-proc-umounter; do
    gcc -O2 -static -nostdlib -ffreestanding -fno-stack-protector -o "$helpers/${pair#*:}" "$sources/${pair%:*}/${pair%:*}.c"
  done
  mv "$helpers/runsc" "$OUT/december/runsc"
elif [ ! -x "$OUT/containerd-shim-runsc-v1" ]; then
  # The shim asks for an OOM score that root may not set inside a container, so it is built from an edited copy.
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch"
  go mod download "gvisor.dev/gvisor@$VERSION"
  cp -r --no-preserve=mode "$(go env GOMODCACHE)/gvisor.dev/gvisor@$VERSION/." .
  grep -rl 'oomScoreMax *= ' pkg/shim | xargs sed -i -E 's/(oomScoreMax *= *)-?[0-9]+/\10/'
  go build -mod=mod -o "$OUT/containerd-shim-runsc-v1" ./shim
fi
