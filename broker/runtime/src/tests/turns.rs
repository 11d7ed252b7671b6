//! How clients share an engine.

use super::*;
use sluice_engine::{Attach, CallResult, Export, Guest, InterceptorSpec, Limits, Manifest, Module};
use std::sync::{Arc, Barrier};

/// A plugin that reports a millisecond for each message. With its first, it meets the test twice.
struct Slow {
    manifest: Manifest,
    meeting: Option<Arc<Barrier>>,
}

impl Module for Slow {
    fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    fn digest(&self) -> &str {
        "slow"
    }

    fn instantiate(&self, _: &Limits) -> Result<Box<dyn Guest>, String> {
        Ok(Box::new(Self { manifest: self.manifest.clone(), meeting: self.meeting.clone() }))
    }
}

impl Guest for Slow {
    fn call(&mut self, export: Export, _: u32, _: u64, _: &mut dyn sluice_abi::Host) -> CallResult {
        if let Some(meeting) = self.meeting.take_if(|_| matches!(export, Export::Hook(_))) {
            meeting.wait();
            meeting.wait();
        }
        CallResult { elapsed_ns: 1_000_000, ..CallResult::default() }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_whose_plugin_is_slow_has_a_turn_of_one_command() {
    let manifest = Manifest { abi: 1, name: "slow".into(), hooks: vec!["enqueue".into()], ..Manifest::default() };
    let meeting = Arc::new(Barrier::new(2));
    let slow = Arc::new(Slow { manifest, meeting: Some(meeting.clone()) });
    let spec = InterceptorSpec::new("slow", slow, Attach::Queues(vec!["jobs".into()]));
    let running = Running::with(|settings| settings.interceptors.push(Interceptor { vhost: None, spec })).await;
    let (opener, first, second) = (running.connect().await, running.connect().await, running.connect().await);

    opener.send_one(publish("opens"));
    meeting.wait();
    first.send(&mut vec![publish("a"), publish("a"), publish("a")]);
    second.send(&mut vec![publish("b"), publish("b"), publish("b")]);
    meeting.wait();
    confirms(&first, 3).await;
    confirms(&second, 3).await;
    let order = running.drain().await.concat();
    assert!(["opensababab", "opensbababa"].contains(&&*order), "{order}");
}
