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

/// A version of the interceptor `app`, which keeps its state in the format with this number.
pub fn release(
    name: &str,
    state_version: u32,
    hooks: &[Hook],
    code: impl Fn(Hook, &mut dyn Host) -> Result<(), Stop> + Send + Sync + 'static,
) -> InterceptorSpec {
    let hooks = hooks.iter().map(|hook| hook.name().into()).collect();
    let manifest = Manifest { abi: 1, name: name.into(), hooks, state_version, ..Manifest::default() };
    let module = Arc::new(Closure { manifest, code: Arc::new(code), elapsed_ns: 0 });
    InterceptorSpec::new("app", module, Attach::Queues(vec!["q*".into()]))
}

/// A field of a migrate hook's subject: bytes, or a number as eight bytes.
pub fn subject(host: &mut dyn Host, field: &str) -> Result<Vec<u8>, Stop> {
    let sized = |bytes: &mut &[u8]| {
        let length = u32::from_le_bytes(bytes.split_off(..4).unwrap().try_into().unwrap());
        bytes.split_off(..length as usize).unwrap().to_vec()
    };
    let mut rest = &host.fact(sluice_abi::Fact::Subject)?.ok_or(Stop)?[5..];
    loop {
        let (name, tag) = (sized(&mut rest), *rest.split_off_first().unwrap());
        let is_number = tag == sluice_abi::Tag::Int as u8;
        let value = if is_number { rest.split_off(..8).unwrap().to_vec() } else { sized(&mut rest) };
        if name == field.as_bytes() {
            return Ok(value);
        }
    }
}

/// Counts each body, and writes the count after it. Version 0 keeps a count as so many dots, and version 1 as a byte;
/// both trap at the other's. Version 1 migrates both ways, but not the key `stuck`.
pub fn counter(version: u32) -> InterceptorSpec {
    let write = |version, count: u8| if version == 0 { vec![b'.'; count.into()] } else { vec![count] };
    let read = |version, value: &[u8]| match value {
        dots if version == 0 && dots.iter().all(|byte| *byte == b'.') => Ok(dots.len() as u8),
        &[count] if version == 1 && count != b'.' => Ok(count),
        _ => Err(Stop),
    };
    let hooks = &[Hook::Enqueue, Hook::Migrate][..=version as usize];
    release(&format!("counter-{version}"), version, hooks, move |hook, host| {
        if hook == Hook::Migrate {
            let (key, from, to) = (subject(host, "key")?, subject(host, "from")?[0], subject(host, "to")?[0]);
            let count = read(from.into(), &subject(host, "value")?)?;
            return if key == b"stuck" { Err(Stop) } else { host.state_put(&key, &write(to.into(), count), 0) };
        }
        let key = body(host)?;
        let count = host.state_get(&key)?.map_or(Ok(0), |value| read(version, value))? + 1;
        host.state_put(&key, &write(version, count), if key == b"brief" { 1_000 } else { 0 })?;
        host.message_set_body(0, &[&key[..], format!(" {count}").as_bytes()].concat())
    })
}
