//! Runs Sluice plugins in wasmtime.
//!
//! Loading a module reads only its manifest, imports and exports, which takes microseconds. It is compiled by
//! [`Plugin::compile`], or else when the engine first makes an instance.

mod backtrace;
#[allow(unsafe_code, reason = "loads machine code that this user compiled")]
mod cache;
mod compiler;
mod error;
mod guest;
#[allow(unsafe_code, reason = "a store's data must be 'static, and the host is borrowed")]
mod host_slot;
mod imports;
mod javascript;
pub mod limits;
mod outline;
mod plugin;
mod profile;
mod stopwatch;

pub use error::{LoadError, Refusal};
pub use plugin::Plugin;
pub use profile::{FunctionFuel, Profile};

use compiler::Compiler;
use sluice_engine::Module;
use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};

static BUNDLED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));

/// The names of the plugins that are built into the binary, in order.
pub fn bundled_names() -> impl Iterator<Item = &'static str> {
    BUNDLED.iter().map(|(name, _)| *name)
}

/// Loads plugins. Keep one for the life of the process: it hands out the same compiled code for the same bytes.
#[derive(Clone)]
pub struct Sandbox(Arc<Loaded>);

struct Loaded {
    compiler: Arc<Compiler>,
    bundled: Mutex<Vec<(&'static str, Arc<Plugin>)>>,
    files: Mutex<Vec<Weak<Plugin>>>,
}

impl Sandbox {
    /// With a folder, compiled modules are kept there between runs. It is made when first needed, and may be deleted.
    pub fn new(cache_dir: Option<PathBuf>) -> Self {
        Self::with(Compiler::new(cache_dir, None))
    }

    /// Its plugins add their hooks' fuel to the profile. They use the same fuel as elsewhere, but run far more slowly.
    pub fn profiling(profile: Profile) -> Self {
        Self::with(Compiler::new(None, Some(profile)))
    }

    fn with(compiler: Compiler) -> Self {
        Self(Arc::new(Loaded { compiler: Arc::new(compiler), bundled: Mutex::default(), files: Mutex::default() }))
    }

    /// What a config's `plugin` names: a path, counted from `base`, if it ends in `.wasm` or has a `/`; otherwise a
    /// bundled plugin.
    pub fn load(&self, name_or_path: &str, base: &Path) -> Result<Arc<Plugin>, LoadError> {
        if name_or_path.ends_with(".wasm") || name_or_path.contains(std::path::is_separator) {
            self.load_file(&base.join(name_or_path))
        } else {
            self.bundled(name_or_path)
        }
    }

    /// The bundled plugin with this name.
    pub fn bundled(&self, name: &str) -> Result<Arc<Plugin>, LoadError> {
        let &(name, wasm) = BUNDLED.iter().find(|entry| entry.0 == name).ok_or_else(|| LoadError::unknown(name))?;
        let mut loaded = self.0.bundled.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, plugin)) = loaded.iter().find(|entry| entry.0 == name) {
            return Ok(plugin.clone());
        }
        let plugin = Arc::new(Plugin::new(name, Cow::Borrowed(wasm), self.0.compiler.clone())?);
        loaded.push((name, plugin.clone()));
        Ok(plugin)
    }

    /// Every bundled plugin, by name. None is compiled by this.
    pub fn all_bundled(&self) -> Result<Vec<Arc<Plugin>>, LoadError> {
        bundled_names().map(|name| self.bundled(name)).collect()
    }

    /// The module that is in this file now. Later changes to the file do not touch it.
    pub fn load_file(&self, path: &Path) -> Result<Arc<Plugin>, LoadError> {
        let wasm = read_module(path).map_err(|cause| LoadError::Read { path: path.into(), cause })?;
        self.load_bytes(&path.display().to_string(), wasm)
    }

    /// A module in the binary format. Errors call it `origin`.
    pub fn load_bytes(&self, origin: &str, wasm: Vec<u8>) -> Result<Arc<Plugin>, LoadError> {
        let plugin = Arc::new(Plugin::new(origin, Cow::Owned(wasm), self.0.compiler.clone())?);
        let mut loaded = self.0.files.lock().unwrap_or_else(PoisonError::into_inner);
        loaded.retain(|earlier| earlier.strong_count() > 0);
        let same = |earlier: &Arc<Plugin>| earlier.origin() == origin && earlier.digest() == plugin.digest();
        if let Some(earlier) = loaded.iter().filter_map(Weak::upgrade).find(same) {
            return Ok(earlier);
        }
        loaded.push(Arc::downgrade(&plugin));
        Ok(plugin)
    }
}

/// Reads one byte past the limit, so that an oversized module is refused as such.
fn read_module(path: &Path) -> std::io::Result<Vec<u8>> {
    // Opening a pipe could wait for ever.
    if !path.metadata()?.is_file() {
        return Err(std::io::Error::other("not a file"));
    }
    let mut wasm = Vec::new();
    File::open(path)?.take(limits::MAX_MODULE_BYTES as u64 + 1).read_to_end(&mut wasm)?;
    Ok(wasm)
}
