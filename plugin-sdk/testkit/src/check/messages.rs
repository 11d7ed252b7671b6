//! Random messages that a plugin will take notice of: they have the headers that it reads, and its config's words.

use crate::{TestMessage, message};
use fastrand::Rng;
use serde_json::{Map, Value as Json, json};
use sluice_message::{Property, Value};
use std::collections::BTreeSet;

/// Routing and binding keys are few, as in real systems: state for each of them is not a leak.
pub const ROUTING_KEYS: [&str; 5] = ["1", "2", "a", "a.b", "#"];
/// The header that numbers the messages of a run.
pub const SERIAL: &str = "x-check-serial";
const MAX_WORDS: usize = 32;
const MAX_WORD_BYTES: usize = 64;
const MAX_POINTER_DEPTH: usize = 8;

/// What messages are made of.
pub struct Vocabulary {
    pub headers: BTreeSet<String>,
    /// Each is a path into a JSON body.
    fields: Vec<Vec<String>>,
    words: Vec<String>,
    samples: Vec<TestMessage>,
}

impl Vocabulary {
    pub fn new(settings: &Json, samples: Vec<TestMessage>) -> Self {
        let mut texts = BTreeSet::new();
        collect_texts(settings, &mut texts);
        let pointers =
            texts.iter().filter_map(|text| text.split_once('/').filter(|(start, _)| ["", "json:"].contains(start)));
        let paths = pointers.map(|(_, path)| path.split('/').take(MAX_POINTER_DEPTH).map(str::to_owned).collect());
        let parts = texts
            .iter()
            .flat_map(|text| text.split(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter)));
        let words = BTreeSet::from_iter(parts.filter(|word| (1..=MAX_WORD_BYTES).contains(&word.len())).chain(["id"]));
        let words = Vec::from_iter(words.into_iter().take(MAX_WORDS).map(str::to_owned));
        let fields = words.iter().map(|word| vec![word.clone()]).chain(paths.take(MAX_WORDS)).collect();
        Self { headers: BTreeSet::new(), fields, words, samples }
    }
}

fn collect_texts<'a>(json: &'a Json, texts: &mut BTreeSet<&'a str>) {
    match json {
        Json::String(text) => _ = texts.insert(text),
        Json::Array(items) => items.iter().for_each(|item| collect_texts(item, texts)),
        Json::Object(table) => {
            texts.extend(table.keys().map(String::as_str));
            table.values().for_each(|value| collect_texts(value, texts));
        }
        _ => {}
    }
}

/// Makes messages, the same ones for the same seed.
pub struct Author<'a> {
    pub rng: Rng,
    vocabulary: &'a Vocabulary,
    /// Of a hundred values, how many have never been used before.
    fresh_percent: u8,
    serial: u32,
    made: i64,
    /// The greatest number that a message holds.
    most: i64,
}

impl<'a> Author<'a> {
    pub fn new(seed: u64, vocabulary: &'a Vocabulary, fresh_percent: u8) -> Self {
        Self { rng: Rng::with_seed(seed), vocabulary, fresh_percent, serial: 100, made: 0, most: i64::MAX }
    }

    /// With no number so great that, as a span or a count, it would rightly keep a message waiting for ever.
    pub fn modest(self) -> Self {
        Self { most: 5, ..self }
    }

    pub fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    pub fn routing_key(&mut self) -> &'static str {
        ROUTING_KEYS[self.rng.usize(..ROUTING_KEYS.len())]
    }

    pub fn message(&mut self) -> TestMessage {
        let mut message = self.unnumbered();
        self.made += 1;
        _ = message.raw().set_header(SERIAL, Some(&self.made.into()));
        message
    }

    fn unnumbered(&mut self) -> TestMessage {
        let vocabulary = self.vocabulary;
        if let Some(sample) = self.rng.choice(&vocabulary.samples).filter(|_| self.chance(50)) {
            return sample.clone();
        }
        let mut message = message(self.body());
        let raw = message.raw();
        // All of these fit. One that did not would only be left out.
        _ = raw.set_address("", self.routing_key());
        for name in &vocabulary.headers {
            if self.chance(85) {
                _ = raw.set_header(name, Value::from_json(&self.value()).ok().as_ref());
            }
        }
        for property in [Property::MessageId, Property::CorrelationId, Property::ReplyTo, Property::Type] {
            if self.chance(50) {
                _ = raw.set_property(property, Some(&self.value().to_string().trim_matches('"').into()));
            }
        }
        if self.chance(30) {
            raw.set_priority(self.rng.u8(..10));
        }
        if self.chance(5) {
            _ = raw.set_property(Property::Expiration, Some(&self.rng.u32(1..5_000).to_string().into()));
        }
        message
    }

    fn value(&mut self) -> Json {
        if self.chance(self.fresh_percent) {
            self.serial += 1;
            return if self.rng.bool() { self.serial.into() } else { format!("v{}", self.serial).into() };
        }
        match self.rng.u8(..20) {
            0..10 => self.rng.u8(..5).into(),
            10..13 => self.rng.u8(..5).to_string().into(),
            13..18 => self.rng.choice(&self.vocabulary.words).cloned().into(),
            _ => {
                let odd =
                    [json!(""), json!(-1), json!(self.most), json!(!self.most), json!(1.5), json!(true), json!("é\0✓")];
                self.rng
                    .choice(
                        odd.into_iter().chain([json!(null), json!([1, "a"]), json!({ "a": 1 })]).collect::<Vec<_>>(),
                    )
                    .into()
            }
        }
    }

    fn body(&mut self) -> Vec<u8> {
        match self.rng.u8(..40) {
            0 => Vec::new(),
            1 => vec![0xff, 0, 0xc3, self.rng.u8(..4)],
            2 => format!("{} ", self.value()).repeat(2_000).into(),
            3 => b"{\"cut\": [".into(),
            4..8 => format!("<order id=\"{}\"><item>{}</item></order>", self.rng.u8(..4), self.value()).into(),
            8..20 => self.value().to_string().into(),
            _ => self.document().to_string().into(),
        }
    }

    fn document(&mut self) -> Json {
        let mut document = Json::Object(Map::new());
        for path in &self.vocabulary.fields {
            if self.chance(80) {
                let place = path.iter().fold(&mut document, |parent, name| {
                    if !parent.is_object() {
                        *parent = json!({});
                    }
                    &mut parent[name]
                });
                *place = self.value();
            }
        }
        document
    }
}
