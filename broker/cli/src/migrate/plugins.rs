//! What stands in for each of RabbitMQ's plugins.

use super::old::DELAYED_TYPE;

/// The types that need no plugin, and those that a bundled one brings.
pub const EXCHANGE_TYPES: [&str; 8] =
    ["direct", "fanout", "topic", "headers", DELAYED_TYPE, "x-message-deduplication", "x-consistent-hash", "x-lvc"];

/// By the start of the name, after `rabbitmq_`. The first that fits counts.
const COUNTERPARTS: &[(&str, &str)] = &[
    ("delayed_message_exchange", "the plugin `delay`, with the same exchange type and header"),
    (
        "message_deduplication",
        "the plugin `dedup`, with the same arguments and header; the keys seen so far stay behind",
    ),
    (
        "consistent_hash_exchange",
        "the plugin `consistent-hash`, with the same exchange type; a key may change its queue",
    ),
    ("lvc", "the plugin `last-value`, with the same exchange type; the last values stay behind"),
    ("management", "the HTTP API and the console"),
    ("web_dispatch", "the HTTP API and the console"),
    ("prometheus", "/metrics, where the metrics have other names"),
    ("shovel", "bridges; write the shovels of advanced.config as [[bridge]] tables"),
    ("federation", "nothing automatic: write a [[bridge]] for each link"),
    ("exchange_federation", "nothing automatic: write a [[bridge]] for each link"),
    ("queue_federation", "nothing automatic: write a [[bridge]] for each link"),
    ("mqtt", "the listener `mqtt`; sessions and retained messages stay behind"),
    ("stomp", "the listener `stomp`"),
    ("web_mqtt", "MQTT over a WebSocket listener"),
    ("web_stomp", "STOMP over a WebSocket listener"),
    ("amqp1_0", "AMQP 1.0, on the listener `amqp`"),
    ("auth_mechanism_ssl", "the login EXTERNAL, with `client_ca` under [tls]"),
    ("auth_backend_oauth2", "the table [oauth], with the same scopes; write it before clients move"),
    ("auth_backend_ldap", "the table [ldap], which gives scopes to groups; write it before clients move"),
    ("auth_backend", "nothing: users log in by a stored password, a certificate, OAuth 2 or LDAP"),
    ("event_exchange", "`amq.rabbitmq.event`, with the events of the audit trail; in `/` only administrators bind it"),
    ("stream", "streams over AMQP; clients of the stream protocol cannot connect"),
    ("sharding", "nothing automatic: use a consistent-hash exchange over several queues"),
    ("jms_topic_exchange", "nothing automatic: selectors are built in, for JMS over OpenWire and AMQP 1.0"),
    ("tracing", "`sluice trace`, and the plugin `journal`"),
    ("message_timestamp", "the plugin `transform`, which sets headers"),
    ("peer_discovery", "`sluice cluster join`"),
];

pub fn counterpart(plugin: &str) -> &'static str {
    let name = plugin.strip_prefix("rabbitmq_").unwrap_or(plugin);
    COUNTERPARTS.iter().find(|(start, _)| name.starts_with(start)).map_or("nothing", |(_, counterpart)| counterpart)
}
