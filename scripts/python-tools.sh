#!/bin/bash
# Usage: python-tools.sh NAME REQUIREMENT...
# Makes .cache/NAME a virtual environment with these packages, once. It needs no root. PYTHON names the interpreter.
set -euo pipefail
cd "$(dirname "$0")/.."
PYTHON=${PYTHON:-python3}
FOLDER=$PWD/.cache/$1
shift

if ! "$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
  echo "The Python tools need $PYTHON to be CPython 3.10 or later." >&2
  exit 1
fi
WANTED="$("$PYTHON" -VV) $*"
if [ -x "$FOLDER/bin/python" ] && [ "$(cat "$FOLDER/.whole" 2>/dev/null)" = "$WANTED" ]; then exit; fi

rm -rf "$FOLDER"
if "$PYTHON" -c 'import ensurepip' 2>/dev/null; then
  "$PYTHON" -m venv "$FOLDER"
  PIP=(-m pip)
else
  # Debian's Python lacks ensurepip until python3-venv is installed. pip also runs straight from its wheel.
  "$PYTHON" -m venv --without-pip "$FOLDER"
  (cd "$FOLDER" && apt-get download -qq python3-pip-whl && dpkg -x python3-pip-whl_*.deb pip)
  PIP=("$(echo "$FOLDER"/pip/usr/share/python-wheels/pip-*.whl)/pip")
fi
"$FOLDER/bin/python" "${PIP[@]}" install --quiet --disable-pip-version-check "$@"
echo "$WANTED" >"$FOLDER/.whole"
