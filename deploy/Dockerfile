# From the repository's root: docker build -f deploy/Dockerfile -t squid .

FROM rust:1.100-slim-trixie AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked && cp target/release/squid /squid

FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home squid \
    && install -d -o squid -g squid /project
COPY --from=build /squid /usr/local/bin/squid

# A database inside the container would vanish with it.
ENV SQUID_NO_EMBEDDED=1
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# Mount the manifest and its files here.
WORKDIR /project
EXPOSE 3000 4350
ENTRYPOINT ["squid"]
CMD ["run"]
