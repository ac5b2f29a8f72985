#!/bin/bash
# unpack-debs.sh SUITE DIR PACKAGE...   Unpacks a Debian suite's packages into DIR, for the tests. Nothing is installed.
set -euo pipefail
mirror=$(bash "$(dirname "$0")/engine.sh" mirror)
suite=$1
mkdir -p "$2/lists/partial"
cd "$2"
shift 2
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >sources.list
apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::State::Lists=$PWD/lists"
  -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -o APT::Sandbox::User=root)
"${apt[@]}" update
"${apt[@]}" download "$@"
for file in *.deb; do dpkg -x "$file" .; done
rm -rf lists sources.list ./*.deb
