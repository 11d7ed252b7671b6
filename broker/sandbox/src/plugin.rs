//! A loaded module, which is compiled when first needed.

use crate::compiler::Compiler;
use crate::error::{LoadError, Refusal};
use crate::guest::{Compiled, WasmGuest};
use crate::outline;
use crate::profile::Meter;
use ring::digest::{SHA256, digest};
use sluice_engine::{Guest, Limits, Manifest, Module};
use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// A module whose manifest, imports and exports fit the ABI. The engine takes it as a [`Module`].
pub struct Plugin {
    origin: String,
    wasm: Cow<'static, [u8]>,
    manifest: Manifest,
    /// Hashing pages the whole module in, which an unused bundled plugin should not cost.
    digest: OnceLock<String>,
    compiler: Arc<Compiler>,
    compiled: Mutex<Option<Compiled>>,
}

impl Plugin {
    pub(crate) fn new(origin: &str, wasm: Cow<'static, [u8]>, compiler: Arc<Compiler>) -> Result<Self, LoadError> {
        let manifest = outline::check(&wasm).map_err(|refusal| refused(origin, refusal))?;
        Ok(Self {
            origin: origin.into(),
            wasm,
            manifest,
            digest: OnceLock::new(),
            compiler,
            compiled: Mutex::default(),
        })
    }

    /// The bundled name, or the path.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// The module in the binary format.
    pub fn wasm(&self) -> &[u8] {
        &self.wasm
    }

    /// Validates and compiles the code now, so that no message waits for it. This blocks, unless it is done already.
    pub fn compile(&self) -> Result<(), LoadError> {
        self.compiled().map(drop)
    }

    fn compiled(&self) -> Result<Compiled, LoadError> {
        let mut compiled = self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(ready) = &*compiled {
            return Ok(ready.clone());
        }
        let ready = self.compiler.compile(&self.wasm, self.digest());
        let ready = ready.map_err(|error| refused(&self.origin, Refusal::Compile(format!("{error:#}"))))?;
        Ok(compiled.insert(ready).clone())
    }
}

fn refused(origin: &str, refusal: Refusal) -> LoadError {
    LoadError::Refused { origin: origin.into(), refusal }
}

impl Module for Plugin {
    fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The module's SHA-256, in hexadecimal.
    fn digest(&self) -> &str {
        self.digest
            .get_or_init(|| digest(&SHA256, &self.wasm).as_ref().iter().map(|byte| format!("{byte:02x}")).collect())
    }

    fn instantiate(&self, limits: &Limits) -> Result<Box<dyn Guest>, String> {
        let compiled = self.compiled().map_err(|error| error.to_string())?;
        let meter = self.compiler.profile.clone().map(|profile| Meter::new(profile, &self.manifest.name));
        Ok(Box::new(WasmGuest::new(&compiled, limits, meter)?))
    }
}

impl fmt::Debug for Plugin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Plugin").field(&self.origin).finish()
    }
}
