#!/bin/bash
# The linters on all code, the type checkers on the source, and checks of the docs and the promises' tests.
set -euo pipefail
cd "$(dirname "$0")/.."
TOOLS=.cache/python-tools

bash scripts/python-tools.sh python-tools "$(grep '^ruff==' images/python/requirements.txt)" mypy==2.5.0 import-linter==2.18

npx tsc
npx tsc -p src/web
npx oxlint --type-aware --deny-warnings
npx biome format --reporter=summary
npx knip --no-progress
"$TOOLS/bin/ruff" check
"$TOOLS/bin/ruff" format --check --quiet
"$TOOLS/bin/mypy"
PYTHONPATH=src "$TOOLS/bin/lint-imports" --no-cache --no-logo
npx tsx scripts/generate-docs.ts --check
npx tsx scripts/check-promises.ts
npx tsx scripts/check-links.ts
