//! A plugin's Rust type as a module of the engine, with no sandbox between them.

use sluice_abi::Host;
use sluice_engine::{CallResult, Export, Guest, Limits, Manifest, Module};
use sluice_sdk::__private::{Instance, Plugin};

pub struct NativeModule {
    manifest: Manifest,
    type_name: &'static str,
    instance: fn() -> Instance,
}

impl NativeModule {
    pub fn of<P: Plugin>() -> Self {
        let manifest = serde_json::from_str(P::MANIFEST).expect("`#[interceptor]` writes a valid manifest");
        Self { manifest, type_name: std::any::type_name::<P>(), instance: Instance::new::<P> }
    }
}

impl Module for NativeModule {
    fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    fn digest(&self) -> &str {
        self.type_name
    }

    fn instantiate(&self, _limits: &Limits) -> Result<Box<dyn Guest>, String> {
        Ok(Box::new(NativeGuest((self.instance)())))
    }
}

struct NativeGuest(Instance);

impl Guest for NativeGuest {
    /// A call takes no time, as the clock stands still.
    fn call(&mut self, export: Export, slot: u32, _fuel: u64, host: &mut dyn Host) -> CallResult {
        let outcome = match export {
            Export::Configure => self.0.configure(slot, host),
            Export::Forget => self.0.forget(slot, host),
            Export::Hook(hook) => self.0.call(hook, slot, host),
        };
        let (fuel, trap) = (host.take_cost().max(0) as u64, outcome.err().map(|trap| trap.0));
        CallResult { fuel, trap, ..CallResult::default() }
    }
}
