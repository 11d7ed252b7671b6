//! `[limits]`, `[watermarks]`, `[audit]`, and the `limits` of a plugin.

use crate::Error;
use crate::document::{Section, SpannedValue};
use sluice_engine::{Limits, Options};
use sluice_runtime::{Settings, Watermarks};

const KIB: u64 = 1 << 10;
const GIB: u64 = 1 << 30;
const TIB: u64 = 1 << 40;

pub(crate) const LIMIT_KEYS: &[&str] =
    &["message_size", "transaction_size", "message_cache", "ack_timeout", "connections", "handshake_timeout"];
pub(crate) const AUDIT_KEYS: &[&str] = &["max_size"];
pub(crate) const WATERMARK_KEYS: &[&str] = &["memory", "disk_free"];
const PLUGIN_KEYS: &[&str] =
    &["fuel", "fuel_per_byte", "max_fuel", "memory", "state", "emits", "emit_depth", "logs_per_second"];

pub(crate) fn of_broker(root: &Section) -> Result<(Options, sluice_net::Limits), Error> {
    let section = root.section("limits", LIMIT_KEYS)?;
    let (engine, net) = (Options::default(), sluice_net::Limits::default());
    let timeout_ms =
        |value: &SpannedValue| Ok(if value.is_off() { None } else { Some(value.duration()?.as_millis() as u64) });
    let engine = Options {
        max_message_bytes: section.or("message_size", |value| value.size(1..=GIB), engine.max_message_bytes)?,
        max_transaction_bytes: section.or("transaction_size", |n| n.size(KIB..=GIB), engine.max_transaction_bytes)?,
        cache_bytes: section.or("message_cache", |value| value.size(0..=TIB), engine.cache_bytes)?,
        ack_timeout_ms: section.or("ack_timeout", timeout_ms, engine.ack_timeout_ms)?,
        ..engine
    };
    let net = sluice_net::Limits {
        max_connections: section.or("connections", |value| value.integer(1..=10_000_000), net.max_connections)?,
        handshake_timeout: section.or("handshake_timeout", SpannedValue::duration, net.handshake_timeout)?,
    };
    Ok((engine, net))
}

pub(crate) fn watermarks(root: &Section) -> Result<Watermarks, Error> {
    let section = root.section("watermarks", WATERMARK_KEYS)?;
    let size = |value: &SpannedValue| value.size(0..=(1 << 20) * TIB);
    Ok(Watermarks {
        disk_free_bytes: section.or("disk_free", size, Watermarks::default().disk_free_bytes)?,
        memory_bytes: section.optional("memory", size)?,
    })
}

/// What an entry's `limits` leaves out is as in `base`.
pub(crate) fn of_plugin(entry: &Section, base: &Limits) -> Result<Limits, Error> {
    const MAX_FUEL: u64 = 1_000_000_000_000;
    let section = entry.section("limits", PLUGIN_KEYS)?;
    let fuel = section.or("fuel", |value| value.integer(1..=MAX_FUEL), base.fuel)?;
    Ok(Limits {
        fuel,
        fuel_per_byte: section.or("fuel_per_byte", |value| value.integer(0..=1_000_000), base.fuel_per_byte)?,
        max_fuel: section.or("max_fuel", |value| value.integer(fuel..=MAX_FUEL), base.max_fuel.max(fuel))?,
        memory_bytes: section.or("memory", |value| value.size(64 * KIB..=4 * GIB), base.memory_bytes)?,
        state_bytes: section.or("state", |value| value.size(0..=TIB), base.state_bytes)?,
        emits: section.or("emits", |value| value.integer(0..=4_096), base.emits)?,
        emit_depth: section.or("emit_depth", |value| value.integer(0..=64), base.emit_depth)?,
        logs_per_second: section.or("logs_per_second", |value| value.integer(0..=100_000), base.logs_per_second)?,
    })
}

pub(crate) fn audit_bytes(root: &Section) -> Result<u64, Error> {
    root.section("audit", AUDIT_KEYS)?.or("max_size", |value| value.size(1 << 20..=4 << 30), Settings::AUDIT_BYTES)
}
