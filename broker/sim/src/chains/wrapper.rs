//! Stands between the engine and a module. Calls take no time, so that all that is due happens at its very millisecond.
//!
//! Bugs are planted here, as further requests to the host around the module's own. The engine has no switch for them.

use super::chain::{Plugin, WORK};
use super::gate::Gate;
use super::labels::{CARD, DELAY, GATED};
use crate::Bug;
use crate::plugins::bundled;
use sluice_abi::{Field, Hook, Host, Number, Placement, Stop, Verdict};
use sluice_engine::{Attach, CallResult, Export, Guest, InterceptorSpec, Limits, Manifest, Module};
use sluice_message::Table;
use std::sync::Arc;

struct Wrapped {
    module: Arc<dyn Module>,
    digest: String,
    /// `None` for the mask.
    plugin: Option<Plugin>,
    bug: Option<Bug>,
}

struct WrappedGuest {
    guest: Box<dyn Guest>,
    plugin: Option<Plugin>,
    bug: Option<Bug>,
}

/// A new `version` is to the engine as an upgrade of the module is: its keys and lanes are built again.
pub fn interceptor(plugin: Plugin, position: usize, version: u32, bug: Option<Bug>) -> InterceptorSpec {
    let module: Arc<dyn Module> = match plugin {
        Plugin::Gate { span_ms } => Arc::new(Gate::new(span_ms)),
        _ => bundled(plugin.name()),
    };
    let module = Wrapped { digest: format!("{}+{version}", module.digest()), module, plugin: Some(plugin), bug };
    let name = format!("{}-{position}", plugin.name());
    let spec = InterceptorSpec::new(name, Arc::new(module), Attach::Queues(vec![WORK.into()]));
    let observe = position == 0 && bug == Some(Bug::PluginOnlyObserves);
    InterceptorSpec { config: Some(plugin.config(bug)), observe, ..spec }
}

/// Hides the card from a user, after the queue's chain.
pub fn mask(user: &str) -> InterceptorSpec {
    let module = Wrapped { digest: "mask".into(), module: bundled("mask"), plugin: None, bug: None };
    let config = Some(Table::new().with("redact", vec![format!("header:{}", CARD.0).into()]));
    InterceptorSpec { config, ..InterceptorSpec::new("mask", Arc::new(module), Attach::Users(vec![user.into()])) }
}

impl Module for Wrapped {
    fn manifest(&self) -> &Manifest {
        self.module.manifest()
    }

    fn digest(&self) -> &str {
        &self.digest
    }

    fn instantiate(&self, limits: &Limits) -> Result<Box<dyn Guest>, String> {
        Ok(Box::new(WrappedGuest { guest: self.module.instantiate(limits)?, plugin: self.plugin, bug: self.bug }))
    }
}

impl Guest for WrappedGuest {
    fn call(&mut self, export: Export, slot: u32, fuel: u64, host: &mut dyn Host) -> CallResult {
        if export == Export::Hook(Hook::Deliver) && self.bug == Some(Bug::StateOutlivesStop) {
            host.keep(true).expect("any hook may ask for this");
        }
        let mut called = self.guest.call(export, slot, fuel, host);
        if let (Export::Hook(hook), Some((plugin, bug)), None) = (export, self.plugin.zip(self.bug), &called.trap) {
            called.trap = spoil(plugin, hook, bug, host).err().map(|Stop| "stopped".into());
        }
        CallResult { elapsed_ns: 0, ..called }
    }
}

/// Overrules what the module has just asked for.
fn spoil(plugin: Plugin, hook: Hook, bug: Bug, host: &mut dyn Host) -> Result<(), Stop> {
    let (id, now) = (host.number(Number::MessageId), host.number(Number::Now));
    match (bug, plugin, hook) {
        (Bug::GroupHasNoLane, Plugin::Groups { .. }, Hook::Enqueue | Hook::Place) => host.lane(&id.to_le_bytes()),
        (Bug::RankOverwritten, Plugin::Fair { .. }, Hook::Enqueue | Hook::Place) => host.place(Placement::Rank, now),
        (Bug::ReleaseEndsDelay, Plugin::Delay { .. }, Hook::Enqueue) => {
            let mut has = |name: &str| host.message_get(0, Field::Header, name.as_bytes()).map(|it| it.is_some());
            if has(GATED)? && has(DELAY)? { host.decide(Verdict::Pass, 0) } else { Ok(()) }
        }
        _ => Ok(()),
    }
}
