//! The invariants that a manifest states, filled in with an interceptor's settings.

use super::key::Key;
use crate::probe::stated;
use crate::{Json, json};
use sluice_engine::{Destination, InterceptorSpec};
use sluice_message::Table;

/// Each rule, with the parameters that it takes beside `only`, `needs` and `unless`.
const RULES: [(&str, &[&str]); 8] = [
    ("in_order", &["key"]),
    ("one_consumer", &["key"]),
    ("max_unacked", &["key", "limit"]),
    ("max_rate", &["key", "limit", "per"]),
    ("not_early", &["key", "delay", "default"]),
    ("no_duplicate", &["key", "until", "window"]),
    ("newest_wins", &["key", "until"]),
    ("waits", &["on"]),
];
const DEFAULT_WINDOW_MS: u64 = 600_000;

pub struct Invariant {
    pub name: &'static str,
    pub key: Key,
    pub rule: Rule,
}

pub enum Rule {
    InOrder,
    OneConsumer,
    MaxUnacked { limit: usize },
    MaxRate { limit: usize, per_ms: u64 },
    NotEarly { delay: Option<Key>, default_ms: u64 },
    NoDuplicate(Term),
    NewestWins(Term),
}

/// How long a message stands for its key.
#[derive(Clone, Copy, PartialEq)]
pub enum Term {
    Ack,
    Deliver,
    Window { span_ms: u64 },
}

/// Whether it says that it keeps messages until something outside happens.
pub fn waits(spec: &InterceptorSpec) -> bool {
    stated(spec).iter().any(|statement| statement["rule"] == "waits")
}

/// Those that apply to an interceptor at a destination with these arguments.
pub fn read(spec: &InterceptorSpec, destination: &Destination, arguments: &Json) -> Result<Vec<Invariant>, String> {
    let config = spec.config.as_ref().map(Table::to_json);
    let read = |json| {
        let statement =
            Statement { json, schema: &spec.module.manifest().config, config: &config, arguments, destination };
        statement
            .read()
            .map_err(|error| format!("interceptor {:?}: its invariant {json}: {error}", spec.name))
            .transpose()
    };
    stated(spec).iter().filter_map(read).collect()
}

struct Statement<'a> {
    json: &'a Json,
    schema: &'a Json,
    /// `None` where a client switched the plugin on.
    config: &'a Option<Json>,
    arguments: &'a Json,
    destination: &'a Destination,
}

impl Statement<'_> {
    fn read(&self) -> Result<Option<Invariant>, String> {
        let known = RULES.iter().find(|(name, _)| self.json["rule"] == *name);
        let &(name, parameters) =
            known.ok_or_else(|| format!("unknown rule; expected {}", RULES.map(|rule| rule.0).join(", ")))?;
        let mut given = self.json.as_object().into_iter().flatten().map(|(name, _)| name.as_str());
        if let Some(odd) =
            given.find(|name| !parameters.contains(name) && !["rule", "only", "needs", "unless"].contains(name))
        {
            return Err(format!(
                "unknown parameter `{odd}`; expected {}, only, needs or unless",
                parameters.join(", ")
            ));
        }
        if !self.applies()? {
            return Ok(None);
        }
        let needed = |parameter| format!("`{parameter}` is needed");
        let limit = || self.parse("limit", "a whole number", |json| json.as_u64()?.try_into().ok());
        let rule = match name {
            "in_order" => Some(Rule::InOrder),
            "one_consumer" => Some(Rule::OneConsumer),
            "max_unacked" | "max_rate" if self.json["limit"].is_null() => return Err(needed("limit")),
            "max_unacked" => limit()?.map(|limit| Rule::MaxUnacked { limit }),
            "max_rate" if self.json["per"].is_null() => return Err(needed("per")),
            "max_rate" => limit()?.zip(self.span("per")?).map(|(limit, per_ms)| Rule::MaxRate { limit, per_ms }),
            "not_early" => {
                Some(Rule::NotEarly { delay: self.key("delay")?, default_ms: self.span("default")?.unwrap_or(0) })
            }
            "no_duplicate" => Some(Rule::NoDuplicate(self.term()?)),
            "newest_wins" => Some(Rule::NewestWins(self.term()?)),
            _ => None,
        };
        let usual = || match (name, self.destination) {
            ("no_duplicate", Destination::Exchange(_)) => Key::parse(&json!(["body", "routing_key"])),
            ("no_duplicate", _) => Key::parse(&json!("body")),
            _ => None,
        };
        let key = self.key("key")?.or_else(usual).unwrap_or_default();
        Ok(rule.map(|rule| Invariant { name, key, rule }))
    }

    fn applies(&self) -> Result<bool, String> {
        let words = |parameter: &str| self.json[parameter].as_str().unwrap_or_default().split([',', ' ']);
        let mut applies = true;
        for word in words("only").filter(|word| !word.is_empty()) {
            applies &= match word {
                "configured" => self.config.is_some(),
                "requested" => self.config.is_none(),
                "queues" => matches!(self.destination, Destination::Queue(_)),
                "exchanges" => matches!(self.destination, Destination::Exchange(_)),
                _ => return Err("`only` takes configured, requested, queues or exchanges".into()),
            };
        }
        for name in words("needs").filter(|word| !word.is_empty()) {
            applies &= !self.setting(name)?.is_null();
        }
        for name in words("unless").filter(|word| !word.is_empty()) {
            applies &= self.setting(name)?.is_null();
        }
        // A setting that the plugin needs, and that is nowhere to be seen, is one that it works out for itself.
        let required = self.schema["required"].as_array().into_iter().flatten().filter_map(Json::as_str);
        let mut used = required.filter(|name| self.json.to_string().contains(&format!("{{{name}}}")));
        Ok(applies && used.all(|name| self.setting(name).is_ok_and(|value| !value.is_null())))
    }

    /// A setting of the plugin, or an argument of the destination. Null if it is not set.
    fn setting(&self, name: &str) -> Result<&Json, String> {
        let schema = &self.schema["properties"][name];
        let given = match self.config {
            _ if name.starts_with("x-") => return Ok(&self.arguments[name]),
            Some(config) => &config[name],
            None => &self.arguments[schema["argument"].as_str().unwrap_or_default()],
        };
        match (given, schema) {
            (Json::Null, Json::Null) => Err(format!("the plugin has no setting `{name}`")),
            (Json::Null, schema) => Ok(&schema["default"]),
            (given, _) => Ok(given),
        }
    }

    /// A parameter, with the setting that it names in braces filled in. Null if either is not set.
    fn parameter(&self, name: &str) -> Result<Json, String> {
        let parts = self.json[name].as_str().and_then(|text| text.split_once('{'));
        let Some((before, (setting, after))) = parts.and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
        else {
            return Ok(self.json[name].clone());
        };
        Ok(match (before, self.setting(setting)?, after) {
            ("", value, "") | (_, value @ Json::Null, _) => value.clone(),
            (_, Json::String(text), _) => format!("{before}{text}{after}").into(),
            (_, value, _) => format!("{before}{value}{after}").into(),
        })
    }

    fn parse<T>(&self, name: &str, expected: &str, parse: impl Fn(&Json) -> Option<T>) -> Result<Option<T>, String> {
        match self.parameter(name)? {
            Json::Null => Ok(None),
            value => parse(&value).map(Some).ok_or_else(|| format!("`{name}` is {value}; expected {expected}")),
        }
    }

    fn key(&self, name: &str) -> Result<Option<Key>, String> {
        self.parse(name, r#"a key, such as "header:id""#, Key::parse)
    }

    fn span(&self, name: &str) -> Result<Option<u64>, String> {
        let ms = |json: &Json| humantime::parse_duration(json.as_str()?).ok()?.as_millis().try_into().ok();
        self.parse(name, r#"milliseconds, or a span such as "10s""#, |json| json.as_u64().or_else(|| ms(json)))
    }

    fn term(&self) -> Result<Term, String> {
        let window = Term::Window { span_ms: self.span("window")?.unwrap_or(DEFAULT_WINDOW_MS) };
        let term = self.parse("until", r#""ack", "deliver" or "window""#, |json| match json.as_str()? {
            "ack" => Some(Term::Ack),
            "deliver" => Some(Term::Deliver),
            "window" => Some(window),
            _ => None,
        })?;
        Ok(term.unwrap_or(if matches!(self.destination, Destination::Exchange(_)) { window } else { Term::Ack }))
    }
}
