//! The bundled modules, timed by their fuel: the engine shares out its time by what calls take, and real time would
//! make a seed run differently each time.

use sluice_abi::Host;
use sluice_engine::{CallResult, Export, Guest, Limits, Manifest, Module};
use sluice_sandbox::{Plugin, Sandbox};
use std::sync::{Arc, LazyLock};

/// Each module is compiled once for the process.
pub fn bundled(name: &str) -> Arc<dyn Module> {
    static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| Sandbox::new(None));
    Arc::new(Timed(SANDBOX.bundled(name).expect("the plugin is bundled")))
}

struct Timed<T>(T);

impl Module for Timed<Arc<Plugin>> {
    fn manifest(&self) -> &Manifest {
        self.0.manifest()
    }

    fn digest(&self) -> &str {
        self.0.digest()
    }

    fn instantiate(&self, limits: &Limits) -> Result<Box<dyn Guest>, String> {
        Ok(Box::new(Timed(self.0.instantiate(limits)?)))
    }
}

impl Guest for Timed<Box<dyn Guest>> {
    fn call(&mut self, export: Export, slot: u32, fuel: u64, host: &mut dyn Host) -> CallResult {
        let called = self.0.call(export, slot, fuel, host);
        // Far slower than life, so that some seeds use up a plugin's share.
        CallResult { elapsed_ns: 20 * called.fuel, ..called }
    }
}
