# The bridge and the CSI gateway. Build from the repository's root:
#   docker buildx build --platform linux/amd64,linux/arm64 --push --tag IMAGE --file deploy/Dockerfile .
# The bundle is plain JavaScript and the last stage runs nothing, so no platform needs emulation.
FROM --platform=$BUILDPLATFORM node:24-slim AS build
WORKDIR /src
COPY package.json package-lock.json .npmrc ./
RUN npm ci --include=dev --ignore-scripts
COPY lib lib
COPY functions functions
COPY bridge bridge
COPY deploy/bundle.ts deploy/
COPY scripts/image.ts scripts/
RUN node scripts/image.ts /app

FROM gcr.io/distroless/nodejs24-debian13:nonroot
COPY --from=build /app /app
COPY LICENSE /app/
USER 65532:65532
ENV NODE_OPTIONS=--max-semi-space-size=2
# With its defaults, glibc keeps the buffers of a large cluster's lists after they are freed.
ENV MALLOC_ARENA_MAX=1
ENV MALLOC_MMAP_THRESHOLD_=65536
ENTRYPOINT ["/nodejs/bin/node", "/app/main.mjs"]
