//! Records as values, read from the log's bytes. Whether one fits the state is for recovery to say.

use super::codec::{ID_LIMIT, Read, Reader, bad};
use super::history::{self, HistoryPiece};
use super::kinds::{FORMAT, Kind, details, flags};
use crate::api::{ContentId, ExchangeSpec, MessageId, Millis, NamedBy, Policy, QueueSpec};
use crate::collections::{Item, Line, ShortBytes};
use crate::model::{Ageing, Birth, Block, Columns, Details, Hold, Pin, Provenance, ScopedKey};
use crate::model::{Digest, MapId, QueuedMessage, Routing, ScopeId, Serial, Ticket};
use sluice_abi::Until;
use sluice_message::Table;
use smallvec::SmallVec;

pub enum Record {
    Vhost {
        secret: [u8; 16],
    },
    Clock {
        now: Millis,
        next_content: ContentId,
    },
    ClockOffset(i64),
    Queue(Serial, QueueSpec),
    Exchange(Serial, ExchangeSpec, Routing),
    User(Serial, String),
    Deleted(Serial),
    Binding {
        source: Serial,
        target: Serial,
        routing_key: String,
        arguments: Table,
        exists: bool,
    },
    Policy(Policy),
    PolicyDeleted(String),
    Within(Serial, Change),
    History(HistoryPiece),
    /// For [`read_branch`](super::read_branch), which needs to know the destinations.
    Branch(Vec<u8>),
    BranchEnded(Ticket),
    /// Likewise for [`read_waiter`](super::read_waiter).
    Waiter(Vec<u8>),
}

/// A record about something that a destination has.
pub enum Change {
    IdBounds {
        next: MessageId,
        suspect_below: MessageId,
        exposed: bool,
    },
    Scope {
        scope: ScopeId,
        name: String,
        observe: bool,
        fingerprint: u64,
    },
    ScopeCleared {
        scope: ScopeId,
        timers: bool,
    },
    ScopeDropped(ScopeId),
    StateAdopted(ScopeId, ScopeId),
    Message(MessageId, QueuedMessage, SmallVec<[BoundKey; 2]>),
    Block(Box<Block>),
    Details {
        id: MessageId,
        untried: u16,
        details: Details,
    },
    Removed(MessageId),
    /// With the stamp and the holder, unless it is freed.
    Window(ScopeId, Digest, Option<(u64, MessageId)>),
    Item(MapId, ShortBytes, Option<Item>),
}

#[derive(Clone, Copy)]
pub struct BoundKey {
    pub scope: ScopeId,
    pub until: Until,
    pub digest: Digest,
}

impl Record {
    /// Whether a log could begin with these bytes.
    pub fn begins_checkpoint(bytes: &[u8]) -> bool {
        bytes.first().is_none_or(|kind| *kind == Kind::Vhost as u8)
    }

    /// Takes the first record off `bytes`.
    #[inline]
    pub fn read(bytes: &mut &[u8]) -> Read<Self> {
        let mut reader = Reader(bytes);
        let [code] = reader.fixed()?;
        let record = record(Kind::from_code(code).ok_or_else(|| bad(format!("unknown kind {code}")))?, &mut reader)?;
        *bytes = reader.0;
        Ok(record)
    }
}

#[inline]
fn record(kind: Kind, reader: &mut Reader<'_>) -> Read<Record> {
    let serial = |reader: &mut Reader<'_>| reader.id().map(Serial);
    Ok(match kind {
        Kind::Vhost => match reader.number()? {
            FORMAT => Record::Vhost { secret: reader.fixed()? },
            format => return Err(bad(format!("it has format {format}, and this Sluice reads format {FORMAT}"))),
        },
        Kind::Clock => Record::Clock { now: reader.id()?, next_content: ContentId(reader.id()?) },
        Kind::ClockOffset => match reader.signed()? {
            offset if offset.unsigned_abs() < 1 << 55 => Record::ClockOffset(offset),
            _ => return Err(bad("a time is too large")),
        },
        Kind::Queue => {
            let (serial, name, auto_delete) = (serial(reader)?, reader.text()?, reader.flag()?);
            let named_by = if reader.flag()? { NamedBy::Broker } else { NamedBy::Client };
            let arguments = reader.table()?;
            Record::Queue(serial, QueueSpec { name, durable: true, exclusive: false, auto_delete, arguments, named_by })
        }
        Kind::Exchange => {
            let (serial, name, kind) = (serial(reader)?, reader.text()?, reader.text()?);
            let routing = Routing::from_name(&reader.text()?).ok_or_else(|| bad("unknown routing"))?;
            let (auto_delete, internal, arguments) = (reader.flag()?, reader.flag()?, reader.table()?);
            Record::Exchange(
                serial,
                ExchangeSpec { name, kind, durable: true, auto_delete, internal, arguments },
                routing,
            )
        }
        Kind::User => Record::User(serial(reader)?, reader.text()?),
        Kind::NodeDeleted => Record::Deleted(serial(reader)?),
        Kind::Bound | Kind::Unbound => Record::Binding {
            source: serial(reader)?,
            target: serial(reader)?,
            routing_key: reader.text()?,
            arguments: reader.table()?,
            exists: matches!(kind, Kind::Bound),
        },
        Kind::Policy => {
            let (name, pattern, apply_to) = (reader.text()?, reader.text()?, reader.text()?);
            Record::Policy(Policy { name, pattern, apply_to, priority: reader.signed()?, definition: reader.table()? })
        }
        Kind::PolicyDeleted => Record::PolicyDeleted(reader.text()?),
        Kind::History => Record::History(history::read(reader)?),
        Kind::Branch => Record::Branch(reader.bytes()?.into()),
        Kind::BranchEnded => Record::BranchEnded(Ticket(reader.id()?)),
        Kind::Waiter => Record::Waiter(reader.bytes()?.into()),
        _ => Record::Within(serial(reader)?, change(kind, reader)?),
    })
}

#[inline]
fn change(kind: Kind, reader: &mut Reader<'_>) -> Read<Change> {
    Ok(match kind {
        Kind::Marks => Change::IdBounds {
            next: reader.message_id()?,
            suspect_below: MessageId(reader.number()?),
            exposed: reader.flag()?,
        },
        Kind::Scope => Change::Scope {
            scope: reader.scope()?,
            name: reader.text()?,
            observe: reader.flag()?,
            fingerprint: reader.number()?,
        },
        Kind::ScopeCleared => Change::ScopeCleared { scope: reader.scope()?, timers: reader.flag()? },
        Kind::ScopeDropped => Change::ScopeDropped(reader.scope()?),
        Kind::StateAdopted => Change::StateAdopted(reader.scope()?, reader.scope()?),
        Kind::Entry => message(reader)?,
        Kind::Block => Change::Block(block(reader)?.into()),
        Kind::EntryDetails => message_details(reader)?,
        Kind::Removed => Change::Removed(reader.message_id()?),
        Kind::Window => {
            Change::Window(reader.scope()?, reader.digest()?, Some((reader.number()?, reader.message_id()?)))
        }
        Kind::WindowFreed => Change::Window(reader.scope()?, reader.digest()?, None),
        _ => {
            let (map, key) = (reader.map()?, ShortBytes::new(reader.bytes()?));
            let mut item = || Ok(Item::new(reader.bytes()?, reader.time()?));
            Change::Item(map, key, matches!(kind, Kind::Item).then(&mut item).transpose()?)
        }
    })
}

fn block(reader: &mut Reader<'_>) -> Read<Block> {
    let (count, mut lines) = (reader.number()?, [Line::default(); 5]);
    for line in &mut lines {
        *line = Line { base: reader.number()?, step: reader.number()?, width: reader.number()? };
    }
    let block = Columns::from_parts(lines, count, reader.bytes()?).and_then(|it| Block::from_columns(it, ID_LIMIT));
    block.ok_or_else(|| bad("a block of entries is malformed"))
}

#[inline]
fn message(reader: &mut Reader<'_>) -> Read<Change> {
    let id = reader.message_id()?;
    let mut queued = QueuedMessage::new(id, ContentId(reader.id()?), reader.id()?, reader.number()?);
    let set: u8 = reader.number()?;
    let has = |flag| set & flag != 0;
    queued.stored = true;
    queued.redelivered = has(flags::REDELIVERED);
    queued.superseded = has(flags::SUPERSEDED);
    queued.shows_priority = has(flags::SHOWS_PRIORITY);
    if has(flags::PRIORITY) {
        queued.priority = reader.number()?;
    }
    if has(flags::RANKED) {
        (queued.rank, queued.order) = (reader.signed()?, MessageId(reader.number()?));
    }
    if has(flags::EXPIRES) {
        queued.expires = reader.number()?;
    }
    if has(flags::RETURNED) {
        queued.returns = reader.number()?;
    }
    if has(flags::HELD) {
        queued = queued.held(reader.time()?, reader.scope()?);
    }
    let mut keys = SmallVec::new();
    while let Some(scope) = reader.number::<u16>()?.checked_sub(1) {
        let until = if reader.flag()? { Until::Delivered } else { Until::Removed };
        keys.push(BoundKey { scope: ScopeId(scope), until, digest: reader.digest()? });
    }
    Ok(Change::Message(id, queued, keys))
}

fn message_details(reader: &mut Reader<'_>) -> Read<Change> {
    let (id, mut untried, mut own) = (reader.message_id()?, 0, Details::default());
    let place = |reader: &mut Reader<'_>| Ok((Serial(reader.id()?), reader.message_id()?));
    loop {
        match reader.number()? {
            0 => return Ok(Change::Details { id, untried, details: own }),
            details::UNTRIED => untried = reader.number()?,
            details::HOLD => own.other_holds.push(Hold { until: reader.time()?, by: reader.scope()? }),
            details::PIN => own.pins.push(Pin(reader.scope()?, reader.message_id()?)),
            details::LANE => own.lanes.push(ScopedKey(reader.scope()?, reader.digest()?)),
            details::AGEING => own.ageing = Some(Ageing::new(reader.id()?, reader.number()?)),
            details::SECOND_RANK => own.second_rank = Some((reader.scope()?, reader.signed()?)),
            details::PROVENANCE => {
                let (arrival, (queue, id)) = (reader.id()?, place(reader)?);
                let visits = (0..reader.number::<u8>()?).map(|_| place(reader)).collect::<Read<_>>()?;
                own.provenance = Some(Provenance { birth: Birth { arrival, queue, id }, visits, made_in: None }.into());
            }
            details::MADE_IN => {
                let provenance =
                    own.provenance.as_mut().ok_or_else(|| bad("a rewrite with no provenance".to_owned()))?;
                std::sync::Arc::make_mut(provenance).made_in = Some((Serial(reader.id()?), reader.scope()?));
            }
            tag => return Err(bad(format!("unknown detail {tag}"))),
        }
    }
}
