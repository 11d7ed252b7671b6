//! An MQTT broker as either end, at QoS 1. Topics and properties mean what they mean to Sluice's own MQTT clients.

mod connection;
mod source;
mod target;

pub use {source::MqttSource, target::MqttTarget};
