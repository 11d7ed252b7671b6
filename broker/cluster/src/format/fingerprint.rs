//! How an interceptor's settings are hashed. Members of different releases compare the results.
//!
//! What is hashed is the [stored](super::stored) form, so a setting that a later version adds changes the hash only
//! where it is set.

use super::layout::structs;
use super::stored;
use crate::chains::{Chains, Fingerprint};
use crate::ids::hex;
use ring::digest::{SHA256, digest};
use sluice_engine::{Attach, InterceptorSpec, Limits, OnFailure};
use sluice_message::Table;
use sluice_runtime::Interceptor;

const HASH_BYTES: usize = 12;

struct Hashed {
    attach: Attach,
    config: Option<Table>,
    on_failure: OnFailure,
    observe: bool,
    limits: Limits,
    emit_to: Vec<String>,
    renamed_from: Option<String>,
}

structs! {
    Hashed { attach, config, on_failure, observe, limits, emit_to, renamed_from }
}

pub fn of(interceptors: &[Interceptor]) -> Chains {
    Chains(interceptors.iter().map(of_one).collect())
}

fn of_one(Interceptor { vhost, spec }: &Interceptor) -> Fingerprint {
    let (vhost, name) = (vhost.clone(), spec.name.clone());
    Fingerprint { vhost, name, module: spec.module.digest().into(), settings: of_settings(spec) }
}

pub fn of_settings(spec: &InterceptorSpec) -> String {
    let InterceptorSpec { attach, config, on_failure, observe, limits, emit_to, renamed_from, .. } = spec.clone();
    let hashed = Hashed { attach, config, on_failure, observe, limits, emit_to, renamed_from };
    let hash = digest(&SHA256, &stored::encode(&hashed).expect("the newest version holds every setting"));
    hex(&hash.as_ref()[..HASH_BYTES])
}
