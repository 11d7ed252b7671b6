//! An instance of a module: its limits, and one call into it.

use crate::limits::{MAX_STACK_BYTES, MAX_TABLE_ELEMENTS, MAX_TABLES};
use crate::stopwatch::Stopwatch;
use sluice_abi::{CONFIGURE_EXPORT, FORGET_EXPORT, HOOK_EXPORT_PREFIX, Hook, Host};
use sluice_engine::{CallResult, Export, Guest, Limits};
use std::ptr::NonNull;
use std::time::Instant;
use wasmtime::{Caller, Error, InstancePre, Memory, ResourceLimiter, Result, Store, Trap, TypedFunc, ensure};

/// What an import can reach.
pub struct Context {
    /// `None` while the start function runs.
    memory: Option<Memory>,
    /// Set only while [`WasmGuest::call`] holds the reference that it was made from.
    host: Option<NonNull<dyn Host>>,
    /// The memory's bytes, from the first import that needs them until it grows.
    heap: Option<NonNull<[u8]>>,
    memory_bytes: usize,
    /// What services have cost, and is not yet taken from the store's fuel.
    pub owed_fuel: u64,
    /// What services have added to this call's fuel.
    pub earned_fuel: u64,
}

// SAFETY: `host` is `None` whenever the context can move to another thread, and `heap` moves with its store.
unsafe impl Send for Context {}
// SAFETY: nothing reaches `host` or `heap` through a shared reference.
unsafe impl Sync for Context {}

impl Context {
    /// The host and the guest's memory, while an export runs.
    #[inline(always)]
    pub fn lend<'a>(caller: &'a mut Caller<'_, Self>) -> Option<(&'a mut dyn Host, &'a mut [u8])> {
        let (mut host, mut heap) = (caller.data().host?, caller.data().heap.or_else(|| Self::find_heap(caller))?);
        // SAFETY: `call` has the only reference to the host, and does not use it until it has cleared the pointer.
        // A memory that is not shared moves or changes its size only by growing, which clears `heap` first, and the
        // borrow of the caller keeps all else away from the store.
        Some(unsafe { (host.as_mut(), heap.as_mut()) })
    }

    #[cold]
    fn find_heap(caller: &mut Caller<'_, Self>) -> Option<NonNull<[u8]>> {
        let memory = caller.data().memory?;
        let heap = NonNull::slice_from_raw_parts(NonNull::new(memory.data_ptr(&*caller))?, memory.data_size(&*caller));
        Some(*caller.data_mut().heap.insert(heap))
    }
}

/// Growth past a limit traps, so that the log names the limit and not whatever the guest does on being told no.
impl ResourceLimiter for Context {
    fn memory_growing(&mut self, _current: usize, desired: usize, _maximum: Option<usize>) -> Result<bool> {
        self.heap = None;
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

type Entry = TypedFunc<u32, ()>;

pub struct WasmGuest {
    store: Store<Context>,
    configure: Option<Entry>,
    forget: Option<Entry>,
    hooks: [Option<Entry>; Hook::ALL.len()],
    stopwatch: Stopwatch,
}

impl WasmGuest {
    pub fn new(module: &InstancePre<Context>, limits: &Limits) -> Result<Self, String> {
        let started = Instant::now();
        let context = Context {
            memory: None,
            host: None,
            heap: None,
            memory_bytes: limits.memory_bytes,
            owed_fuel: 0,
            earned_fuel: 0,
        };
        let mut store = Store::new(module.module().engine(), context);
        store.limiter(|context| context);
        let instance = store.set_fuel(limits.max_fuel).and_then(|()| module.instantiate(&mut store));
        let instance = instance.map_err(|error| format!("cannot start: {}", describe(&error, limits.max_fuel)))?;
        store.data_mut().memory = instance.get_memory(&mut store, "memory");
        let mut entry = |name: &str| instance.get_typed_func(&mut store, name).ok();
        let (configure, forget) = (entry(CONFIGURE_EXPORT), entry(FORGET_EXPORT));
        let hooks = std::array::from_fn(|code| entry(&format!("{HOOK_EXPORT_PREFIX}{}", Hook::ALL[code].name())));
        Ok(Self { store, configure, forget, hooks, stopwatch: Stopwatch::new(started.elapsed()) })
    }
}

impl Guest for WasmGuest {
    fn call(&mut self, export: Export, slot: u32, fuel: u64, host: &mut dyn Host) -> CallResult {
        let entry = match export {
            Export::Configure => &self.configure,
            Export::Forget => &self.forget,
            Export::Hook(hook) => &self.hooks[hook as usize],
        };
        let Some(entry) = entry else { return missing(export) };
        let started = self.stopwatch.start();
        let lent = Lent::new(&mut self.store, host);
        let outcome = lent.0.set_fuel(fuel).and_then(|()| entry.call(&mut *lent.0, slot));
        let Context { earned_fuel, owed_fuel, .. } = lent.0.data_mut();
        let (fuel, owed) = (fuel.saturating_add(std::mem::take(earned_fuel)), std::mem::take(owed_fuel));
        let left = lent.0.get_fuel().unwrap_or(0).checked_sub(owed);
        let spent = fuel.saturating_sub(left.unwrap_or(0));
        let trap = match outcome {
            Ok(()) if left.is_some() => None,
            Ok(()) => Some(describe(&Trap::OutOfFuel.into(), fuel)),
            Err(error) => Some(describe(&error, fuel)),
        };
        CallResult { fuel: spent, elapsed_ns: self.stopwatch.stop(started, spent), trap }
    }
}

/// A store that points at a host, for no longer than the host is borrowed, even if a service panics.
struct Lent<'call>(&'call mut Store<Context>);

impl<'call> Lent<'call> {
    #[inline]
    fn new(store: &'call mut Store<Context>, host: &'call mut dyn Host) -> Self {
        // SAFETY: this changes only the lifetime, and dropping `Lent` clears the pointer before that ends.
        let host = unsafe { std::mem::transmute::<NonNull<dyn Host + 'call>, NonNull<dyn Host>>(NonNull::from(host)) };
        store.data_mut().host = Some(host);
        Self(store)
    }
}

impl Drop for Lent<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.data_mut().host = None;
    }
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
