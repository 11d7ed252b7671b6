//! Fuel by function.
//!
//! With an epoch deadline that is always past, wasmtime calls back on entering each function and each loop. An empty
//! loop after each call, which costs no fuel, has it do so on returning too. All the fuel between two callbacks is then
//! that of one function.

use crate::backtrace;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};
use wasmparser::{FunctionBody, Operator, Parser, Payload};
use wasmtime::{FrameInfo, Result};

const CODE_SECTION: u8 = 10;
const EMPTY_LOOP: [u8; 3] = [0x03, 0x40, 0x0b];

/// The fuel that hooks have used, by plugin and function. A function's own includes the services that it called.
#[derive(Clone, Default)]
pub struct Profile(Arc<Mutex<BTreeMap<(String, String), u64>>>);

/// One function's part of a [`Profile`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionFuel {
    pub plugin: String,
    pub function: String,
    pub fuel: u64,
}

impl Profile {
    /// The costliest first.
    pub fn functions(&self) -> Vec<FunctionFuel> {
        let totals = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let rows = totals.into_iter().map(|((plugin, function), fuel)| FunctionFuel { plugin, function, fuel });
        let mut rows = Vec::from_iter(rows.filter(|row| row.fuel > 0));
        rows.sort_by_key(|row| std::cmp::Reverse(row.fuel));
        rows
    }
}

/// One instance's account of the call that is running.
pub struct Meter {
    profile: Profile,
    plugin: String,
    given: u64,
    spent: u64,
    current: Option<u32>,
    functions: HashMap<u32, (String, u64)>,
}

impl Meter {
    pub fn new(profile: Profile, plugin: &str) -> Self {
        Self { profile, plugin: plugin.into(), given: 0, spent: 0, current: None, functions: HashMap::new() }
    }

    /// The guest is now in this frame. `left` is what the store has, and `beyond` what services have earned or are owed.
    pub fn reach(&mut self, frame: &FrameInfo, left: u64, beyond: u64) {
        self.charge(self.given.saturating_add(beyond).saturating_sub(left));
        self.functions.entry(frame.func_index()).or_insert_with(|| (backtrace::name(frame), 0));
        self.current = Some(frame.func_index());
    }

    pub fn begin(&mut self, given: u64) {
        (self.given, self.spent, self.current) = (given, 0, None);
        self.functions.clear();
    }

    fn charge(&mut self, spent: u64) {
        if let Some((_, fuel)) = self.current.and_then(|index| self.functions.get_mut(&index)) {
            *fuel += spent.saturating_sub(self.spent);
            self.spent = self.spent.max(spent);
        }
    }

    /// Adds the call to the profile.
    pub fn end(&mut self, spent: u64) {
        self.charge(spent);
        let mut totals = self.profile.0.lock().unwrap_or_else(PoisonError::into_inner);
        for (function, fuel) in self.functions.drain().map(|entry| entry.1) {
            *totals.entry((self.plugin.clone(), function)).or_default() += fuel;
        }
    }
}

/// The module, with an empty loop after each call.
pub fn instrument(wasm: &[u8]) -> Result<Vec<u8>> {
    let (mut out, mut code, mut bodies_left, mut copied) = (Vec::new(), Vec::new(), 0, 0);
    for payload in Parser::new(0).parse_all(wasm) {
        match payload? {
            Payload::CodeSectionStart { count, range, .. } if count > 0 => {
                out.extend_from_slice(&wasm[..copied]);
                put_length(&mut code, count as usize);
                (bodies_left, copied) = (count, range.end);
            }
            Payload::CodeSectionEntry(body) => {
                put_sized(&mut code, &instrument_body(wasm, &body)?);
                bodies_left -= 1;
                if bodies_left == 0 {
                    out.push(CODE_SECTION);
                    put_sized(&mut out, &code);
                    out.extend_from_slice(&wasm[copied..]);
                    return Ok(out);
                }
            }
            other => copied = other.as_section().map_or(copied, |(_, range)| range.end),
        }
    }
    Ok(wasm.to_vec())
}

fn instrument_body(wasm: &[u8], body: &FunctionBody) -> Result<Vec<u8>> {
    let (mut out, mut copied, mut operators) = (Vec::new(), body.range().start, body.get_operators_reader()?);
    while !operators.eof() {
        if let Operator::Call { .. } | Operator::CallIndirect { .. } | Operator::CallRef { .. } = operators.read()? {
            out.extend_from_slice(&wasm[copied..operators.original_position()]);
            out.extend_from_slice(&EMPTY_LOOP);
            copied = operators.original_position();
        }
    }
    out.extend_from_slice(&wasm[copied..body.range().end]);
    Ok(out)
}

fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    put_length(out, bytes.len());
    out.extend_from_slice(bytes);
}

/// In LEB128.
fn put_length(out: &mut Vec<u8>, mut length: usize) {
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
}
