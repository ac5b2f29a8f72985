#!/bin/sh
# Puts gVisor's current release, checksum verified, in /usr/local/lib/gvisor, or Debian's where that cannot be downloaded.
set -eu
. /host/settings.sh
address=${PYMCP_RUNSC_URL:-https://storage.googleapis.com/gvisor/releases/release/latest}/$(uname -m)/gvisor.tar.bz2
mkdir -p /usr/local/lib/gvisor
cd /host
if curl -fsSL --connect-timeout 10 -O "$address" -O "$address.sha512" && [ -f gvisor.tar.bz2 ]; then
  echo "$(cut -d' ' -f1 gvisor.tar.bz2.sha512)  gvisor.tar.bz2" | sha512sum -c
  tar -xjf gvisor.tar.bz2 -C /usr/local/lib/gvisor
else
  echo "gVisor's release cannot be downloaded, so Debian's build is used."
  apt_install runsc
  ln -s /usr/bin/runsc /usr/local/lib/gvisor/runsc
fi
/usr/local/lib/gvisor/runsc --version
