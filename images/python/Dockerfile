# The default sandbox image. `pymcp setup` builds it and adds host/ to the context: the host's proxy, index and
# CA settings. Those exist in the first stage only, which is why the second copies the finished tree.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS build
LABEL pymcp.scratch=true
COPY host/ /host/
RUN . /host/settings.sh \
 && apt-get update -qq \
 && apt-get install -y -qq --no-install-recommends \
      ca-certificates fonts-noto-cjk git python-is-python3 python3 python3-pip tzdata >/dev/null \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/* /var/log/apt /usr/share/fonts/opentype/noto/NotoSerifCJK*
COPY requirements.txt /usr/share/pymcp/requirements.txt
RUN . /host/settings.sh \
 && pip install --break-system-packages --no-cache-dir --no-compile --only-binary :all: --progress-bar off \
      --root-user-action ignore --ignore-installed -r /usr/share/pymcp/requirements.txt
COPY matplotlibrc /usr/share/pymcp/home/.config/matplotlib/matplotlibrc
# The root is read-only at run time, so bytecode and the font list are made now. Each sandbox's home links to the latter.
RUN python3 -m compileall -q -j 0 -x '/tests?/' /usr/lib/python3* /usr/local/lib \
 && HOME=/usr/share/pymcp/home python3 -c 'import matplotlib.pyplot' \
 && chmod -R a+rX /usr/share/pymcp \
 && echo 'sandbox:x:1000:1000::/tmp/home:/bin/bash' >>/etc/passwd && echo 'sandbox:x:1000:' >>/etc/group \
 && rm -rf /host /root/.cache

FROM scratch
COPY --from=build / /
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8
CMD ["python3"]
