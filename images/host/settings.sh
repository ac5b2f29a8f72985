# shellcheck shell=sh
# Read by each build step that downloads. `pymcp setup` supplies the files named here from the host's settings.
# For `docker compose`, put those that you need beside this one: git ignores them, and no image keeps them.
#
#   variables.sh   `export` lines, such as https_proxy, PIP_INDEX_URL, NPM_CONFIG_REGISTRY and PYMCP_RUNSC_URL
#   ca.pem         the root certificates to trust
#   sources.list   the Debian mirror
export DEBIAN_FRONTEND=noninteractive APT_CONFIG=/host/apt.conf
: >/host/apt.conf
if [ -f /host/variables.sh ]; then . /host/variables.sh; fi
if [ -f /host/ca.pem ]; then
  export PIP_CERT=/host/ca.pem SSL_CERT_FILE=/host/ca.pem CURL_CA_BUNDLE=/host/ca.pem NODE_EXTRA_CA_CERTS=/host/ca.pem
  echo 'Acquire::https::CaInfo "/host/ca.pem";' >>/host/apt.conf
fi
if [ -f /host/sources.list ]; then
  echo 'Dir::Etc::SourceList "/host/sources.list"; Dir::Etc::SourceParts "-";' >>/host/apt.conf
fi

apt_install() {
  apt-get update -qq && apt-get install -y -qq --no-install-recommends "$@" >/dev/null &&
    rm -rf /var/lib/apt/lists/* /var/cache/apt/* /var/log/apt
}
