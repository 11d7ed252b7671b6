//! `[history]` and `[tracing]`.

use crate::Error;
use crate::document::{Section, SpannedValue};
use crate::secret::Secrets;
use sluice_bridge::Collector;
use sluice_engine::HistoryOptions;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

pub(crate) const HISTORY_KEYS: &[&str] = &["enabled", "queue_size", "vhost_size"];
const KEYS: &[&str] = &["to", "service_name"];
const COLLECTOR_KEYS: &[&str] = &["url", "url_file", "headers", "timeout", "ca_file", "cert_file", "key_file"];

pub(crate) fn history(root: &Section) -> Result<HistoryOptions, Error> {
    let (section, default) = (root.section("history", HISTORY_KEYS)?, HistoryOptions::default());
    let queue_bytes = section.or("queue_size", |value| value.size(64 * KIB..=64 * MIB), default.queue_bytes)?;
    let vhost_size = |value: &SpannedValue| value.size(queue_bytes as u64..=1_024 * MIB);
    Ok(HistoryOptions {
        enabled: section.or("enabled", SpannedValue::flag, default.enabled)?,
        queue_bytes,
        vhost_bytes: section.or("vhost_size", vhost_size, default.vhost_bytes.max(queue_bytes))?,
    })
}

pub(crate) fn collector(root: &Section, secrets: &Secrets) -> Result<Option<Collector>, Error> {
    if root.get("tracing").is_none() {
        return Ok(None);
    }
    let section = root.section("tracing", KEYS)?;
    let (to, service_name) =
        (section.required("to")?, section.or("service_name", SpannedValue::name, "sluice".into())?);
    let end = crate::bridges::end(to, secrets)?;
    Section::new(to.clone(), COLLECTOR_KEYS)?;
    Collector::new(end, service_name).map(Some).map_err(|text| to.error(text))
}
