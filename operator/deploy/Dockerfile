# From the root of the repository: docker build -f operator/deploy/Dockerfile -t localpool:dev .
FROM docker.io/library/rust:1.95-slim-bookworm AS build
WORKDIR /src
COPY operator/deploy/packages.txt operator/deploy/
RUN apt-get update \
 && awk '/^[^#]/ { print $1 }' operator/deploy/packages.txt \
  | xargs apt-get install --yes --no-install-recommends
COPY . .
RUN cargo build --locked --release --package localpool \
 && sh operator/deploy/rootfs.sh target/release/localpool /rootfs

FROM scratch
COPY --from=build /rootfs /
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/localpool"]
