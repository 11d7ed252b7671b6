//! Compiles the plugins that clients switch on, so that no vhost's thread has to.
//!
//! Most are never asked for, so each is compiled only then. The client that asks waits, and nobody else does.

use crate::Settings;
use parking_lot::RwLock;
use sluice_engine::{Attach, Command, InterceptorSpec, Manifest, Request};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Once};

#[derive(Default)]
pub(crate) struct OnRequest(RwLock<Vec<Arc<Offer>>>);

struct Offer {
    spec: InterceptorSpec,
    is_asked_for: AtomicBool,
    compiled: Once,
}

impl OnRequest {
    /// Takes the plugins that these settings offer.
    pub(crate) fn follow(&self, settings: &Settings) {
        let mut offers = self.0.write();
        let offer = |spec: &InterceptorSpec| {
            let known = offers.iter().find(|known| std::ptr::addr_eq(&*known.spec.module, &*spec.module)).cloned();
            let new = || Offer { spec: spec.clone(), is_asked_for: false.into(), compiled: Once::new() };
            known.unwrap_or_else(|| Arc::new(new()))
        };
        let specs = settings.interceptors.iter().map(|interceptor| &interceptor.spec);
        *offers = specs.filter(|spec| spec.attach == Attach::OnRequest).map(offer).collect();
    }

    /// False while a plugin that the command switches on is being compiled, which this starts.
    #[inline]
    pub(crate) fn is_ready_for(&self, command: &Command) -> bool {
        match command {
            Command::Session(_, Request::DeclareQueue(spec)) => {
                self.are_ready(|it| it.queue_arguments.iter().any(|name| spec.arguments.get(name).is_some()))
            }
            Command::Session(_, Request::DeclareExchange(spec)) => {
                self.are_ready(|it| it.exchange_types.iter().any(|kind| kind.name == spec.kind))
            }
            _ => true,
        }
    }

    #[cold]
    fn are_ready(&self, is_wanted: impl Fn(&Manifest) -> bool) -> bool {
        self.0.read().iter().filter(|offer| is_wanted(offer.spec.module.manifest())).all(Offer::is_ready)
    }

    /// The names of those that were asked for.
    pub(crate) fn asked_for(&self) -> Vec<String> {
        let offers = self.0.read();
        offers.iter().filter(|offer| offer.is_asked_for.load(Relaxed)).map(|offer| offer.spec.name.clone()).collect()
    }

    /// Starts to compile those with these names.
    pub(crate) fn ask_for(&self, names: &[String]) {
        for offer in self.0.read().iter().filter(|offer| names.contains(&offer.spec.name)) {
            offer.is_ready();
        }
    }

    /// Compiles those whose names pass the test. It blocks.
    pub(crate) fn compile(&self, is_used: impl Fn(&str) -> bool) {
        let offers = self.0.read().clone();
        offers.iter().filter(|offer| is_used(&offer.spec.name)).for_each(|offer| offer.compile());
    }
}

impl Offer {
    fn is_ready(self: &Arc<Self>) -> bool {
        if !self.is_asked_for.swap(true, Relaxed) {
            let own = self.clone();
            if std::thread::Builder::new().name("compiler".into()).spawn(move || own.compile()).is_err() {
                self.compile();
            }
        }
        self.compiled.is_completed()
    }

    /// A module keeps the code of its first instance. If that fails, the engine reports it when it tries.
    fn compile(&self) {
        self.is_asked_for.store(true, Relaxed);
        let instantiate = AssertUnwindSafe(|| drop(self.spec.module.instantiate(&self.spec.limits)));
        self.compiled.call_once(|| drop(catch_unwind(instantiate)));
    }
}
