//! Interceptors with every setting that a fingerprint of version 1 covers.

use sluice_engine::{Attach, Guest, InterceptorSpec, Limits, Manifest, Module, OnFailure};
use sluice_message::Table;
use sluice_runtime::Interceptor;
use std::sync::Arc;

struct Digest(Manifest);

impl Module for Digest {
    fn manifest(&self) -> &Manifest {
        &self.0
    }

    fn digest(&self) -> &str {
        "d1935t"
    }

    fn instantiate(&self, _: &Limits) -> Result<Box<dyn Guest>, String> {
        Err("it has no code".into())
    }
}

pub(super) fn interceptors() -> Vec<Interceptor> {
    let spec = |attach| InterceptorSpec::new("once", Arc::new(Digest(Manifest::default())), attach);
    let names = || vec!["a*".to_owned()];
    let limits = Limits {
        fuel: 300,
        fuel_per_byte: 2,
        max_fuel: 400,
        memory_bytes: 4,
        state_bytes: 5,
        emits: 6,
        emit_depth: 7,
        logs_per_second: 8,
    };
    let specs = [
        spec(Attach::OnRequest),
        InterceptorSpec { on_failure: OnFailure::Park, observe: true, ..spec(Attach::Exchanges(names())) },
        InterceptorSpec { on_failure: OnFailure::Skip, limits, ..spec(Attach::Users(names())) },
        InterceptorSpec {
            config: Some(Table::new().with("until", "window")),
            emit_to: vec!["queue:b".into()],
            renamed_from: Some("before".into()),
            ..spec(Attach::Queues(names()))
        },
    ];
    specs.into_iter().map(|spec| Interceptor { vhost: Some("/".into()), spec }).collect()
}
