//! The imports: each turns a guest's numbers and pointers into a call of the [`Host`] method of the same name.

use crate::guest::Context;
use crate::limits::IMPORT_FUEL;
use sluice_abi::{Fact, Field, Host, IMPORT_MODULE, Level, Number, Placement, Reach, Stop, Until, Verdict};
use wasmparser::ValType;
use wasmtime::{Caller, Error, Linker, Result, Trap, format_err};

/// Small costs are gathered up to this much, or to the end of the call: taking fuel is slower than a small service.
const MAX_OWED_FUEL: u64 = 2_000;

/// The type of an import, to check a module against before it is compiled.
pub struct Signature {
    pub name: &'static str,
    pub params: &'static [ValType],
    pub results: &'static [ValType],
}

/// Why an import traps.
enum Fault {
    Stopped,
    TooSoon,
    OutOfBounds,
    UnknownCode(&'static str, u32),
}

impl From<Stop> for Fault {
    fn from(_: Stop) -> Self {
        Self::Stopped
    }
}

impl Fault {
    #[cold]
    fn into_trap(self, import: &str) -> Error {
        match self {
            Self::Stopped => format_err!("stopped by the broker"),
            Self::TooSoon => format_err!("its start function calls `{import}`, which only an export may do"),
            Self::OutOfBounds => format_err!("it gave `{import}` bytes that lie outside its memory"),
            Self::UnknownCode(kind, code) => format_err!("it gave `{import}` the unknown {kind} code {code}"),
        }
    }
}

struct GuestMemory<'call>(&'call mut [u8]);

impl GuestMemory<'_> {
    #[inline]
    fn at(&self, start: u32, length: u32) -> Result<&[u8], Fault> {
        self.0.get(start as usize..).and_then(|rest| rest.get(..length as usize)).ok_or(Fault::OutOfBounds)
    }

    #[inline]
    fn at_mut(&mut self, start: u32, length: u32) -> Result<&mut [u8], Fault> {
        self.0.get_mut(start as usize..).and_then(|rest| rest.get_mut(..length as usize)).ok_or(Fault::OutOfBounds)
    }

    /// Copies an answer in if it fits. Returns its length, or -1 if there is none.
    #[inline(always)]
    fn answer(&mut self, bytes: Option<&[u8]>, out: u32, capacity: u32) -> Result<i32, Fault> {
        let Some(bytes) = bytes else { return Ok(-1) };
        if let Some(room) = self.at_mut(out, capacity)?.get_mut(..bytes.len()) {
            room.copy_from_slice(bytes);
        }
        i32::try_from(bytes.len()).map_err(|_| Fault::OutOfBounds)
    }
}

/// Runs a service, and charges its cost to the guest. One that takes no pointer is spared the search for the memory.
#[inline(always)]
fn serve<T, const USES_MEMORY: bool>(
    import: &str,
    mut caller: Caller<'_, Context>,
    service: impl FnOnce(&mut dyn Host, GuestMemory) -> Result<T, Fault>,
) -> Result<T> {
    let (memory, context) = match caller.data().memory {
        Some(memory) if USES_MEMORY => memory.data_and_store_mut(&mut caller),
        _ => (&mut [][..], caller.data_mut()),
    };
    let Some(host) = context.host.get() else { return Err(Fault::TooSoon.into_trap(import)) };
    let answer = service(host, GuestMemory(memory));
    let cost = host.take_cost().saturating_add_unsigned(IMPORT_FUEL);
    let owed = &mut context.owed_fuel;
    let paid = if cost >= 0 && *owed + (cost as u64) < MAX_OWED_FUEL {
        *owed += cost as u64;
        Ok(())
    } else {
        pay(&mut caller, cost)
    };
    let answer = answer.map_err(|fault| fault.into_trap(import))?;
    paid.map(|()| answer)
}

/// Takes what is owed, and this cost, from the guest's fuel. A negative cost is fuel that it has earned.
#[inline(never)]
fn pay(caller: &mut Caller<'_, Context>, cost: i64) -> Result<()> {
    let (context, earned) = (caller.data_mut(), cost.min(0).unsigned_abs());
    context.earned_fuel += earned;
    let owed = std::mem::take(&mut context.owed_fuel) + cost.max(0) as u64;
    let left = caller.get_fuel()?.saturating_add(earned).checked_sub(owed);
    caller.set_fuel(left.unwrap_or(0))?;
    if left.is_some() { Ok(()) } else { Err(Trap::OutOfFuel.into()) }
}

macro_rules! code {
    ($kind:ident, $code:expr) => {
        $kind::from_code($code.into()).ok_or(Fault::UnknownCode(stringify!($kind), $code))?
    };
}

macro_rules! wasm_type {
    (u32) => {
        ValType::I32
    };
    (i32) => {
        ValType::I32
    };
    (u64) => {
        ValType::I64
    };
    (i64) => {
        ValType::I64
    };
}

/// Declares each import once, for the linker and for the check of a module's outline.
macro_rules! imports {
    ($(
        $name:ident($($param:ident: $type:ident),*) $(-> $result:ident)? = |$host:ident $(, $memory:ident)?| $body:expr;
    )*) => {
        pub static SIGNATURES: &[Signature] = &[$(
            Signature { name: stringify!($name), params: &[$(wasm_type!($type)),*], results: &[$(wasm_type!($result))?] },
        )*];

        #[allow(unused_mut, unused_variables, unused_parens, reason = "the imports share one form")]
        pub fn define(linker: &mut Linker<Context>) -> Result<()> {
            $(linker.func_wrap(IMPORT_MODULE, stringify!($name), |caller: Caller<'_, Context>, $($param: $type),*| {
                const USES_MEMORY: bool = !stringify!($($memory)?).is_empty();
                serve::<($($result)?), USES_MEMORY>(stringify!($name), caller, |$host, memory| {
                    $(let mut $memory = memory;)?
                    let answer = $body;
                    Ok(answer)
                })
            })?;)*
            Ok(())
        }
    };
}

imports! {
    number(which: u32) -> i64 = |host| host.number(code!(Number, which));
    fact(which: u32, out: u32, capacity: u32) -> i32 = |host, memory|
        memory.answer(host.fact(code!(Fact, which))?, out, capacity)?;

    decide(verdict: u32, argument: i64) = |host| host.decide(code!(Verdict, verdict), argument)?;
    reason(text: u32, text_len: u32) = |host, memory| host.reason(memory.at(text, text_len)?)?;
    fail(setting: u32, setting_len: u32, text: u32, text_len: u32) = |host, memory|
        host.fail(memory.at(setting, setting_len)?, memory.at(text, text_len)?);
    place(what: u32, value: i64) = |host| host.place(code!(Placement, what), value)?;
    lane(key: u32, key_len: u32) = |host, memory| host.lane(memory.at(key, key_len)?)?;
    defer(reach: u32, key: u32, key_len: u32) = |host, memory|
        host.defer(code!(Reach, reach), memory.at(key, key_len)?)?;
    keep(regardless: u32) = |host| host.keep(regardless != 0)?;
    choose(binding: u32) = |host| host.choose(binding)?;

    message_get(message: u32, field: u32, name: u32, name_len: u32, out: u32, capacity: u32) -> i32 = |host, memory|
        memory.answer(host.message_get(message, code!(Field, field), memory.at(name, name_len)?)?, out, capacity)?;
    message_set(message: u32, field: u32, name: u32, name_len: u32, value: u32, value_len: u32) = |host, memory|
        host.message_set(message, code!(Field, field), memory.at(name, name_len)?, memory.at(value, value_len)?)?;
    message_body(message: u32, out: u32, capacity: u32) -> i32 = |host, memory|
        memory.answer(Some(host.message_body(message)?), out, capacity)?;
    message_set_body(message: u32, body: u32, body_len: u32) = |host, memory|
        host.message_set_body(message, memory.at(body, body_len)?)?;
    message_new() -> u32 = |host| host.message_new()?;
    message_copy(message: u32) -> u32 = |host| host.message_copy(message)?;
    emit(message: u32, exchange: u32, exchange_len: u32, key: u32, key_len: u32) = |host, memory|
        host.emit(message, memory.at(exchange, exchange_len)?, memory.at(key, key_len)?)?;

    key_claim(key: u32, key_len: u32, until: u32, span_ms: u64, max_keys: u64) -> u64 = |host, memory|
        host.key_claim(memory.at(key, key_len)?, code!(Until, until), span_ms, max_keys)?;
    key_holder(key: u32, key_len: u32) -> u64 = |host, memory| host.key_holder(memory.at(key, key_len)?)?;
    key_release(key: u32, key_len: u32) = |host, memory| host.key_release(memory.at(key, key_len)?)?;

    state_get(key: u32, key_len: u32, out: u32, capacity: u32) -> i32 = |host, memory|
        memory.answer(host.state_get(memory.at(key, key_len)?)?, out, capacity)?;
    state_put(key: u32, key_len: u32, value: u32, value_len: u32, ttl_ms: u64) = |host, memory|
        host.state_put(memory.at(key, key_len)?, memory.at(value, value_len)?, ttl_ms)?;
    state_delete(key: u32, key_len: u32) = |host, memory| host.state_delete(memory.at(key, key_len)?)?;
    state_next(prefix: u32, prefix_len: u32, from: u32, from_len: u32, out: u32, capacity: u32) -> i32 = |host, memory|
        memory.answer(host.state_next(memory.at(prefix, prefix_len)?, memory.at(from, from_len)?)?, out, capacity)?;

    table_get(table: u32, table_len: u32, key: u32, key_len: u32, out: u32, capacity: u32) -> i32 = |host, memory|
        memory.answer(host.table_get(memory.at(table, table_len)?, memory.at(key, key_len)?)?, out, capacity)?;
    table_next(table: u32, table_len: u32, from: u32, from_len: u32, out: u32, capacity: u32) -> i32 = |host, memory|
        memory.answer(host.table_next(memory.at(table, table_len)?, memory.at(from, from_len)?)?, out, capacity)?;

    timer_set(name: u32, name_len: u32, due: i64) = |host, memory| host.timer_set(memory.at(name, name_len)?, due)?;
    timer_cancel(name: u32, name_len: u32) = |host, memory| host.timer_cancel(memory.at(name, name_len)?)?;

    queue_next(after: u64) -> u64 = |host| host.queue_next(after)?;
    queue_read(id: u64) -> i32 = |host| host.queue_read(id)?.map_or(-1, u32::cast_signed);
    queue_remove(id: u64, dead_letter: u32) -> u32 = |host| host.queue_remove(id, dead_letter != 0)?.into();
    queue_reorder(id: u64, what: u32, value: i64) -> u32 = |host|
        host.queue_reorder(id, code!(Placement, what), value)?.into();
    queue_release(id: u64) -> u32 = |host| host.queue_release(id)?.into();
    queue_reoffer() = |host| host.queue_reoffer()?;
    queue_reoffer_key(key: u32, key_len: u32) = |host, memory| host.queue_reoffer_key(memory.at(key, key_len)?)?;
    queue_rewrite(id: u64, message: u32) -> u32 = |host| host.queue_rewrite(id, message)?.into();
    queue_merge(id: u64, into: u64) -> u32 = |host| host.queue_merge(id, into)?.into();
    queue_is_pinned(id: u64) -> u32 = |host| host.queue_is_pinned(id)?.into();

    log(level: u32, text: u32, text_len: u32) = |host, memory|
        host.log(code!(Level, level), memory.at(text, text_len)?);
    count(name: u32, name_len: u32, amount: u64) = |host, memory| host.count(memory.at(name, name_len)?, amount)?;
    random(out: u32, length: u32) = |host, memory| host.random(memory.at_mut(out, length)?);
}
