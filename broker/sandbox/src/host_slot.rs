//! Lends the host to a store for one call. A store's data must be `'static`, and the host borrows from the engine.

use sluice_abi::Host;
use std::ptr::NonNull;
use wasmtime::Store;

/// Where a store's data points at the host. Only [`lend`] fills it, and nothing may move it out of its store.
pub struct HostSlot(Option<NonNull<dyn Host>>);

// SAFETY: it is full only within `lend`, whose `call` runs the guest and its imports on the same thread.
unsafe impl Send for HostSlot {}
// SAFETY: nothing reaches the host through a shared reference.
unsafe impl Sync for HostSlot {}

impl HostSlot {
    pub const EMPTY: Self = Self(None);

    /// The host, while it is lent.
    #[inline(always)]
    pub fn get(&mut self) -> Option<&mut dyn Host> {
        // SAFETY: `lend` has the only other way to the host, does not use it, and empties the slot before it returns.
        Some(unsafe { self.0?.as_mut() })
    }
}

/// Runs `call` while the store's slot points at `host`.
#[inline(always)]
pub fn lend<Data: AsMut<HostSlot>, Output>(
    store: &mut Store<Data>,
    host: &mut dyn Host,
    call: impl FnOnce(&mut Store<Data>) -> Output,
) -> Output {
    // SAFETY: this changes only the lifetime, and the `Loan` empties the slot before that ends.
    let host = unsafe { std::mem::transmute::<NonNull<dyn Host + '_>, NonNull<dyn Host>>(NonNull::from(host)) };
    let loan = Loan(store);
    loan.0.data_mut().as_mut().0 = Some(host);
    call(loan.0)
}

/// Empties the slot, even if a service panics.
struct Loan<'store, Data: AsMut<HostSlot> + 'static>(&'store mut Store<Data>);

impl<Data: AsMut<HostSlot>> Drop for Loan<'_, Data> {
    #[inline]
    fn drop(&mut self) {
        self.0.data_mut().as_mut().0 = None;
    }
}
