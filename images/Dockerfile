# Two targets: `python`, the default sandbox image, and `engine`, a dockerd with gVisor that carries that image.
# images/host holds the host's proxy, index and CA settings. They exist in the `-build` stages only, which is why
# each target copies a finished tree.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS python-build
LABEL pymcp.scratch=true
COPY images/host/ /host/
COPY images/python/debian.sh /host/
# `true` adds compilers and the programs that make documents and films. APT names more Debian packages.
ARG FULL=false
ARG APT=
RUN . /host/settings.sh && . /host/debian.sh
COPY images/python/requirements.txt /usr/share/pymcp/requirements.txt
RUN . /host/settings.sh \
 && pip install --break-system-packages --no-cache-dir --no-compile --only-binary :all: --progress-bar off \
      --root-user-action ignore --ignore-installed --quiet -r /usr/share/pymcp/requirements.txt
COPY images/python/matplotlibrc /usr/share/pymcp/home/.config/matplotlib/matplotlibrc
# The root is read-only at run time, so bytecode and the font list are made now. Each sandbox's home links to the latter.
# From a session's environment, `python -m ruff` looks for its program beside the packages.
RUN python3 -m compileall -q -j 0 -x '/tests?/' /usr/lib/python3* /usr/local/lib \
 && HOME=/usr/share/pymcp/home python3 -c 'import matplotlib.pyplot' \
 && ln -s /usr/local/bin "$(echo /usr/local/lib/python3*/dist-packages)/bin" \
 && chmod -R a+rX /usr/share/pymcp \
 && echo 'sandbox:x:1000:1000::/tmp/home:/bin/bash' >>/etc/passwd && echo 'sandbox:x:1000:' >>/etc/group \
 && od -An -N16 -tx8 /dev/urandom | tr -d ' ' >/usr/share/pymcp/build \
 && rm -rf /host /root/.cache

FROM scratch AS python
COPY --from=python-build / /
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8
CMD ["python3"]

FROM ${BASE} AS engine-build
LABEL pymcp.scratch=true
COPY images/host/ /host/
COPY images/engine/install-runsc.sh /host/
RUN . /host/settings.sh \
 && apt_install bzip2 ca-certificates curl docker.io socat \
 && sh /host/install-runsc.sh \
 && rm -rf /host

FROM scratch AS engine
COPY --from=engine-build / /
COPY images/engine/daemon.json /etc/docker/daemon.json
COPY images/engine/start.sh /usr/local/bin/start-engine
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
HEALTHCHECK --interval=2s --start-period=300s CMD ["test", "-f", "/run/engine-ready"]
ENTRYPOINT ["bash", "/usr/local/bin/start-engine"]
COPY --from=python / /usr/share/pymcp/sandbox/
