//! What a guest reads about its call, and the fields of messages that it reads and sets.

use super::call::Call;
use super::keys::digest;
use super::{About, values};
use crate::limits::MAX_HEAD_BYTES;
use crate::snapshot;
use sluice_abi::{Fact, Field, Handle, Hook, Number, Stop, Tag};
use sluice_message::{Message, Property, Table, Value};

pub const PRIORITY: &[u8] = Property::Priority.name().as_bytes();

impl Call<'_> {
    pub fn number_of(&self, which: Number) -> Option<i64> {
        let (occasion, node, now) = (self.occasion, self.node(), self.engine.now as i64);
        let (entry, enqueues) = (occasion.entry, occasion.hook == Hook::Enqueue);
        let code_at = |hook| (occasion.hook == hook).then_some(occasion.code.into());
        match which {
            Number::Now => Some(now),
            Number::Attachment => Some(node.attachment() as i64),
            Number::MessageId => (occasion.id != 0).then_some(occasion.id as i64),
            Number::DeliveryCount => occasion.message.map(|_| entry.map_or(0, |entry| entry.failures().into())),
            Number::Priority => {
                let by_sender = || Some(node.as_queue()?.settings.priority_of(self.find(0)?));
                let placed = self.answer.priority.or(self.draft.priority);
                placed.or(entry.map(|entry| entry.priority)).or_else(by_sender).map(Into::into)
            }
            Number::Rank => {
                self.answer.rank.or(self.draft.rank).or(entry.map(|entry| entry.rank)).or(enqueues.then_some(now))
            }
            Number::Arrival => entry.map(|entry| entry.arrival as i64).or(enqueues.then_some(now)),
            Number::Depth => Some(node.messages.waiting() as i64),
            Number::Consumer => occasion.consumer.map(|number| number as i64),
            Number::Consumers => node.as_queue().map(|queue| queue.audience.all.len() as i64),
            Number::Settlement => code_at(Hook::Settle),
            Number::Removal => code_at(Hook::Remove),
            Number::WallClock => Some(self.engine.clock.wall() as i64),
            Number::Untried => (occasion.hook == Hook::Settle).then_some(occasion.untried.into()),
            Number::BindingsVersion => node.as_exchange().map(|exchange| exchange.version as i64),
        }
    }

    #[inline(never)]
    pub fn any_field(&mut self, message: Handle, field: Field, name: &[u8]) -> Result<Option<&[u8]>, Stop> {
        let Some(found) = self.find(message) else { return self.no_message(message) };
        self.cost += match field {
            Field::BodyDigest => found.body().len() / 4,
            Field::Headers => found.head().len() * 4,
            _ => found.head().len() / 8,
        } as u64;
        if (message, field, name) == (0, Field::Property, PRIORITY)
            && let Some(priority) = self.shown_priority()
        {
            return self.reply(|_, out| {
                values::put(out, &priority.into());
                Some(())
            });
        }
        self.reply(|call, out| write_field(call.find(message)?, field, name, &call.engine.secret, out))
    }

    pub fn write_fact(&self, which: Fact, out: &mut Vec<u8>) -> Option<()> {
        let (engine, actor) = (&*self.engine, self.occasion.actor);
        let spec = &engine.interceptors[self.interceptor].spec;
        let text = |out: &mut Vec<u8>, text: &str| values::put_sized(out, Tag::Text, text.as_bytes());
        match (which, self.occasion.about) {
            (Fact::Config, _) => values::put_table(out, spec.config.as_ref()?),
            (Fact::Arguments, _) => values::put_table(out, self.node().arguments()),
            (Fact::Destination, _) => text(out, &self.node().name),
            (Fact::Vhost, _) => text(out, &engine.options.vhost),
            (Fact::Interceptor, _) => text(out, &spec.name),
            (Fact::User, _) => text(out, &actor.filter(|actor| !actor.user.is_empty())?.user),
            (Fact::Connection, _) => values::put_table(out, &actor?.describe()),
            (Fact::Subject, About::Table(table)) => values::put_table(out, table),
            (Fact::Subject, About::Binding(bound)) => values::put_table(out, &bound.describe()),
            (Fact::Subject, About::Receiver(queue, consumer)) => {
                let tag = consumer.and_then(|consumer| engine.consumers.get(consumer)).map_or("", |it| &it.tag);
                values::put_table(out, &Table::new().with("queue", &*engine.nodes[queue].name).with("tag", tag));
            }
            (Fact::Bindings, _) => {
                let bindings = self.node().as_exchange()?.bindings.iter().map(|bound| bound.describe().into());
                values::put(out, &Value::Array(bindings.collect()));
            }
            (Fact::Timer, About::Timer(name)) => values::put_sized(out, Tag::Bytes, name),
            (Fact::Subject | Fact::Timer, _) => return None,
        }
        Some(())
    }
}

fn property_named(name: &[u8]) -> Option<Property> {
    let property = Property::from_name(str::from_utf8(name).ok()?)?;
    (!matches!(property, Property::Headers | Property::ClusterId)).then_some(property)
}

fn write_field(message: &Message, field: Field, name: &[u8], secret: &[u8; 16], out: &mut Vec<u8>) -> Option<()> {
    match field {
        Field::Exchange => values::put_sized(out, Tag::Text, message.exchange().as_bytes()),
        Field::RoutingKey => values::put_sized(out, Tag::Text, message.routing_key().as_bytes()),
        Field::Header => values::put_raw(out, message.header(name)?),
        Field::Headers => values::put_table(out, &message.headers().decode()),
        Field::Property => values::put_raw(out, message.property(property_named(name)?)?),
        Field::BodySize => values::put(out, &Value::I64(message.body().len() as i64)),
        Field::BodyDigest => {
            values::put_sized(out, Tag::Bytes, &digest(secret, message.body()).to_bytes());
        }
        Field::Snapshot => {
            let mut bytes = Vec::with_capacity(message.size() + 4);
            snapshot::encode(message, &mut bytes);
            values::put_sized(out, Tag::Bytes, &bytes);
        }
    }
    Some(())
}

pub fn set_field(message: &mut Message, field: Field, name: &[u8], encoded: &[u8]) -> Result<(), String> {
    if field != Field::Snapshot && encoded.len() > MAX_HEAD_BYTES {
        return Err(format!("a field's value may take at most {MAX_HEAD_BYTES} bytes"));
    }
    let decode = || values::decode(encoded).ok_or(format!("the value for the field {} is malformed", field.name()));
    let value = (!encoded.is_empty()).then(decode).transpose()?;
    let text = || value.as_ref().and_then(Value::as_str).ok_or(format!("the field {} takes text", field.name()));
    let before = message.clone();
    match field {
        Field::Exchange => message.set_address(text()?, before.routing_key()),
        Field::RoutingKey => message.set_address(before.exchange(), text()?),
        Field::Header => {
            message.set_header(str::from_utf8(name).map_err(|_| "a header's name is not UTF-8")?, value.as_ref())
        }
        Field::Property => {
            let unknown = || format!("there is no property {:?}", super::call::text_of(name));
            message.set_property(property_named(name).ok_or_else(unknown)?, value.as_ref())
        }
        Field::Snapshot => {
            let Some(Value::Bytes(bytes)) = value else { return Err("a snapshot is bytes".into()) };
            *message = snapshot::decode(&bytes).ok_or("the bytes are not a snapshot of a message")?;
            Ok(())
        }
        Field::Headers | Field::BodySize | Field::BodyDigest => {
            return Err(format!("the field {} is read-only", field.name()));
        }
    }
    .map_err(|error| error.to_string())
}
