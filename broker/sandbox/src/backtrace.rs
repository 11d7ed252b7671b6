//! The names of a guest's functions, as their author wrote them.

use crate::limits::MAX_FUNCTION_NAME_BYTES;
use wasmtime::{FrameInfo, WasmBacktrace};

/// What lies between a panic and its trap.
const PANICKING: [&str; 5] = ["__rust", "rust_", "std::panicking", "core::panicking", "std::sys::backtrace"];
/// A name comes from the module, and the work of demangling it grows with its length.
const MAX_MANGLED_BYTES: usize = 2 << 10;

/// The innermost first.
pub fn functions(backtrace: &WasmBacktrace) -> impl Iterator<Item = String> {
    let is_machinery = |name: &String| PANICKING.iter().any(|start| name.starts_with(start));
    let mut names = Vec::from_iter(backtrace.frames().iter().map(name));
    names.drain(..names.iter().rposition(is_machinery).map_or(0, |last| (last + 1).min(names.len() - 1)));
    names.dedup();
    names.into_iter()
}

/// A module that was stripped of its names has only numbers.
pub fn name(frame: &FrameInfo) -> String {
    let Some(mangled) = frame.func_name().filter(|name| name.len() <= MAX_MANGLED_BYTES) else {
        return format!("function {}", frame.func_index());
    };
    let mut name = Bounded(String::new());
    if std::fmt::write(&mut name, format_args!("{:#}", rustc_demangle::demangle(mangled))).is_err() {
        name.0.push('…');
    }
    name.0
}

/// Ends the writing once it is full.
struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        let fits = text.floor_char_boundary(MAX_FUNCTION_NAME_BYTES - self.0.len());
        self.0.push_str(&text[..fits]);
        if fits == text.len() { Ok(()) } else { Err(std::fmt::Error) }
    }
}
