//! The metrics of bridges.

use super::exposition::Exposition;
use sluice_bridge::{Definition, State, Status};

type Family = (&'static str, &'static str, fn(&Status) -> Option<u64>);

const FAMILIES: &[Family] = &[
    ("bridge_moved_total", "Messages that the target has taken.", |status| Some(status.moved)),
    ("bridge_refused_total", "Messages that were dead-lettered or parked.", |status| Some(status.refused)),
    ("bridge_errors_total", "Failed attempts, and refusals.", |status| Some(status.errors)),
    ("bridge_in_flight", "Messages that are on their way.", |status| Some(status.in_flight)),
    ("bridge_backlog", "Messages that wait at the source, where that tells.", |status| status.backlog),
    ("bridge_last_error_time_seconds", "When its last error was.", |status| {
        Some(status.last_error.as_ref()?.at / 1_000)
    }),
];

pub fn write(out: &mut Exposition, bridges: &[(Definition, Status)]) {
    let each =
        || bridges.iter().map(|(it, status)| ([("vhost", &*it.bridge.vhost), ("bridge", &*it.bridge.name)], status));
    out.family("bridge_state", "1 for the state that the bridge is in.");
    for (labels, status) in each() {
        for state in State::ALL {
            out.sample(&[&labels[..], &[("state", state.name())]].concat(), u8::from(status.state == state));
        }
    }
    for (name, help, read) in FAMILIES {
        out.family(name, help);
        each().for_each(|(labels, status)| read(status).into_iter().for_each(|value| out.sample(&labels, value)));
    }
}
