# From the repository's root: docker build -f deploy/Dockerfile -t weft .
FROM rust:1-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock build.rs weft.toml ./
COPY host-api host-api
COPY scripts scripts
COPY src src
RUN cargo build --release --locked --package weft

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin weft \
    && install -d -o weft -m 700 /var/lib/weft
COPY --from=build /src/target/release/weft /usr/local/bin/weft

# Mount weft.toml here, and for a lone node its scripts folder too.
WORKDIR /etc/weft
USER 10001
ENV WEFT_LISTEN=0.0.0.0:8080 WEFT_ADMIN=0.0.0.0:8081 WEFT_STATE=/var/lib/weft
VOLUME /var/lib/weft
EXPOSE 8080 8081
HEALTHCHECK --interval=5s --timeout=2s CMD ["curl", "--fail", "--silent", "http://127.0.0.1:8081/readyz"]
ENTRYPOINT ["weft"]
CMD ["serve"]
