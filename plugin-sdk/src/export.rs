//! What `#[interceptor]` generates code against.

use crate::facts::{fact, number};
use crate::prelude::*;
use crate::subject::Record;
use sluice_abi::{Fact, Hook, Number};
use std::marker::PhantomData;

/// A type that `#[interceptor]` has made into a plugin.
pub trait Plugin: Sized + Send + 'static {
    /// The manifest, as JSON.
    const MANIFEST: &'static str;
    /// Builds the value for the destination that the host names, or reports why not.
    fn build() -> Option<Self>;
    /// Runs a hook, and gives its verdict to the host.
    fn call(&mut self, hook: Hook);
}

/// A plugin's values, one for each destination.
pub struct Slots<P>(Vec<Option<P>>);

impl<P: Plugin> Slots<P> {
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    pub fn configure(&mut self, slot: u32) {
        let slot = slot as usize;
        if self.0.len() <= slot {
            self.0.resize_with(slot + 1, || None);
        }
        self.0[slot] = P::build();
    }

    pub fn forget(&mut self, slot: u32) {
        if let Some(value) = self.0.get_mut(slot as usize) {
            *value = None;
        }
    }

    #[inline(always)]
    pub fn get(&mut self, slot: u32) -> &mut P {
        self.0.get_mut(slot as usize).and_then(Option::as_mut).expect("the slot is not configured")
    }
}

/// Has a panic's message reach the broker before the trap does.
#[cfg(target_arch = "wasm32")]
pub fn report_panics() {
    /// How `std` and `jiff` say that there is no clock.
    const CLOCKLESS: [&str; 2] = ["time not implemented", "getting the current time"];

    std::panic::set_hook(Box::new(|panic| {
        let text = panic.payload_as_str().unwrap_or("no message");
        if CLOCKLESS.iter().any(|start| text.starts_with(start)) {
            return Error::new(sluice_abi::NO_CLOCK).report();
        }
        let place = panic.location().map(|place| format!(" at {}:{}", place.file(), place.line())).unwrap_or_default();
        Error::new(format!("panicked{place}: {text}")).report();
    }));
}

pub fn build<P: Interceptor>() -> Option<P> {
    let built = Setup::read::<P>().and_then(|(mut plugin, setup)| plugin.setup(&setup).map(|()| plugin));
    built.inspect_err(Error::report).ok()
}

fn given<T>(subject: Option<T>) -> Result<T> {
    subject.ok_or_else(|| Error::new("the broker gave this hook something that the plugin's SDK does not know"))
}

/// Inlined into each export, where `hook` is a constant: a module has no code for the hooks that it lacks.
#[inline(always)]
pub fn call<P: Interceptor>(plugin: &mut P, hook: Hook) {
    if let Err(error) = dispatch(plugin, hook, &mut Message::own(), &mut Destination(PhantomData)) {
        error.report();
    }
}

#[inline(always)]
fn dispatch<P: Interceptor>(plugin: &mut P, hook: Hook, message: &mut Message, here: &mut Destination) -> Result<()> {
    let subject = || Record::of(Fact::Subject);
    match hook {
        Hook::Publish => plugin.on_publish(message, here)?.give(),
        Hook::Enqueue => plugin.on_enqueue(message, here)?.give(),
        Hook::Place => plugin.on_place(message, here)?,
        Hook::Deliver => plugin.on_deliver(message, here)?.give(),
        Hook::Settle => {
            plugin.on_settle(message, given(Settlement::from_code(number(Number::Settlement)))?, here)?.give()
        }
        Hook::Remove => plugin.on_remove(message, given(Removal::from_code(number(Number::Removal)))?, here)?,
        Hook::Restore => plugin.on_restore(message, here)?,
        Hook::Recover => plugin.on_recover(here)?,
        Hook::Migrate => match given(OldEntry::current())? {
            entry if entry.version() < entry.target_version() => plugin.on_migrate(&entry)?.give(),
            entry => plugin.on_revert(&entry)?.give(),
        },
        Hook::Timer => plugin.on_timer(&given(fact(Fact::Timer, |raw| raw.data.to_vec()))?, here)?,
        Hook::Connect => plugin.on_connect(&given(Client::current())?, here)?.give(),
        Hook::Disconnect => plugin.on_disconnect(&given(Client::current())?, here)?,
        Hook::Declare => plugin.on_declare(&Declaration(subject()), here)?.give(),
        Hook::Delete => plugin.on_delete(&Declaration(subject()), here)?.give(),
        Hook::Bind => plugin.on_bind(&Binding(subject()), here)?.give(),
        Hook::Unbind => plugin.on_unbind(&Binding(subject()), here)?.give(),
        Hook::Subscribe => plugin.on_subscribe(&given(Consumer::current())?, here)?.give(),
        Hook::Unsubscribe => plugin.on_unsubscribe(&given(Consumer::current())?, here)?,
        Hook::Browse => plugin.on_browse(subject().text("queue"), here)?.give(),
        Hook::Commit => plugin.on_commit(here)?.give(),
        Hook::Rollback => plugin.on_rollback(here)?,
    }
    Ok(())
}
