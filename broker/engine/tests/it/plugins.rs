//! Plugins made of closures over the host's services.

use sluice_abi::{Hook, Host, Stop, Until, Verdict};
use sluice_engine::{Attach, CallResult, Export, Guest, InterceptorSpec, Limits, Manifest, Module};
use std::sync::Arc;

type Code = Arc<dyn Fn(Hook, &mut dyn Host) -> Result<(), Stop> + Send + Sync>;

#[derive(Clone)]
struct Closure {
    manifest: Manifest,
    code: Code,
    elapsed_ns: u64,
}

impl Module for Closure {
    fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    fn digest(&self) -> &str {
        &self.manifest.name
    }

    fn instantiate(&self, _: &Limits) -> Result<Box<dyn Guest>, String> {
        Ok(Box::new(self.clone()))
    }
}

impl Guest for Closure {
    fn call(&mut self, export: Export, _: u32, _: u64, host: &mut dyn Host) -> CallResult {
        let Export::Hook(hook) = export else { return CallResult::default() };
        CallResult {
            fuel: 1,
            elapsed_ns: self.elapsed_ns,
            trap: (self.code)(hook, host).err().map(|Stop| "trap".into()),
            warmed_up: false,
        }
    }
}

/// An interceptor on the queue `q`, each of whose calls claims to take this long.
pub fn slow(
    name: &str,
    elapsed_ns: u64,
    hooks: &[Hook],
    code: impl Fn(Hook, &mut dyn Host) -> Result<(), Stop> + Send + Sync + 'static,
) -> InterceptorSpec {
    let hooks = hooks.iter().map(|hook| hook.name().into()).collect();
    let manifest = Manifest { abi: 1, name: name.into(), hooks, ..Manifest::default() };
    let module = Arc::new(Closure { manifest, code: Arc::new(code), elapsed_ns });
    InterceptorSpec::new(name, module, Attach::Queues(vec!["q".into()]))
}

pub fn on(
    name: &str,
    hooks: &[Hook],
    code: impl Fn(Hook, &mut dyn Host) -> Result<(), Stop> + Send + Sync + 'static,
) -> InterceptorSpec {
    slow(name, 0, hooks, code)
}

pub fn body(host: &mut dyn Host) -> Result<Vec<u8>, Stop> {
    Ok(host.message_body(0)?.to_vec())
}

/// Drops a message whose body is held as a key. A window lasts a minute.
pub fn dedup(until: Until) -> InterceptorSpec {
    on("once", &[Hook::Enqueue, Hook::Restore], move |hook, host| {
        let key = body(host)?;
        match host.key_claim(&key, until, 60_000, 0)? {
            holder if holder != 0 && hook == Hook::Enqueue => host.decide(Verdict::Drop, 0),
            _ => Ok(()),
        }
    })
}

/// Replaces the message whose body starts with the same byte.
pub fn replace() -> InterceptorSpec {
    on("latest", &[Hook::Enqueue], |_, host| {
        let key = body(host)?;
        match host.key_claim(&key[..1], Until::Removed, 0, 0)? {
            0 => Ok(()),
            holder => host.decide(Verdict::Replace, holder as i64),
        }
    })
}

/// Gives a verdict on the message with this body.
pub fn verdict_on(hook: Hook, wanted: &'static str, verdict: Verdict, argument: i64) -> InterceptorSpec {
    on(
        "judge",
        &[hook],
        move |_, host| if body(host)? == wanted.as_bytes() { host.decide(verdict, argument) } else { Ok(()) },
    )
}

/// Does nothing, but says that only one interceptor of a chain can play this role.
pub fn sole(name: &str, role: &str) -> InterceptorSpec {
    let manifest = Manifest { abi: 1, name: name.into(), sole: vec![role.into()], ..Manifest::default() };
    let module = Arc::new(Closure { manifest, code: Arc::new(|_, _| Ok(())), elapsed_ns: 0 });
    InterceptorSpec::new(name, module, Attach::Queues(vec!["q".into()]))
}
