#!/bin/bash
# Builds a gVisor of June 2026 into .cache/gvisor, for the tests: `runsc`, or `shim` for containerd.
set -euo pipefail
cd "$(dirname "$0")/.."
VERSION=v0.0.0-20260616165937-8e4bc62602eb
OUT=$PWD/.cache/gvisor
export CGO_ENABLED=0

if [ "$1" = runsc ]; then
  [ -x "$OUT/runsc" ] || GOBIN=$OUT go install "gvisor.dev/gvisor/runsc@$VERSION"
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
