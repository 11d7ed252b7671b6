//! The calls of the endpoints that the user sees, at this node.

use super::exposition::Exposition;
use crate::call::Call;

pub fn write(out: &mut Exposition, call: &Call) {
    let endpoints = call.endpoints();
    let all =
        endpoints.iter().map(|it| ([("vhost", &*it.vhost), ("endpoint", &*it.name)], call.api.calls.of(&it.name)));
    let all: Vec<_> = all.collect();
    out.family("endpoint_paused", "1 while the endpoint is paused.");
    for (labels, _) in &all {
        out.sample(labels, u8::from(call.rights.directory.is_endpoint_paused(labels[1].1)));
    }
    out.family("endpoint_calls_in_flight", "Calls that are not answered yet.");
    all.iter().for_each(|(labels, tally)| out.sample(labels, tally.in_flight));
    out.family("endpoint_seconds_total", "Time that answered calls took.");
    all.iter().for_each(|(labels, tally)| out.sample(labels, tally.elapsed.as_secs_f64()));
    out.family(
        "endpoint_calls_total",
        "Calls, by the status of their answer. A status appears once it has been given.",
    );
    for (labels, tally) in &all {
        for (status, count) in &tally.answers {
            out.sample(&[&labels[..], &[("status", status.to_string().as_str())]].concat(), count);
        }
    }
}
