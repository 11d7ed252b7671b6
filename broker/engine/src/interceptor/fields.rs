//! What a guest reads about its call, and the fields of messages that it reads and sets.

use super::call::Call;
use super::context::HookSubject;
use super::values;
use crate::limits::MAX_HEAD_BYTES;
use crate::model::{Birth, Details, Disposition, Passage, digest};
use crate::snapshot;
use sluice_abi::{Attachment, Fact, Field, Handle, Hook, Number, Stop, Tag};
use sluice_message::{Message, Property, Table, Value};

pub const PRIORITY: &[u8] = Property::Priority.name().as_bytes();

impl Call<'_, '_> {
    pub fn number_of(&self, which: Number) -> Option<i64> {
        let (context, declared, now) = (self.context, self.here.declared, self.here.op.now() as i64);
        let (queued, enqueues, result) =
            (context.queued, matches!(context.hook, Hook::Enqueue | Hook::Place), &self.host.result);
        match which {
            Number::Now => Some(now),
            Number::WallClock => Some(self.here.op.clock.wall() as i64),
            Number::Attachment => Some(declared.name.attachment as i64),
            Number::MessageId => context.id.if_any().map(|id| id.0 as i64),
            Number::DeliveryCount => context.message.map(|_| queued.map_or(0, |queued| queued.failures().into())),
            Number::Priority => {
                let by_sender = || Some(declared.as_queue()?.settings.priority_of(self.find(0)?));
                let placed = result.priority.or(self.effects.priority);
                placed.or(queued.map(|queued| queued.priority)).or_else(by_sender).map(Into::into)
            }
            Number::Rank => {
                let ranks = self.effects.rare.iter().flat_map(|rare| &rare.ranks);
                let given = ranks.max_by_key(|(scope, _)| *scope == self.scope).map(|given| given.1);
                let second =
                    self.details().and_then(|it| it.second_rank).filter(|it| it.0 == self.scope).map(|it| it.1);
                result.rank.or(given).or(second).or(queued.map(|queued| queued.rank)).or(enqueues.then_some(now))
            }
            Number::FirstArrival => self.birth().map(|birth| birth.arrival as i64),
            Number::Cause => context.passage.map(|passage| passage.cause as i64),
            Number::Replaces => {
                let mut places =
                    self.effects.replaces.iter().filter(|it| it.keeps_place && context.hook == Hook::Place);
                places.rfind(|it| self.here.index().get_waiting(it.older).is_some()).map(|it| it.older.0 as i64)
            }
            Number::Arrival => queued.map(|queued| queued.arrival as i64).or(enqueues.then_some(now)),
            Number::Depth => Some(self.here.index().waiting() as i64),
            Number::Consumer => context.consumer.map(|number| number.0 as i64),
            Number::Consumers => declared.is_queue().then(|| self.here.queue.consumers().into()),
            Number::Settlement => context.disposition.map(|how| how.settlement() as i64),
            Number::Untried => context.disposition.map(Disposition::is_untried).map(Into::into),
            Number::Removal => context.removal.map(|reason| reason as i64),
            Number::BindingsVersion => declared.as_exchange().map(|exchange| exchange.version as i64),
        }
    }

    /// Those of the hook's message, if that is or was in this destination.
    fn details(&self) -> Option<&Details> {
        let is_here = self.context.queued.is_some() && self.here.declared.name.attachment != Attachment::User;
        self.context.details.or_else(|| self.here.index().details(self.context.id).filter(|_| is_here))
    }

    fn birth(&self) -> Option<Birth> {
        let context = self.context;
        match (context.passage, context.queued) {
            (Some(Passage { provenance: Some(provenance), .. }), _) => Some(provenance.birth),
            (Some(_), _) if context.hook == Hook::Publish => None,
            (Some(_), _) => {
                Some(Birth { arrival: self.here.op.now(), queue: self.here.declared.serial, id: context.id })
            }
            (None, queued) => {
                let birth = self.here.birth_of(context.id, queued?, self.details());
                // A user's hook is about a message of another destination.
                match (context.subject, context.details.and_then(|details| details.provenance.as_ref())) {
                    (HookSubject::Receiver { queue, .. }, None) if queue != self.here.id => {
                        Some(Birth { queue: self.topology[queue].serial, ..birth })
                    }
                    _ => Some(birth),
                }
            }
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
        self.reply(|call, out| write_field(call.find(message)?, field, name, &call.host.secret, out))
    }

    pub fn write_fact(&self, which: Fact, out: &mut Vec<u8>) -> Option<()> {
        let (spec, actor) = (&self.interceptor.spec, self.context.actor);
        let text = |out: &mut Vec<u8>, text: &str| values::put_sized(out, Tag::Text, text.as_bytes());
        match (which, self.context.subject) {
            (Fact::Config, _) => values::put_table(out, spec.config.as_ref()?),
            (Fact::Arguments, _) => values::put_table(out, self.here.declared.arguments()),
            (Fact::Destination, _) => text(out, &self.here.declared.name.text),
            (Fact::Vhost, _) => text(out, self.topology.vhost()),
            (Fact::Interceptor, _) => text(out, &spec.name),
            (Fact::User, _) => text(out, &actor.filter(|actor| !actor.user.is_empty())?.user),
            (Fact::Connection, _) => values::put_table(out, &actor?.describe()),
            (Fact::Subject, HookSubject::Table(table)) => values::put_table(out, table),
            (Fact::Subject, HookSubject::Binding(bound)) => values::put_table(out, &bound.describe()),
            (Fact::Subject, HookSubject::Receiver { queue, tag }) => {
                values::put_table(out, &Table::new().with("queue", &*self.topology[queue].name.text).with("tag", tag));
            }
            (Fact::Bindings, _) => {
                let bindings = self.here.declared.as_exchange()?.bindings.iter().map(|bound| bound.describe().into());
                values::put(out, &Value::Array(bindings.collect()));
            }
            (Fact::Identity, _) => {
                let Birth { queue, id, .. } = self.birth()?;
                values::put_sized(out, Tag::Bytes, &[queue.0.to_be_bytes(), id.0.to_be_bytes()].concat());
            }
            (Fact::Timer, HookSubject::Timer(name)) => values::put_sized(out, Tag::Bytes, name),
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
