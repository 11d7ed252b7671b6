# From the root of the checkout: docker build -f docs/Dockerfile -t sluice .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN useradd --system --uid 10001 sluice && install -d -o sluice -m 700 /var/lib/sluice
COPY --from=build /src/target/release/sluice /usr/local/bin/sluice
USER 10001
ENV SLUICE_DATA_DIR=/var/lib/sluice \
    SLUICE_LISTEN_AMQP=0.0.0.0:5672 \
    SLUICE_LISTEN_STOMP=0.0.0.0:61613 \
    SLUICE_LISTEN_MQTT=0.0.0.0:1883 \
    SLUICE_LISTEN_OPENWIRE=0.0.0.0:61616 \
    SLUICE_LISTEN_HTTP=0.0.0.0:15672
VOLUME /var/lib/sluice
EXPOSE 5672 61613 1883 61616 15672 25672
ENTRYPOINT ["sluice"]
CMD ["serve"]
