//! Wasmtime's settings, and the way from a module's bytes to code that is ready to instantiate.

use crate::cache::Cache;
use crate::guest::{Compiled, Context};
use crate::limits::{MAX_FRAMES, MAX_STACK_BYTES};
use crate::profile::{self, Profile};
use crate::{imports, javascript};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::OnceLock;
use wasmtime::{Config, Engine, Linker, Module, Result, WasmFeatures, format_err};

/// A module that uses `LazyLock`, `OnceLock`, `lazy_static` or `regex` holds one of these, in what it would panic with.
/// Only those get a reserve of fuel, which a hook that never ends would burn on each message.
const SIGNS_OF_LAZINESS: [&str; 3] = ["previously been poisoned", "one-time initialization", "regex-automata"];

fn is_lazy(wasm: &[u8]) -> bool {
    SIGNS_OF_LAZINESS.iter().any(|sign| memchr::memmem::find(wasm, sign.as_bytes()).is_some())
}

pub struct Compiler {
    /// Made on first use, so that a broker with no plugin in use never pays for wasmtime.
    linker: OnceLock<Result<Linker<Context>>>,
    cache: Option<Cache>,
    pub profile: Option<Profile>,
}

impl Compiler {
    pub fn new(cache_dir: Option<PathBuf>, profile: Option<Profile>) -> Self {
        Self { linker: OnceLock::new(), cache: cache_dir.map(Cache::new), profile }
    }

    pub fn compile(&self, wasm: &[u8], digest: &str) -> Result<Compiled> {
        let linker = self.linker.get_or_init(|| linker(self.profile.is_some()));
        let mut linker = linker.as_ref().map_err(|error| format_err!("{error:#}"))?.clone();
        let module = self.module(linker.engine(), wasm, digest)?;
        javascript::define(&mut linker, &module)?;
        Ok(Compiled { module: linker.instantiate_pre(&module)?, is_lazy: is_lazy(wasm) })
    }

    fn module(&self, engine: &Engine, wasm: &[u8], digest: &str) -> Result<Module> {
        if let Some(module) = self.cache.as_ref().and_then(|cache| cache.get(engine, digest)) {
            return Ok(module);
        }
        let instrumented = self.profile.as_ref().map(|_| profile::instrument(wasm)).transpose()?;
        // A pool of its own ends with the job, and its threads give their memory back.
        let pool = rayon::ThreadPoolBuilder::new().thread_name(|_| "compiler".into()).build()?;
        let module = pool.install(|| Module::from_binary(engine, instrumented.as_deref().unwrap_or(wasm)))?;
        if let Some(cache) = &self.cache {
            cache.put(&module, digest);
        }
        Ok(module)
    }
}

fn linker(profiles: bool) -> Result<Linker<Context>> {
    let mut config = Config::new();
    config.consume_fuel(true).max_wasm_stack(MAX_STACK_BYTES).epoch_interruption(profiles);
    // The same call gives the same result on every machine.
    config.cranelift_nan_canonicalization(true).relaxed_simd_deterministic(true);
    // One 32-bit memory, and no heap that the memory limit would not see.
    let unwanted = WasmFeatures::MEMORY64 | WasmFeatures::MULTI_MEMORY | WasmFeatures::THREADS | WasmFeatures::GC;
    config.wasm_features(unwanted, false);
    // A profile looks at the stack on every call, and needs only its top.
    let frames = if profiles { 1 } else { MAX_FRAMES };
    config.wasm_backtrace_max_frames(NonZeroUsize::new(frames)).generate_address_map(false);
    let mut linker = Linker::new(&Engine::new(&config)?);
    imports::define(&mut linker)?;
    Ok(linker)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_sdk_alone_earns_a_module_no_reserve() {
        let lazy = Vec::from_iter(crate::BUNDLED.iter().filter(|(_, wasm)| super::is_lazy(wasm)).map(|entry| entry.0));
        assert!(lazy.is_empty(), "{lazy:?}");
    }
}
