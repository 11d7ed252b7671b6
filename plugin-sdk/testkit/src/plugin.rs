//! A plugin with its settings: what an `[[interceptor]]` table is to the broker.

use crate::Json;
use crate::message::table;
use crate::native::NativeModule;
use sluice_engine::{Attach, InterceptorSpec, Module, Secrets};
use sluice_sdk::__private::Plugin;
use std::sync::Arc;

/// A plugin with its settings. [`plugin`] and [`on_request`] make one.
#[derive(Clone)]
#[must_use]
pub struct TestPlugin(pub(crate) InterceptorSpec);

/// The type that has `#[interceptor]`, with its `config` table as a JSON object.
///
/// It is named as its manifest says, and is attached to every queue, until a method says otherwise. In a
/// [`TestQueue`](crate::TestQueue), "every queue" is that queue alone.
pub fn plugin<P: Plugin>(config: Json) -> TestPlugin {
    TestPlugin(InterceptorSpec { config: Some(table(&config)), ..spec::<P>("", every_queue()) })
}

/// The plugin with no config, for clients to switch on by a queue argument or an exchange type of its manifest.
pub fn on_request<P: Plugin>() -> TestPlugin {
    TestPlugin(spec::<P>("auto:", Attach::OnRequest))
}

fn spec<P: Plugin>(prefix: &str, attach: Attach) -> InterceptorSpec {
    let module = NativeModule::of::<P>();
    let mut spec = InterceptorSpec::new(format!("{prefix}{}", module.manifest().name), Arc::new(module), attach);
    // With a clock that stands still, a rate would lose all but the first lines.
    spec.limits.logs_per_second = u32::MAX;
    spec
}

pub(crate) fn every_queue() -> Attach {
    Attach::Queues(vec!["*".into()])
}

fn owned<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    texts.into_iter().map(str::to_owned).collect()
}

impl TestPlugin {
    /// Sets the interceptor's name. Two interceptors of one plugin need different names.
    pub fn named(mut self, name: &str) -> Self {
        self.0.name = name.into();
        self
    }

    /// Attaches it to these queues. In a pattern, `*` matches any characters.
    pub fn on_queues<'a>(mut self, patterns: impl IntoIterator<Item = &'a str>) -> Self {
        self.0.attach = Attach::Queues(owned(patterns));
        self
    }

    /// Attaches it to these exchanges.
    pub fn on_exchanges<'a>(mut self, patterns: impl IntoIterator<Item = &'a str>) -> Self {
        self.0.attach = Attach::Exchanges(owned(patterns));
        self
    }

    /// Attaches it to these users.
    pub fn on_users<'a>(mut self, patterns: impl IntoIterator<Item = &'a str>) -> Self {
        self.0.attach = Attach::Users(owned(patterns));
        self
    }

    /// Lets it send beyond its own destination, as the config's `emit_to` does.
    pub fn emit_to<'a>(mut self, patterns: impl IntoIterator<Item = &'a str>) -> Self {
        self.0.emit_to = owned(patterns);
        self
    }

    /// What a failure does: `"refuse"` (the default), `"park"` or `"skip"`.
    #[track_caller]
    pub fn on_failure(mut self, action: &str) -> Self {
        self.0.on_failure = serde_json::from_value(action.into()).expect("a valid `on_failure`");
        self
    }

    /// Records its verdicts, but does not apply them.
    pub fn observe(mut self) -> Self {
        self.0.observe = true;
        self
    }

    /// Gives settings their text as `{ from_secret = "…" }` does, so that logs, reasons and state show none of it.
    pub fn secrets<'a>(mut self, settings: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let config = self.0.config.get_or_insert_default();
        let (shown, mut texts) = (config.clone(), Vec::new());
        for (setting, text) in settings {
            config.insert(setting, text);
            texts.push(text.to_owned());
        }
        self.0.secrets = Secrets::new(&texts, shown);
        self
    }

    /// In a reload, drops state of another `state_version` rather than migrate it, as `--discard-state` does.
    pub fn discard_state(mut self) -> Self {
        self.0.discard_state = true;
        self
    }

    /// Any module, for the broker's own tools. Not part of the stable API.
    #[doc(hidden)]
    pub fn from_spec(spec: InterceptorSpec) -> Self {
        Self(spec)
    }
}
