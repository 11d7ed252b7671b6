//! Plugins that clients switch on.

use super::*;
use sluice_engine::{Attach, CallResult, Export, Guest, InterceptorSpec, Limits, Manifest, Module};
use sluice_message::Table;
use std::sync::{Arc, Once};

/// It has no instance until the test lets its compiler end.
struct Slow {
    manifest: Manifest,
    started: Once,
    compiled: Once,
}

struct Idle;

impl Module for Slow {
    fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    fn digest(&self) -> &str {
        "slow"
    }

    fn instantiate(&self, _: &Limits) -> Result<Box<dyn Guest>, String> {
        self.started.call_once(|| {});
        self.compiled.wait();
        Ok(Box::new(Idle))
    }
}

impl Guest for Idle {
    fn call(&mut self, _: Export, _: u32, _: u64, _: &mut dyn sluice_abi::Host) -> CallResult {
        CallResult::default()
    }
}

#[tokio::test]
async fn only_the_client_that_switches_a_plugin_on_waits_for_its_compiler() {
    let manifest = Manifest { queue_arguments: vec!["x-slow".into()], ..Manifest::default() };
    let slow = Arc::new(Slow { manifest, started: Once::new(), compiled: Once::new() });
    let spec = InterceptorSpec::new("auto:slow", slow.clone(), Attach::OnRequest);
    let running = Running::with(|settings| settings.interceptors.push(Interceptor { vhost: None, spec })).await;
    assert!(!slow.started.is_completed());

    let (asker, spec) =
        (running.connect().await, QueueSpec { arguments: Table::new().with("x-slow", true), ..queue("q") });
    asker.send(&mut vec![Command::Session(SESSION, Request::DeclareQueue(spec.into())), publish("after")]);
    eventually(async || slow.started.is_completed()).await;
    running.send("meanwhile").await;
    assert_eq!(running.drain().await, ["meanwhile"]);

    slow.compiled.call_once(|| {});
    eventually(async || running.drain().await == ["after"]).await;
    assert_eq!(running.broker.view("/").queue("q".into()).await.unwrap().unwrap().chain, ["auto:slow"]);
}
