FROM node:24-slim AS build
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY scripts/build.js scripts/notices.js scripts/
COPY src src
RUN npm run build

# dist/ holds the dependencies and their licence notices, so the image needs no node_modules.
FROM node:24-slim
COPY --from=build /source/package.json /app/package.json
COPY --from=build /source/dist /app/dist
RUN ln -s /app/dist/manager.js /manager && ln -s /app/dist/slicegate.js /usr/local/bin/slicegate
# A number, because the kubelet cannot check `runAsNonRoot` against a name.
USER 65532:65532
EXPOSE 8081 8443 9443
ENTRYPOINT ["/manager"]
