//! Opens the listeners, and gives each to its protocol.

use anyhow::anyhow;
use sluice_bridge::Bridges;
use sluice_config::{Config, Listen, Protocol};
use sluice_http::{Http, Port};
use sluice_net::{Acceptor, Connection, Listener, Tls, WebSocket};
use sluice_runtime::Broker;
use std::time::Duration;

/// How long clients get to hear that the broker stops.
const GOODBYE: Duration = Duration::from_secs(3);
/// Room in a WebSocket message for what surrounds the largest body.
const ENVELOPE_BYTES: usize = 1 << 20;

pub struct Ports {
    acceptor: Acceptor,
    tls: Option<Tls>,
}

impl Ports {
    /// Opens all that are not optional, or none.
    pub fn open(config: &Config, broker: &Broker, bridges: &Bridges) -> anyhow::Result<Self> {
        let tls = config.tls.as_ref().map(Tls::load).transpose()?;
        let mut bound = Vec::new();
        for listen in &config.listeners {
            match bind(listen, config, tls.as_ref()) {
                Ok(listener) => bound.push((listen, listener)),
                Err(error) if listen.is_optional => {
                    tracing::warn!("going on without {}: {}", listen.key, error.to_string().replace("\n ", ";"));
                }
                Err(error) => return Err(error),
            }
        }
        let describe = |(listen, listener): &(&Listen, Listener)| Port {
            protocol: management_name(listen).into(),
            address: listener.address(),
        };
        let ports: Vec<_> = bound.iter().map(describe).collect();

        let acceptor = Acceptor::new(config.connection_limits);
        let mut http = None;
        for (listen, listener) in bound {
            tracing::info!("listening for {} on {}", listen.key, listener.address());
            let broker = broker.clone();
            match listen.protocol {
                Protocol::Amqp => acceptor.serve(listener, move |client| sluice_amqp::serve(broker.clone(), client)),
                Protocol::Stomp => acceptor.serve(listener, move |client| sluice_stomp::serve(broker.clone(), client)),
                Protocol::Mqtt => acceptor.serve(listener, move |client| sluice_mqtt::serve(broker.clone(), client)),
                Protocol::OpenWire => {
                    acceptor.serve(listener, move |client| sluice_openwire::serve(broker.clone(), client))
                }
                Protocol::Http => {
                    let http = http.get_or_insert_with(|| Http::new(broker, bridges.clone(), ports.clone())).clone();
                    let tls = tls.clone().filter(|_| listen.has_tls());
                    acceptor.serve(listener, move |client| serve_http(http.clone(), tls.clone(), client));
                }
            }
        }
        Ok(Self { acceptor, tls })
    }

    /// The certificates that the listeners share.
    pub fn tls(&self) -> Option<Tls> {
        self.tls.clone()
    }

    pub async fn close(&self) {
        if !self.acceptor.shutdown(GOODBYE).await {
            tracing::info!("cutting off {} connections that did not close", self.acceptor.connections());
        }
    }
}

/// An orchestrator's probe cannot show a certificate, so a client that lacks a required one still hears of liveness.
async fn serve_http(http: Http, tls: Option<Tls>, client: Connection) {
    match tls.is_none_or(|tls| tls.admits(&client.peer)) {
        true => http.serve(client).await,
        false => sluice_http::serve_liveness(client).await,
    }
}

fn bind(listen: &Listen, config: &Config, tls: Option<&Tls>) -> anyhow::Result<Listener> {
    let Listen { key, protocol, address, .. } = listen;
    let mut listener = Listener::bind(*address).map_err(|error| {
        let variable = format!("SLUICE_LISTEN_{}", key.to_uppercase());
        anyhow!("{error}\n  set `{key}` under [listen], or {variable}, to another address or to false")
    })?;
    if let Some(tls) = tls.filter(|_| listen.has_tls()) {
        listener = listener.with_tls(if *protocol == Protocol::Http { tls.lenient() } else { tls.clone() });
    }
    if listen.has_websocket() {
        let dialect = if *protocol == Protocol::Mqtt { sluice_mqtt::websocket() } else { sluice_stomp::websocket() };
        listener = listener.with_websocket(WebSocket {
            allowed_origins: config.websocket_origins.clone(),
            max_message_bytes: config.settings.options.max_message_bytes + ENVELOPE_BYTES,
            ..dialect
        });
    }
    Ok(listener)
}

/// What RabbitMQ's management API calls such a listener.
fn management_name(listen: &Listen) -> &'static str {
    match listen.key {
        "amqp_tls" => "amqp/ssl",
        "stomp_tls" => "stomp/ssl",
        "stomp_ws" => "http/web-stomp",
        "stomp_wss" => "https/web-stomp",
        "mqtt_tls" => "mqtt/ssl",
        "mqtt_ws" => "http/web-mqtt",
        "mqtt_wss" => "https/web-mqtt",
        "openwire_tls" => "openwire/ssl",
        "http_tls" => "https",
        plain => plain,
    }
}
