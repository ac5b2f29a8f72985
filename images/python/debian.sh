# shellcheck shell=sh
# The Debian packages of the sandbox image. It is read after images/host/settings.sh.
set -e
apt_install ca-certificates fonts-dejavu-core fonts-noto-cjk fonts-noto-core git libgomp1 libjs-jquery libjs-leaflet locales \
  python-is-python3 python3 python3-pip resvg ripgrep tzdata

# Of Noto, the scripts that src/guest/worker/fonts.py falls back on.
rm -f /usr/share/fonts/opentype/noto/NotoSerifCJK*
SCRIPTS='Arabic|Hebrew|Devanagari|Bengali|Tamil|Telugu|Gujarati|Gurmukhi|Kannada|Malayalam|Thai|Myanmar|Khmer|Ethiopic'
find /usr/share/fonts/truetype/noto -type f -regextype posix-extended ! -regex ".*/NotoSans($SCRIPTS)-.*" -delete

for locale in de_DE en_GB en_IN en_US es_ES fr_FR it_IT ja_JP ko_KR nl_NL pt_BR ru_RU zh_CN; do
  localedef --no-archive -i "$locale" -f UTF-8 "$locale.UTF-8"
done
hardlink --quiet --ignore-time /usr/lib/locale

if [ "$FULL" = true ]; then
  apt_install build-essential chromium-headless-shell ffmpeg fonts-liberation graphviz libcairo2 libgl1 libglib2.0-0 \
    libharfbuzz-subset0 libpangoft2-1.0-0 libreoffice-calc-nogui libreoffice-impress-nogui libreoffice-writer-nogui pandoc \
    pkgconf python3-dev
  ln -s /usr/bin/chromium-headless-shell /usr/local/bin/chromium
fi
# shellcheck disable=SC2086
if [ -n "$APT" ]; then apt_install $APT; fi
rm -rf /usr/share/i18n/locales/* /usr/share/i18n/charmaps/*

# Debian's own text advises apt, which cannot work here.
for file in /usr/lib/python3*/EXTERNALLY-MANAGED; do
  printf '[externally-managed]\nError=Packages are installed by the install_packages tool of pymcp.\n' >"$file"
done
