# The default image plus the packages of `pymcp setup --packages`. They may not move the pinned versions.
ARG BASE

FROM ${BASE} AS build
LABEL pymcp.scratch=true
COPY images/host/ /host/
RUN . /host/settings.sh \
 && mkdir /added \
 && pip install --break-system-packages --no-cache-dir --progress-bar off --root-user-action ignore --root /added \
      --no-warn-script-location -c /usr/share/pymcp/requirements.txt -r /host/packages.txt

FROM ${BASE}
COPY --from=build /added/ /
