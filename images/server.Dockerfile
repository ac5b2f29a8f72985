# The server, and the launcher. Neither runs user code: that happens in the engine's sandboxes.
ARG BASE=node:24-slim

FROM ${BASE} AS build
LABEL pymcp.scratch=true
WORKDIR /app
COPY images/host/ /host/
COPY package.json package-lock.json .npmrc ./
RUN . /host/settings.sh && npm ci --ignore-scripts --no-audit --no-fund
COPY tsconfig.json ./
COPY bin bin
COPY scripts/build.js scripts/
COPY src src
RUN . /host/settings.sh && npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund

# An import asks git what a repository tracks and ignores. Only its files are passed on, and not the host's settings.
FROM ${BASE} AS git
LABEL pymcp.scratch=true
COPY images/host/ /host/
RUN . /host/settings.sh && mkdir /added && apt_install git \
 && find /usr -cnewer /host/apt.conf ! -type d ! -path '/usr/share/*' ! -path '*/perl*' | tar -cT- | tar -xC /added

FROM ${BASE}
COPY --from=git /added/ /
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/dist /app/dist
COPY package.json /app/
COPY bin /app/bin
COPY policies /app/policies
COPY src/guest /app/src/guest
RUN chmod -R a+rX /app/bin /app/policies /app/src /app/package.json && chmod a+x /app/bin/pymcp.js \
 && ln -s /app/bin/pymcp.js /usr/local/bin/pymcp \
 && echo 'pymcp:x:10001:10001::/state:/bin/sh' >>/etc/passwd && echo 'pymcp:x:10001:' >>/etc/group \
 && install -d -m 0700 -o pymcp -g pymcp /state /run/launcher
USER 10001:10001
ENV PYMCP_STATE_DIR=/state
HEALTHCHECK --interval=5s --start-period=60s \
  CMD ["node", "-e", "fetch('http://127.0.0.1:3001/readyz').then((answer) => process.exit(answer.ok ? 0 : 1))"]
ENTRYPOINT ["pymcp"]
CMD ["serve", "--mode", "sse", "--host", "0.0.0.0"]
