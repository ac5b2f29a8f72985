# The default image with another CPython, for `pymcp setup --python`. Debian has only one, so this is conda-forge's build.
ARG BASE

FROM ${BASE} AS build
LABEL pymcp.scratch=true
ARG VERSION
COPY images/host/ /host/
COPY images/python/other-version.py /host/
RUN . /host/settings.sh \
 && pip install --break-system-packages --no-cache-dir --only-binary :all: --progress-bar off --root-user-action ignore \
      --quiet --target /host/tools py-rattler==0.30.0 \
 && PYTHONPATH=/host/tools python3 /host/other-version.py "$VERSION" /opt/python
RUN mkdir -p /opt/first && for name in python python3 pip; do ln -s /opt/python/bin/$name /opt/first/$name; done \
 && rm -f /opt/python/lib/python3.??/site-packages/*.dist-info/direct_url.json \
 && /opt/python/bin/python -m compileall -q -j 0 -x '/(tests?|lib2to3)/' /opt/python/lib/python3.??/ \
 && HOME=/usr/share/pymcp/home /opt/python/bin/python -c 'import matplotlib.pyplot' \
 && chmod -R a+rX /usr/share/pymcp /opt/python \
 && od -An -N16 -tx8 /dev/urandom | tr -d ' ' >/usr/share/pymcp/build

FROM ${BASE}
COPY --from=build /opt/ /opt/
COPY --from=build /usr/share/pymcp/ /usr/share/pymcp/
# The other programs that came with it would hide Debian's.
ENV PATH=/opt/first:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
