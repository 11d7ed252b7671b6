//! Spans as an `ExportTraceServiceRequest`, in OTLP's JSON: ids are hex, 64-bit numbers text, and enums numbers.

use serde_json::{Value, json};
use sluice_engine::HookSpan;
use sluice_runtime::TimedSpan;

const KIND_INTERNAL: u8 = 1;
const STATUS_ERROR: u8 = 2;
/// The trace is sampled, and the parent is known to be in another process.
const FLAGS: u32 = 0x301;

/// Each span comes with its vhost.
pub fn request(service_name: &str, node: &str, spans: &[(&str, &TimedSpan)]) -> Value {
    let version = env!("CARGO_PKG_VERSION");
    let resource = [("service.name", service_name), ("service.version", version), ("service.instance.id", node)];
    let spans: Vec<_> = spans.iter().map(|(vhost, timed)| span(vhost, timed)).collect();
    json!({ "resourceSpans": [{
        "resource": { "attributes": resource.map(attribute) },
        "scopeSpans": [{ "scope": { "name": "sluice", "version": version }, "spans": spans }],
    }] })
}

fn attribute((key, text): (&str, &str)) -> Value {
    json!({ "key": key, "value": { "stringValue": text } })
}

fn span(vhost: &str, TimedSpan { start_ns, span }: &TimedSpan) -> Value {
    let HookSpan { parent, interceptor, hook, destination, message, verdict, elapsed_ns } = span;
    let attributes = [
        ("messaging.system", "sluice"),
        ("messaging.destination.name", destination.name()),
        ("sluice.vhost", vhost),
        ("sluice.destination.kind", destination.kind()),
        ("sluice.interceptor", interceptor),
        ("sluice.hook", hook.name()),
        ("sluice.message", &message.to_string()),
        ("sluice.verdict", verdict.as_ref().map_or("fail", |verdict| verdict.name())),
    ];
    json!({
        "traceId": format!("{:032x}", parent.trace),
        "spanId": format!("{:016x}", fastrand::u64(1..)),
        "parentSpanId": format!("{:016x}", parent.span),
        "flags": FLAGS,
        "name": format!("{} {interceptor}", hook.name()),
        "kind": KIND_INTERNAL,
        "startTimeUnixNano": start_ns.to_string(),
        "endTimeUnixNano": (start_ns + elapsed_ns).to_string(),
        "attributes": attributes.map(attribute),
        "status": verdict.as_ref().err().map_or(json!({}), |why| json!({ "code": STATUS_ERROR, "message": why })),
    })
}
