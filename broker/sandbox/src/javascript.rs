//! The imports that wasm-bindgen adds. Crates such as `chrono` bring it along by default, though little of them needs
//! JavaScript. So such a module loads, and only a call of one of these fails.

use crate::guest::Context;
use wasmtime::{Linker, Module, Result, format_err};

pub fn is_import_module(name: &str) -> bool {
    matches!(name, "__wbindgen_placeholder__" | "__wbindgen_externref_xform__")
}

pub fn define(linker: &mut Linker<Context>, module: &Module) -> Result<()> {
    linker.allow_shadowing(true);
    for import in module.imports().filter(|import| is_import_module(import.module())) {
        let (Some(ty), advice) = (import.ty().func().cloned(), advice(import.name())) else { continue };
        linker.func_new(import.module(), import.name(), ty, move |_, _, _| Err(format_err!("{advice}")))?;
    }
    Ok(())
}

fn advice(import: &str) -> &'static str {
    let asks = |names: &[&str]| names.iter().any(|name| import.contains(name));
    if asks(&["_new0_", "_new_0_", "_now_", "_getTime"]) {
        sluice_abi::NO_CLOCK
    } else if asks(&["andom", "_crypto_"]) {
        "it asks JavaScript for random bytes: in place of the `js` feature, give `uuid` the feature `rng-getrandom`, or \
         `getrandom` 0.2 the feature `custom`, and build with `sluice plugin build`"
    } else {
        "it calls JavaScript, which a plugin does not have: for the time use `queue.wall_clock()`, and for random \
         bytes `queue.fill_random()`"
    }
}
