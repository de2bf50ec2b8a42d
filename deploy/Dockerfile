# One target per service; deploy/build-images builds all three. Run it from the repository's root.

ARG BUILD_IMAGE=rust:1.95-trixie
# The default is the stage below: no shell, no package manager. Any other base must bring its own
# glibc, libgcc and CA certificates.
ARG RUNTIME_IMAGE=libraries

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked -p job-tracker -p backoff-scheduler -p ttl-cleaner \
    && deploy/stage-binaries target/release /staged

# `--build-context staged=DIR` replaces this stage, and then nothing is compiled.
FROM scratch AS staged
COPY --from=build /staged /

FROM scratch AS libraries
COPY --from=staged /system /

FROM ${RUNTIME_IMAGE} AS runtime
LABEL org.opencontainers.image.licenses=Apache-2.0
USER 65532:65532

FROM runtime AS backoff-scheduler
COPY --from=staged /bin/backoff-scheduler /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/backoff-scheduler"]

FROM runtime AS ttl-cleaner
COPY --from=staged /bin/ttl-cleaner /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/ttl-cleaner"]

FROM runtime AS job-tracker
COPY --from=staged /bin/job-tracker /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/job-tracker"]
