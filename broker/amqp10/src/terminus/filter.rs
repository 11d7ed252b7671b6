//! A source's filters and its link's properties, as a consumer's arguments.

use super::selector;
use crate::error::{Condition, Error};
use crate::message::to_value;
use crate::wire::{Raw, Scalar, Writer};
use sluice_message::Table;

const SELECTOR: &str = "x-selector";
const STREAM_OFFSET: &str = "x-stream-offset";
const STREAM_GROUP: &str = "x-stream-group";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Selector,
    NoLocal,
    Sql,
    Properties,
    ApplicationProperties,
    StreamOffset,
    StreamValues,
    MatchUnfiltered,
}

/// Each kind's descriptor: its name, and its number if it has one.
const KINDS: [(Kind, &str, Option<u64>); 8] = [
    (Kind::Selector, "apache.org:selector-filter:string", Some(0x468C_0000_0004)),
    (Kind::NoLocal, "apache.org:no-local-filter:list", Some(0x468C_0000_0003)),
    (Kind::Sql, "amqp:sql-filter", Some(0x120)),
    (Kind::Properties, "amqp:properties-filter", Some(0x173)),
    (Kind::ApplicationProperties, "amqp:application-properties-filter", Some(0x174)),
    (Kind::StreamOffset, "rabbitmq:stream-offset-spec", None),
    (Kind::StreamValues, "rabbitmq:stream-filter", None),
    (Kind::MatchUnfiltered, "rabbitmq:stream-match-unfiltered", None),
];

#[derive(Default)]
pub struct Filters {
    pub arguments: Table,
    pub no_local: bool,
    /// The encoded map of those that are in place. As the standard has it, a client sees by this which are not.
    applied: Vec<u8>,
}

/// A filter's kind and value. Some clients describe none, and name the kind in the key.
fn identify<'a>(key: Raw, filter: Raw<'a>) -> Option<(Kind, Raw<'a>)> {
    let (descriptor, value) = filter.descriptor().unwrap_or((key, filter));
    let is_it = |name, number| {
        descriptor.text() == Ok(Some(name)) || descriptor.number().ok().flatten().is_some_and(|it| Some(it) == number)
    };
    KINDS.into_iter().find(|(_, name, number)| is_it(*name, *number)).map(|(kind, ..)| (kind, value))
}

impl Filters {
    pub fn read(set: Raw, properties: Raw, is_subscription: bool) -> Result<Self, Error> {
        let (mut filters, mut applied, mut conditions) = (Self::default(), Vec::new(), Vec::new());
        let (mut values, mut matches_unfiltered) = (None, false);
        for (key, filter) in set.entries() {
            let Some((kind, value)) = identify(key, filter) else { continue };
            match kind {
                Kind::Selector => conditions.push(value.text()?.unwrap_or_default().into()),
                Kind::Sql => conditions.push(selector::of_sql(value.text()?.unwrap_or_default())?),
                Kind::Properties => conditions.extend(selector::of_fields(value, selector::property)?),
                Kind::ApplicationProperties => {
                    conditions.extend(selector::of_fields(value, |name| Ok(selector::quoted(name)))?)
                }
                Kind::NoLocal if is_subscription => filters.no_local = true,
                Kind::NoLocal => continue,
                Kind::StreamOffset => filters.add_argument(STREAM_OFFSET, value)?,
                Kind::StreamValues => values = Some(value),
                Kind::MatchUnfiltered => matches_unfiltered = value.flag()?,
            }
            applied.push((key, filter));
        }
        conditions.extend(values.map(|values| selector::of_stream_values(values, matches_unfiltered)).transpose()?);
        conditions.retain(|condition| !condition.trim().is_empty());
        match &conditions[..] {
            [] => {}
            [only] => filters.arguments.insert(SELECTOR, only.as_str()),
            several => filters.arguments.insert(SELECTOR, format!("({})", several.join(") AND ("))),
        }
        for (key, value) in properties.entries() {
            match key.scalar() {
                Ok(Scalar::Symbol("rabbitmq:priority" | "priority")) => filters.add_argument("x-priority", value)?,
                Ok(Scalar::Symbol(name @ (STREAM_GROUP | "x-exclusive-consumer"))) => {
                    filters.add_argument(name, value)?
                }
                _ => {}
            }
        }
        if !applied.is_empty() {
            let entries = |map: &mut Writer| applied.iter().for_each(|&(key, filter)| _ = map.raw(key).raw(filter));
            filters.applied = Writer::collect(|writer| _ = writer.map(entries));
        }
        Ok(filters)
    }

    fn add_argument(&mut self, name: &str, value: Raw) -> Result<(), Error> {
        let value = to_value(value)
            .ok_or_else(|| Condition::InvalidField.with(format!("the value for {name} is too large")))?;
        self.arguments.insert(name, value);
        Ok(())
    }

    pub fn reads_stream(&self) -> bool {
        self.arguments.get(STREAM_OFFSET).or(self.arguments.get(STREAM_GROUP)).is_some()
    }

    /// The arguments of a subscription's binding. The selector moves there, so that what it leaves out does not pile up.
    pub fn take_for_binding(&mut self, container: &str) -> Table {
        let no_local = self.no_local.then(|| ("x-no-local", container.into()));
        no_local.into_iter().chain(self.arguments.remove(SELECTOR).map(|selector| (SELECTOR, selector))).collect()
    }

    pub fn write(&self, source: &mut Writer) {
        source.optional(Some(&self.applied[..]).filter(|map| !map.is_empty()), Writer::encoded);
    }
}
