//! A plugin that numbers the messages of each key, in releases that keep the numbers in different formats.

use sluice_abi::{Fact, Hook, Host, Stop, Tag, Until};
use sluice_engine::{Attach, CallResult, Export, Guest, InterceptorSpec, Limits, Manifest, Module};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub const NAME: &str = "numberer";
/// Long enough for a few entries to fill a slice.
const CALL_NS: u64 = 150_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Release {
    pub format: u32,
    /// Its migration fails at this key.
    pub stumbles_at: Option<u8>,
}

#[derive(Clone)]
struct Numberer {
    manifest: Manifest,
    release: Release,
    /// Counts the calls for traffic.
    calls: Arc<AtomicU64>,
}

impl Release {
    pub fn spec(self, calls: &Arc<AtomicU64>) -> InterceptorSpec {
        let hooks = [Hook::Enqueue, Hook::Deliver, Hook::Settle, Hook::Restore, Hook::Recover, Hook::Migrate];
        let (name, hooks) = (format!("{self:?}"), hooks.map(|hook| hook.name().into()).into());
        let manifest = Manifest { abi: 1, name, hooks, state_version: self.format, ..Manifest::default() };
        let module = Arc::new(Numberer { manifest, release: self, calls: calls.clone() });
        InterceptorSpec::new(NAME, module, Attach::Queues(vec!["*".into()]))
    }
}

/// The format, and then the number, to which the format is added.
fn write(format: u32, number: u32) -> Vec<u8> {
    [format, number + format].map(u32::to_le_bytes).concat()
}

fn read(format: u32, value: &[u8]) -> Result<u32, Stop> {
    match value.as_chunks() {
        (&[stated, number], []) if u32::from_le_bytes(stated) == format => Ok(u32::from_le_bytes(number) - format),
        _ => Err(Stop),
    }
}

/// The fields of a migrate hook's subject, in order.
fn fields(table: &[u8]) -> Vec<Vec<u8>> {
    let (mut rest, mut fields) = (&table[5..], Vec::new());
    let length = |bytes: &[u8]| u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]) as usize;
    while !rest.is_empty() {
        rest = &rest[4 + length(rest)..];
        let (start, end) = if rest[0] == Tag::Int as u8 { (1, 9) } else { (5, 5 + length(&rest[1..])) };
        fields.push(rest[start..end].to_vec());
        rest = &rest[end..];
    }
    fields
}

impl Numberer {
    /// A body starts with its key, and gets its number at the end.
    fn run(&self, hook: Hook, host: &mut dyn Host) -> Result<(), Stop> {
        let format = self.release.format;
        match hook {
            Hook::Migrate => {
                let [from, to, key, value] = &fields(host.fact(Fact::Subject)?.ok_or(Stop)?)[..] else {
                    return Err(Stop);
                };
                let number = read(from[0].into(), value).ok().filter(|_| self.release.stumbles_at != Some(key[0]));
                host.state_put(key, &write(to[0].into(), number.ok_or(Stop)?), 0)
            }
            Hook::Restore => {
                let body = host.message_body(0)?.to_vec();
                host.key_claim(&body, Until::Removed, 0, 0).map(drop)
            }
            Hook::Recover => Ok(()),
            Hook::Enqueue => {
                self.calls.fetch_add(1, Ordering::Relaxed);
                let body = host.message_body(0)?.to_vec();
                let number = host.state_get(&body[..1])?.map_or(Ok(0), |value| read(format, value))? + 1;
                host.state_put(&body[..1], &write(format, number), 0)?;
                host.message_set_body(0, &[&body[..], &number.to_le_bytes()].concat())
            }
            _ => {
                self.calls.fetch_add(1, Ordering::Relaxed);
                Ok(())
            }
        }
    }
}

impl Module for Numberer {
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

impl Guest for Numberer {
    fn call(&mut self, export: Export, _: u32, _: u64, host: &mut dyn Host) -> CallResult {
        let Export::Hook(hook) = export else { return CallResult::default() };
        let trap = self.run(hook, host).err().map(|Stop| "it cannot read its state".into());
        CallResult { trap, elapsed_ns: CALL_NS, ..CallResult::default() }
    }
}
