//! An instance of a module: its limits, and one call into it.

use crate::backtrace;
use crate::host_slot::{self, HostSlot};
use crate::limits::{MAX_STACK_BYTES, MAX_TABLE_ELEMENTS, MAX_TABLES, RESERVE_FUEL};
use crate::profile::Meter;
use crate::stopwatch::Stopwatch;
use sluice_abi::{CONFIGURE_EXPORT, FORGET_EXPORT, HOOK_EXPORT_PREFIX, Hook, Host};
use sluice_engine::{CallResult, Export, Guest, Limits};
use std::time::Instant;
use wasmtime::{Error, InstancePre, Memory, ResourceLimiter, Result, Store, Trap, TypedFunc, ensure};
use wasmtime::{UpdateDeadline, WasmBacktrace};

/// For a call that was too costly twice in a row, and so not for what it set up on first use.
const BUILD_ONCE: &str = "; build what is costly, such as a regex, only once: in `setup`, or in a `LazyLock`";

/// What an import can reach.
pub struct Context {
    /// `None` while the start function runs.
    pub memory: Option<Memory>,
    /// Empty but while an export runs.
    pub host: HostSlot,
    memory_bytes: usize,
    /// What services have cost, and is not yet taken from the store's fuel.
    pub owed_fuel: u64,
    /// What services have added to this call's fuel.
    pub earned_fuel: u64,
    /// Only while profiling.
    meter: Option<Box<Meter>>,
}

impl AsMut<HostSlot> for Context {
    #[inline]
    fn as_mut(&mut self) -> &mut HostSlot {
        &mut self.host
    }
}

/// Growth past a limit traps, so that the log names the limit and not whatever the guest does on being told no.
impl ResourceLimiter for Context {
    fn memory_growing(&mut self, _current: usize, desired: usize, _maximum: Option<usize>) -> Result<bool> {
        let limit = self.memory_bytes;
        ensure!(
            desired <= limit,
            "out of memory: it wants {} KiB, and its limit is {} KiB",
            desired >> 10,
            limit >> 10
        );
        Ok(true)
    }

    fn table_growing(&mut self, _current: usize, desired: usize, _maximum: Option<usize>) -> Result<bool> {
        ensure!(
            desired <= MAX_TABLE_ELEMENTS,
            "a table of {desired} elements is over the limit of {MAX_TABLE_ELEMENTS}"
        );
        Ok(true)
    }

    fn tables(&self) -> usize {
        MAX_TABLES
    }
}

type ExportFn = TypedFunc<u32, ()>;

/// A module's machine code.
#[derive(Clone)]
pub struct Compiled {
    pub module: InstancePre<Context>,
    /// It has statics that are set up on first use.
    pub is_lazy: bool,
}

pub struct WasmGuest {
    store: Store<Context>,
    configure: Option<ExportFn>,
    forget: Option<ExportFn>,
    hooks: [Option<ExportFn>; Hook::ALL.len()],
    stopwatch: Stopwatch,
    reserve: u64,
    /// The last call drew on the reserve, and is now made again.
    is_repeat: bool,
}

impl WasmGuest {
    pub fn new(compiled: &Compiled, limits: &Limits, meter: Option<Meter>) -> Result<Self, String> {
        let Compiled { module, is_lazy } = compiled;
        let started = Instant::now();
        let context = Context {
            memory: None,
            host: HostSlot::EMPTY,
            memory_bytes: limits.memory_bytes,
            owed_fuel: 0,
            earned_fuel: 0,
            meter: meter.map(Box::new),
        };
        let mut store = Store::new(module.module().engine(), context);
        store.limiter(|context| context);
        if store.data().meter.is_some() {
            follow_calls(&mut store);
        }
        let instance = store.set_fuel(limits.max_fuel).and_then(|()| module.instantiate(&mut store));
        let instance = instance.map_err(|error| format!("cannot start: {}", describe(&error, limits.max_fuel)))?;
        store.data_mut().memory = instance.get_memory(&mut store, "memory");
        let mut function = |name: &str| instance.get_typed_func(&mut store, name).ok();
        let (configure, forget) = (function(CONFIGURE_EXPORT), function(FORGET_EXPORT));
        let hooks = std::array::from_fn(|code| function(&format!("{HOOK_EXPORT_PREFIX}{}", Hook::ALL[code].name())));
        let reserve = if *is_lazy { RESERVE_FUEL.min(limits.max_fuel.saturating_sub(limits.fuel)) } else { 0 };
        let stopwatch = Stopwatch::new(started.elapsed());
        Ok(Self { store, configure, forget, hooks, stopwatch, reserve, is_repeat: false })
    }
}

/// Tells the meter of each function that the guest enters or returns to.
fn follow_calls(store: &mut Store<Context>) {
    store.set_epoch_deadline(0);
    store.epoch_deadline_callback(|mut store| {
        let (left, stack) = (store.get_fuel()?, WasmBacktrace::capture(&store));
        let Context { meter, earned_fuel, owed_fuel, .. } = store.data_mut();
        if let Some((meter, frame)) = meter.as_mut().zip(stack.frames().first()) {
            meter.reach(frame, left, *earned_fuel + *owed_fuel);
        }
        Ok(UpdateDeadline::Continue(0))
    });
}

impl Guest for WasmGuest {
    fn call(&mut self, export: Export, slot: u32, fuel: u64, host: &mut dyn Host) -> CallResult {
        let function = match export {
            Export::Configure => &self.configure,
            Export::Forget => &self.forget,
            Export::Hook(hook) => &self.hooks[hook as usize],
        };
        let Some(function) = function else { return missing(export) };
        let is_hook = matches!(export, Export::Hook(_));
        let reserve = if is_hook && !self.is_repeat { self.reserve } else { 0 };
        let (started, store, given) = (self.stopwatch.start(), &mut self.store, fuel.saturating_add(reserve));
        if let Some(meter) = &mut store.data_mut().meter {
            meter.begin(given);
        }
        let outcome =
            store.set_fuel(given).and_then(|()| host_slot::lend(store, host, |store| function.call(store, slot)));
        let Context { earned_fuel, owed_fuel, .. } = store.data_mut();
        let (earned, owed) = (std::mem::take(earned_fuel), std::mem::take(owed_fuel));
        let left = store.get_fuel().unwrap_or(0).checked_sub(owed);
        let (fuel, spent) =
            (fuel.saturating_add(earned), given.saturating_add(earned).saturating_sub(left.unwrap_or(0)));
        let trap = match outcome {
            Ok(()) if left.is_some() => None,
            Ok(()) => Some(describe(&Trap::OutOfFuel.into(), fuel)),
            Err(error) => Some(report(&error, fuel, host)),
        };
        let trap = trap.map(|text| if self.is_repeat && spent >= fuel { text + BUILD_ONCE } else { text });
        let warmed_up = spent > fuel && trap.is_none();
        self.is_repeat = warmed_up;
        if let Some(meter) = store.data_mut().meter.as_mut().filter(|_| is_hook && !warmed_up) {
            meter.end(spent);
        }
        CallResult { fuel: spent, elapsed_ns: self.stopwatch.stop(started, spent), trap, warmed_up }
    }
}

/// Describes a trap, and tells the host where it was. The names are worked out only if the host logs them.
#[cold]
fn report(error: &Error, fuel: u64, host: &mut dyn Host) -> String {
    let has_names = |stack: &&WasmBacktrace| stack.frames().iter().any(|frame| frame.func_name().is_some());
    if let Some(stack) = error.downcast_ref::<WasmBacktrace>().filter(has_names) {
        host.trapped(&mut std::iter::once(stack).flat_map(backtrace::functions));
    }
    describe(error, fuel)
}

#[cold]
fn missing(export: Export) -> CallResult {
    CallResult { trap: Some(format!("it has no export for {export:?}")), ..CallResult::default() }
}

#[cold]
fn describe(error: &Error, fuel: u64) -> String {
    match error.downcast_ref::<Trap>() {
        Some(Trap::OutOfFuel) => format!("out of fuel: this call had {fuel}"),
        Some(Trap::StackOverflow) => format!("stack overflow: a call may use {} KiB", MAX_STACK_BYTES >> 10),
        Some(trap) => trap.to_string(),
        None => error.root_cause().to_string(),
    }
}
