FROM node:24-slim AS build
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY scripts/build.js scripts/bundling.js scripts/notices.js scripts/image-root.js scripts/
COPY src src
RUN npm run build
RUN node scripts/image-root.js /image /nodejs/bin/node

# This base has Node.js and its libraries, and no shell or package manager.
FROM gcr.io/distroless/nodejs24-debian13:nonroot
COPY --from=build /image/ /
# A number, because the kubelet cannot check `runAsNonRoot` against a name.
USER 65532:65532
EXPOSE 8081 8443 9443
ENTRYPOINT ["/manager"]
