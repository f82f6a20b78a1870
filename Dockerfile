# Builds for the platform that it runs on. `docker buildx build --platform` gives the others.
ARG BUILDER_IMAGE=docker.io/library/rust:1.95-bookworm
ARG RUNTIME_IMAGE=scratch

FROM ${BUILDER_IMAGE} AS build
WORKDIR /src
COPY . .
# A static binary needs no base image. From 2.34 on, static glibc resolves names without NSS modules.
# Packed relocations save 0.6 MB, and need glibc 2.36 or later in the builder.
# Naming the target keeps the flag away from proc macros, which cannot be static.
RUN target=$(rustc --print host-tuple) \
    && RUSTFLAGS="-C target-feature=+crt-static -C link-arg=-Wl,-z,pack-relative-relocs" \
       cargo build --release --locked --target "$target" --target-dir /build \
    && cp "/build/$target/release/karpenter-crd-operator" /karpenter-crd-operator

# `--target binary --output DIR` exports the binary alone.
FROM scratch AS binary
COPY --from=build /karpenter-crd-operator /

FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title="karpenter-crd-operator" \
      org.opencontainers.image.description="Keeps Karpenter's CRDs in step with its Deployment" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/LICENSE /karpenter-crd-operator /
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/karpenter-crd-operator"]
CMD ["run"]
