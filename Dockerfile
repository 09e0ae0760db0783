# The server and the command on current gRPC, for amd64 or arm64. `./dev image` builds and tries it.

# Any image with bash and micromamba.
ARG BUILD_IMAGE=mambaorg/micromamba:2
# Any image with glibc 2.28 or later: the other libraries come with the programs.
ARG RUNTIME_IMAGE=debian:12-slim

FROM ${BUILD_IMAGE} AS build
USER root
WORKDIR /src
COPY packaging/dependencies.txt packaging/
RUN micromamba create --yes --quiet --prefix /opt/dependencies \
      --override-channels --channel conda-forge --file packaging/dependencies.txt
ENV PATH=/opt/dependencies/bin:$PATH
COPY . .
RUN cmake -S . -B build -G Ninja -DCMAKE_PREFIX_PATH=/opt/dependencies \
 && cmake --build build --parallel "$(nproc)" --target quantwire-server quantwire \
 && packaging/bundle.sh /opt/dependencies build/bin /opt/quantwire

FROM ${RUNTIME_IMAGE}
COPY --from=build /opt/quantwire /opt/quantwire
# The roots that `quantwire --tls` trusts. Slim images have none.
COPY --from=build /opt/dependencies/ssl/cacert.pem /etc/ssl/certs/ca-certificates.crt
# A published port or a probe cannot reach the container's loopback address.
ENV PATH=/opt/quantwire/bin:$PATH \
    QUANTWIRE_LISTEN=0.0.0.0:50051 \
    QUANTWIRE_HTTP_LISTEN=0.0.0.0:50052
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
EXPOSE 50051 50052
HEALTHCHECK --interval=10s --timeout=3s --start-period=5s CMD ["quantwire", "health"]
ENTRYPOINT ["quantwire-server"]
