//! The way to the broker, and all of the SDK's `unsafe`: Wasm imports, exports and memory, or the test kit's host.
#![allow(unexpected_cfgs, reason = "`sluice plugin build` sets the `getrandom` crate's")]

#[cfg(target_arch = "wasm32")]
mod heap;
#[cfg(target_arch = "wasm32")]
mod random;
mod short;

#[cfg(not(target_arch = "wasm32"))]
pub use native::{body, host, is_in_call, lend};
pub use short::{append, as_text, copy, into_text};
#[cfg(target_arch = "wasm32")]
pub use wasm::{Global, body, host};

/// Gives a plugin its manifest section and its exports. A native build has neither.
#[doc(hidden)]
#[macro_export]
macro_rules! __export {
    ($plugin:ty, $manifest:ident, $($export:ident $hook:ident)*) => {
        // With no export to use it, all of the plugin would be reported as dead code.
        #[cfg(not(target_arch = "wasm32"))]
        const _: fn() -> $crate::__private::Instance = $crate::__private::Instance::new::<$plugin>;

        #[cfg(target_arch = "wasm32")]
        const _: () = {
            use $crate::__private::{Global, Hook, Plugin, Slots};

            #[unsafe(link_section = "sluice.manifest")]
            static SECTION: [u8; $manifest.len()] = $manifest;
            static SLOTS: Global<Slots<$plugin>> = Global::new(Slots::new());

            #[unsafe(no_mangle)]
            extern "C" fn sluice_configure(slot: u32) {
                $crate::__private::report_panics();
                SLOTS.borrow().configure(slot);
            }

            #[unsafe(no_mangle)]
            extern "C" fn sluice_forget(slot: u32) {
                SLOTS.borrow().forget(slot);
            }

            $(
                #[unsafe(no_mangle)]
                extern "C" fn $export(slot: u32) {
                    Plugin::call(SLOTS.borrow().get(slot), Hook::$hook);
                }
            )*
        };
    };
}

#[cfg(not(target_arch = "wasm32"))]
mod native {
    use sluice_abi::{Handle, Host, Stop};
    use std::cell::Cell;
    use std::ptr::NonNull;

    type Lent = Option<NonNull<dyn Host>>;

    thread_local! {
        static HOST: Cell<Lent> = const { Cell::new(None) };
    }

    /// Puts back what `HOST` held, also when a panic unwinds.
    struct Restore(Lent);

    impl Drop for Restore {
        fn drop(&mut self) {
            HOST.set(self.0);
        }
    }

    /// Makes `host` the one that this thread's services reach, while `run` lasts.
    pub fn lend<T>(host: &mut dyn Host, run: impl FnOnce() -> T) -> T {
        // SAFETY: only the lifetime changes, and the pointer leaves `HOST` before the borrow ends.
        let host = unsafe { std::mem::transmute::<NonNull<dyn Host + '_>, NonNull<dyn Host>>(NonNull::from(host)) };
        let _restore = Restore(HOST.replace(Some(host)));
        run()
    }

    /// Uses a service. A `Stop` unwinds, as a Wasm import would trap.
    pub fn host<T>(service: impl FnOnce(&mut dyn Host) -> Result<T, Stop>) -> T {
        let taken = Restore(HOST.take());
        let mut host = taken.0.expect("the broker's services work only inside a hook");
        // SAFETY: `lend` still borrows the host, and with `HOST` empty there is no second reference to it.
        service(unsafe { host.as_mut() }).unwrap_or_else(|stop| std::panic::resume_unwind(Box::new(stop)))
    }

    pub fn is_in_call() -> bool {
        HOST.get().is_some()
    }

    pub fn body(message: Handle) -> Vec<u8> {
        host(|host| host.message_body(message).map(<[u8]>::to_vec))
    }
}

#[cfg(target_arch = "wasm32")]
mod wasm {
    use sluice_abi::{Fact, Field, Handle, Level, Number, Placement, Stop, Until, Verdict};
    use std::cell::{RefCell, RefMut};
    use std::mem::MaybeUninit;

    type In = *const u8;
    type Out = *mut u8;

    // An import that only reads memory is `safe`: the broker checks every range against the guest's memory.
    #[link(wasm_import_module = "sluice")]
    unsafe extern "C" {
        safe fn number(which: u32) -> i64;
        fn fact(which: u32, out: Out, cap: usize) -> isize;
        safe fn decide(verdict: u32, argument: i64);
        safe fn reason(text: In, len: usize);
        safe fn fail(setting: In, setting_len: usize, text: In, len: usize);
        safe fn place(what: u32, value: i64);
        safe fn choose(binding: u32);
        fn message_get(message: u32, field: u32, name: In, len: usize, out: Out, cap: usize) -> isize;
        safe fn message_set(message: u32, field: u32, name: In, name_len: usize, value: In, len: usize);
        fn message_body(message: u32, out: Out, cap: usize) -> isize;
        safe fn message_set_body(message: u32, body: In, len: usize);
        safe fn message_new() -> u32;
        safe fn message_copy(message: u32) -> u32;
        safe fn emit(message: u32, exchange: In, exchange_len: usize, routing_key: In, len: usize);
        safe fn key_claim(key: In, len: usize, until: u32, span_ms: u64, max_keys: u64) -> u64;
        safe fn key_holder(key: In, len: usize) -> u64;
        safe fn key_release(key: In, len: usize);
        fn state_get(key: In, len: usize, out: Out, cap: usize) -> isize;
        safe fn state_put(key: In, key_len: usize, value: In, len: usize, ttl_ms: u64);
        safe fn state_delete(key: In, len: usize);
        fn state_next(prefix: In, prefix_len: usize, from: In, len: usize, out: Out, cap: usize) -> isize;
        fn table_get(table: In, table_len: usize, key: In, len: usize, out: Out, cap: usize) -> isize;
        fn table_next(table: In, table_len: usize, from: In, len: usize, out: Out, cap: usize) -> isize;
        safe fn timer_set(name: In, len: usize, due: i64);
        safe fn timer_cancel(name: In, len: usize);
        safe fn queue_next(after: u64) -> u64;
        safe fn queue_read(id: u64) -> i32;
        safe fn queue_remove(id: u64, dead_letter: u32) -> u32;
        safe fn queue_reorder(id: u64, what: u32, value: i64) -> u32;
        safe fn queue_release(id: u64) -> u32;
        safe fn queue_reoffer();
        safe fn queue_reoffer_key(key: In, len: usize);
        safe fn queue_rewrite(id: u64, message: Handle) -> u32;
        safe fn queue_merge(id: u64, into: u64) -> u32;
        safe fn queue_is_pinned(id: u64) -> u32;
        safe fn lane(key: In, len: usize);
        safe fn defer(reach: u32, key: In, len: usize);
        safe fn keep(regardless: u32);
        safe fn log(level: u32, text: In, len: usize);
        safe fn count(name: In, len: usize, amount: u64);
        fn random(out: Out, len: usize);
    }

    /// A static that can change.
    pub struct Global<T>(RefCell<T>);

    // SAFETY: a guest has one thread.
    unsafe impl<T> Sync for Global<T> {}

    impl<T> Global<T> {
        pub const fn new(value: T) -> Self {
            Self(RefCell::new(value))
        }

        pub fn borrow(&self) -> RefMut<'_, T> {
            self.0.borrow_mut()
        }
    }

    const SHORT_BYTES: usize = 512;

    /// The imports, with room for one answer. A short answer costs one call and no allocation.
    pub struct Imports<'a> {
        short: &'a mut MaybeUninit<[u8; SHORT_BYTES]>,
        long: Vec<u8>,
    }

    /// Uses a service. The import traps where a host says `Stop`.
    #[inline(always)]
    pub fn host<T>(service: impl FnOnce(&mut Imports) -> Result<T, Stop>) -> T {
        let mut imports = Imports { short: &mut MaybeUninit::uninit(), long: Vec::new() };
        service(&mut imports).unwrap_or_else(|_| core::arch::wasm32::unreachable())
    }

    /// A long body is copied once, straight into the vector that is returned.
    pub fn body(message: Handle) -> Vec<u8> {
        host(|host| {
            let body = host.message_body(message)?;
            Ok(if body.len() <= SHORT_BYTES { body.to_vec() } else { std::mem::take(&mut host.long) })
        })
    }

    impl Imports<'_> {
        /// `import` returns a length, and has written that many bytes if they fit.
        #[inline(always)]
        fn read(&mut self, import: &dyn Fn(Out, usize) -> isize) -> Option<&[u8]> {
            let short = self.short.as_mut_ptr().cast();
            let length = usize::try_from(import(short, SHORT_BYTES)).ok()?;
            if length <= SHORT_BYTES {
                // SAFETY: the answer fitted, so the broker wrote all of it.
                return Some(unsafe { std::slice::from_raw_parts(short, length) });
            }
            Some(self.read_long(import, length))
        }

        #[cold]
        fn read_long(&mut self, import: &dyn Fn(Out, usize) -> isize, length: usize) -> &[u8] {
            self.long = Vec::with_capacity(length);
            assert!(import(self.long.as_mut_ptr(), length) == length as isize);
            // SAFETY: the answer fitted this time, so the broker wrote all of it.
            unsafe { self.long.set_len(length) };
            &self.long
        }
    }

    /// The methods of [`sluice_abi::Host`], so that the rest of the SDK is the same in both builds.
    // SAFETY, for each block: `out` has room for `cap` bytes, and the broker writes no more.
    #[allow(clippy::unit_arg)]
    impl Imports<'_> {
        pub fn number(&mut self, which: Number) -> i64 {
            number(which as u32)
        }
        pub fn fact(&mut self, which: Fact) -> Result<Option<&[u8]>, Stop> {
            Ok(self.read(&|out, cap| unsafe { fact(which as u32, out, cap) }))
        }
        pub fn decide(&mut self, verdict: Verdict, argument: i64) -> Result<(), Stop> {
            Ok(decide(verdict as u32, argument))
        }
        pub fn reason(&mut self, text: &[u8]) -> Result<(), Stop> {
            Ok(reason(text.as_ptr(), text.len()))
        }
        pub fn fail(&mut self, setting: &[u8], text: &[u8]) {
            fail(setting.as_ptr(), setting.len(), text.as_ptr(), text.len())
        }
        pub fn place(&mut self, what: Placement, value: i64) -> Result<(), Stop> {
            Ok(place(what as u32, value))
        }
        pub fn choose(&mut self, binding: u32) -> Result<(), Stop> {
            Ok(choose(binding))
        }
        #[inline(always)]
        pub fn message_get(&mut self, message: Handle, field: Field, name: &[u8]) -> Result<Option<&[u8]>, Stop> {
            Ok(self
                .read(&|out, cap| unsafe { message_get(message, field as u32, name.as_ptr(), name.len(), out, cap) }))
        }
        pub fn message_set(&mut self, message: Handle, field: Field, name: &[u8], value: &[u8]) -> Result<(), Stop> {
            Ok(message_set(message, field as u32, name.as_ptr(), name.len(), value.as_ptr(), value.len()))
        }
        pub fn message_body(&mut self, message: Handle) -> Result<&[u8], Stop> {
            Ok(self.read(&|out, cap| unsafe { message_body(message, out, cap) }).unwrap_or_default())
        }
        pub fn message_set_body(&mut self, message: Handle, body: &[u8]) -> Result<(), Stop> {
            Ok(message_set_body(message, body.as_ptr(), body.len()))
        }
        pub fn message_new(&mut self) -> Result<Handle, Stop> {
            Ok(message_new())
        }
        pub fn message_copy(&mut self, message: Handle) -> Result<Handle, Stop> {
            Ok(message_copy(message))
        }
        pub fn emit(&mut self, message: Handle, exchange: &[u8], routing_key: &[u8]) -> Result<(), Stop> {
            Ok(emit(message, exchange.as_ptr(), exchange.len(), routing_key.as_ptr(), routing_key.len()))
        }
        pub fn key_claim(&mut self, key: &[u8], until: Until, span_ms: u64, max_keys: u64) -> Result<u64, Stop> {
            Ok(key_claim(key.as_ptr(), key.len(), until as u32, span_ms, max_keys))
        }
        pub fn key_holder(&mut self, key: &[u8]) -> Result<u64, Stop> {
            Ok(key_holder(key.as_ptr(), key.len()))
        }
        pub fn key_release(&mut self, key: &[u8]) -> Result<(), Stop> {
            Ok(key_release(key.as_ptr(), key.len()))
        }
        pub fn state_get(&mut self, key: &[u8]) -> Result<Option<&[u8]>, Stop> {
            Ok(self.read(&|out, cap| unsafe { state_get(key.as_ptr(), key.len(), out, cap) }))
        }
        pub fn state_put(&mut self, key: &[u8], value: &[u8], ttl_ms: u64) -> Result<(), Stop> {
            Ok(state_put(key.as_ptr(), key.len(), value.as_ptr(), value.len(), ttl_ms))
        }
        pub fn state_delete(&mut self, key: &[u8]) -> Result<(), Stop> {
            Ok(state_delete(key.as_ptr(), key.len()))
        }
        pub fn state_next(&mut self, prefix: &[u8], from: &[u8]) -> Result<Option<&[u8]>, Stop> {
            let (start, length) = (from.as_ptr(), from.len());
            Ok(self.read(&|out, cap| unsafe { state_next(prefix.as_ptr(), prefix.len(), start, length, out, cap) }))
        }
        pub fn table_get(&mut self, table: &[u8], key: &[u8]) -> Result<Option<&[u8]>, Stop> {
            let (start, length) = (key.as_ptr(), key.len());
            Ok(self.read(&|out, cap| unsafe { table_get(table.as_ptr(), table.len(), start, length, out, cap) }))
        }
        pub fn table_next(&mut self, table: &[u8], from: &[u8]) -> Result<Option<&[u8]>, Stop> {
            let (start, length) = (from.as_ptr(), from.len());
            Ok(self.read(&|out, cap| unsafe { table_next(table.as_ptr(), table.len(), start, length, out, cap) }))
        }
        pub fn timer_set(&mut self, name: &[u8], due: i64) -> Result<(), Stop> {
            Ok(timer_set(name.as_ptr(), name.len(), due))
        }
        pub fn timer_cancel(&mut self, name: &[u8]) -> Result<(), Stop> {
            Ok(timer_cancel(name.as_ptr(), name.len()))
        }
        pub fn queue_next(&mut self, after: u64) -> Result<u64, Stop> {
            Ok(queue_next(after))
        }
        pub fn queue_read(&mut self, id: u64) -> Result<Option<Handle>, Stop> {
            Ok(queue_read(id).try_into().ok())
        }
        pub fn queue_remove(&mut self, id: u64, dead_letter: bool) -> Result<bool, Stop> {
            Ok(queue_remove(id, dead_letter.into()) != 0)
        }
        pub fn queue_reorder(&mut self, id: u64, what: Placement, value: i64) -> Result<bool, Stop> {
            Ok(queue_reorder(id, what as u32, value) != 0)
        }
        pub fn queue_release(&mut self, id: u64) -> Result<bool, Stop> {
            Ok(queue_release(id) != 0)
        }
        pub fn queue_reoffer(&mut self) -> Result<(), Stop> {
            Ok(queue_reoffer())
        }
        pub fn queue_reoffer_key(&mut self, key: &[u8]) -> Result<(), Stop> {
            Ok(queue_reoffer_key(key.as_ptr(), key.len()))
        }
        pub fn queue_rewrite(&mut self, id: u64, message: Handle) -> Result<bool, Stop> {
            Ok(queue_rewrite(id, message) != 0)
        }
        pub fn queue_merge(&mut self, id: u64, into: u64) -> Result<bool, Stop> {
            Ok(queue_merge(id, into) != 0)
        }
        pub fn queue_is_pinned(&mut self, id: u64) -> Result<bool, Stop> {
            Ok(queue_is_pinned(id) != 0)
        }
        pub fn lane(&mut self, key: &[u8]) -> Result<(), Stop> {
            Ok(lane(key.as_ptr(), key.len()))
        }
        pub fn defer(&mut self, reach: sluice_abi::Reach, key: &[u8]) -> Result<(), Stop> {
            Ok(defer(reach as u32, key.as_ptr(), key.len()))
        }
        pub fn keep(&mut self, regardless: bool) -> Result<(), Stop> {
            Ok(keep(regardless.into()))
        }
        pub fn log(&mut self, level: Level, text: &[u8]) {
            log(level as u32, text.as_ptr(), text.len())
        }
        pub fn count(&mut self, name: &[u8], amount: u64) -> Result<(), Stop> {
            Ok(count(name.as_ptr(), name.len(), amount))
        }
        pub fn random(&mut self, buffer: &mut [u8]) {
            unsafe { random(buffer.as_mut_ptr(), buffer.len()) }
        }
    }
}
