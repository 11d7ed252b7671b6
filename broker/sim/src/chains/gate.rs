//! A stranger's plugin, written as if it were alone: it holds each message that asks for it, until a timer releases it.

use super::labels::GATED;
use sluice_abi::{FOREVER, Fact, Field, Hook, Host, Number, Stop, Verdict};
use sluice_engine::{CallResult, Export, Guest, Limits, Manifest, Millis, Module};

#[derive(Clone)]
pub struct Gate {
    manifest: Manifest,
    span_ms: Millis,
}

impl Gate {
    pub fn new(span_ms: Millis) -> Self {
        let hooks = [Hook::Enqueue, Hook::Timer].map(|hook| hook.name().into()).into();
        Self {
            manifest: Manifest { abi: sluice_abi::VERSION, name: "gate".into(), hooks, ..Manifest::default() },
            span_ms,
        }
    }

    fn run(&self, export: Export, host: &mut dyn Host) -> Result<(), Stop> {
        match export {
            Export::Hook(Hook::Enqueue) if host.message_get(0, Field::Header, GATED.as_bytes())?.is_some() => {
                let (id, now) = (host.number(Number::MessageId), host.number(Number::Now));
                host.timer_set(&id.to_le_bytes(), now + self.span_ms as i64)?;
                host.decide(Verdict::Hold, FOREVER)
            }
            Export::Hook(Hook::Timer) => {
                let id = host.fact(Fact::Timer)?.and_then(|name| name.last_chunk().copied()).ok_or(Stop)?;
                host.queue_release(u64::from_le_bytes(id)).map(drop)
            }
            _ => Ok(()),
        }
    }
}

impl Module for Gate {
    fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    fn digest(&self) -> &str {
        "gate"
    }

    fn instantiate(&self, _: &Limits) -> Result<Box<dyn Guest>, String> {
        Ok(Box::new(self.clone()))
    }
}

impl Guest for Gate {
    fn call(&mut self, export: Export, _: u32, _: u64, host: &mut dyn Host) -> CallResult {
        let trap = self.run(export, host).err().map(|Stop| "stopped".into());
        host.take_cost();
        CallResult { trap, ..CallResult::default() }
    }
}
