#!/bin/bash
# The linters on all code, the type checkers on the source, and a check that the generated docs are current.
set -euo pipefail
cd "$(dirname "$0")/.."
TOOLS=.cache/python-tools

if [ ! -x "$TOOLS/bin/mypy" ]; then
  python3 -m venv "$TOOLS"
  "$TOOLS/bin/pip" install --quiet --disable-pip-version-check "$(grep '^ruff==' images/python/requirements.txt)" mypy==2.5.0
fi

npx tsc
npx oxlint --type-aware --deny-warnings
npx biome format --reporter=summary
"$TOOLS/bin/ruff" check
"$TOOLS/bin/ruff" format --check --quiet
"$TOOLS/bin/mypy"
npx tsx scripts/generate-docs.ts --check
