# The example app. Its build context is client/go.
ARG BUILD_IMAGE=golang:1.26

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -o /example ./examples/sidecar

FROM scratch
COPY --from=build /example /example
USER 10001:10001
ENTRYPOINT ["/example"]
