//! What an `attach` asks for, and the answer to it.

mod filter;
mod selector;

use crate::address::{Address, MANAGEMENT, QUEUES};
use crate::error::{Condition, Error};
use crate::limits::MAX_ID_BYTES;
use crate::message::Spelling;
use crate::wire::{Attach, Malformed, Raw, Writer, code};
pub use filter::Filters;

const JMS_KINDS: [&str; 4] = ["queue", "topic", "temporary-queue", "temporary-topic"];
const SUBSCRIPTION_KINDS: [&str; 2] = ["shared", "global"];
/// Asks for a dynamic source that is named as RabbitMQ's direct reply-to is.
pub const VOLATILE_QUEUE: &str = "rabbitmq:volatile-queue";
const TRANSACTIONS: [&str; 2] = ["amqp:local-transactions", "amqp:multi-txns-per-ssn"];
const OUTCOMES: [&str; 4] = ["amqp:accepted:list", "amqp:rejected:list", "amqp:released:list", "amqp:modified:list"];
const SETTLED: u8 = 1;
const UNSETTLED: u8 = 0;

/// The broker's end of a link.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Node {
    Coordinator,
    Management,
    /// Each message names its own.
    #[default]
    Relay,
    /// One that the broker is to make and name.
    Dynamic,
    /// The durable subscription that has the link's name.
    Resumed,
    At(Address),
}

/// A queue that was made for a link.
#[derive(Clone)]
pub struct Owned {
    pub queue: String,
    /// It goes only when a client closes the link for good. Any other goes with the link.
    pub is_durable: bool,
}

/// A link that is being attached. Its job turns the `node` into an address, which for a receiver is a queue.
#[derive(Default)]
pub struct Attachment {
    pub name: String,
    pub handle: u32,
    /// The client's role.
    pub is_receiver: bool,
    sender_mode: u8,
    receiver_mode: u8,
    pub delivery_count: u32,
    pub max_message_bytes: u64,
    /// The client's own end, which is repeated to it.
    far_end: Vec<u8>,

    pub node: Node,
    /// As the answer names it.
    pub address: Option<String>,
    is_dynamic: bool,
    /// Those that the client named and that mean something here.
    capabilities: Vec<&'static str>,
    pub is_durable: bool,
    /// The client asks to leave the messages where they are.
    pub copies: bool,
    pub filters: Filters,
    pub is_exclusive: bool,
    pub owned: Option<Owned>,
}

impl Attachment {
    /// Enough to refuse the link. [`Self::read`] adds the rest.
    pub fn new(attach: &Attach) -> Result<Self, Error> {
        if attach.name.len() > MAX_ID_BYTES {
            return Err(Condition::InvalidField.with(format!("a link's name is longer than {MAX_ID_BYTES} bytes")));
        }
        Ok(Self {
            name: attach.name.into(),
            handle: attach.handle,
            is_receiver: attach.is_receiver,
            sender_mode: attach.sender_mode,
            receiver_mode: attach.receiver_mode,
            delivery_count: attach.delivery_count,
            max_message_bytes: attach.max_message_bytes,
            far_end: Writer::collect(|writer| {
                _ = writer.raw(if attach.is_receiver { attach.target } else { attach.source })
            }),
            ..Self::default()
        })
    }

    pub fn read(&mut self, attach: &Attach) -> Result<(), Error> {
        let terminus = if self.is_receiver { attach.source } else { attach.target };
        let (fields, capabilities): ([Raw; 11], _) = match (terminus.composite(), self.is_receiver) {
            (Some((code::SOURCE, list)), true) => (list.fields()?, 10),
            (Some((code::TARGET, list)), false) => (list.fields()?, 6),
            (Some((code::COORDINATOR, _)), false) => {
                self.node = Node::Coordinator;
                return Ok(());
            }
            (None, true) if terminus.is_null() => {
                self.note_capabilities(attach.desired_capabilities);
                (self.node, self.is_durable) = (Node::Resumed, true);
                return Ok(());
            }
            _ => return Err(Malformed::Expected(if self.is_receiver { "a source" } else { "a target" }).into()),
        };
        self.note_capabilities(fields[capabilities]);
        let [address, durability, expiry, _, dynamic, _, distribution, filters, ..] = fields;
        let address = address.text()?.filter(|address| !address.is_empty());
        self.is_dynamic = dynamic.flag()?;
        self.node = match address {
            _ if self.is_dynamic => Node::Dynamic,
            Some(MANAGEMENT) => Node::Management,
            Some(address) => Node::At(Address::parse(address, self.is_topic())?),
            None if self.is_receiver => {
                return Err(Condition::InvalidField.with("a source needs an address, or to be dynamic"));
            }
            None => Node::Relay,
        };
        self.address = address.map(String::from);
        if self.is_receiver {
            let is_subscription = matches!(self.node, Node::At(Address::Topic(_) | Address::Exchange { .. }));
            self.filters = Filters::read(filters, attach.properties, is_subscription)?;
            self.is_durable =
                is_subscription && durability.number::<u32>()? > Some(0) && expiry.text()? == Some("never");
            self.copies = distribution.text()? == Some("copy") && !is_subscription && !self.filters.reads_stream();
        }
        Ok(())
    }

    fn note_capabilities(&mut self, named: Raw) {
        self.capabilities = JMS_KINDS
            .into_iter()
            .chain(SUBSCRIPTION_KINDS)
            .chain([VOLATILE_QUEUE])
            .filter(|name| named.has_symbol(name))
            .collect();
    }

    pub fn has(&self, capability: &str) -> bool {
        self.capabilities.contains(&capability)
    }

    pub fn is_topic(&self) -> bool {
        self.has("topic") || self.has("temporary-topic")
    }

    /// Whether its client speaks of queues as RabbitMQ's clients do.
    pub fn has_rabbitmq_source(&self) -> bool {
        self.spelling() == Spelling::Path && self.address.as_ref().is_some_and(|address| address.starts_with(QUEUES))
    }

    pub fn spelling(&self) -> Spelling {
        match self.address.as_ref().is_none_or(|address| address.starts_with('/')) {
            _ if JMS_KINDS.iter().any(|kind| self.has(kind)) => Spelling::Jms,
            true => Spelling::Path,
            false => Spelling::Plain,
        }
    }

    /// Whether its deliveries are settled as they are sent.
    pub fn is_presettled(&self) -> bool {
        self.sender_mode == SETTLED || (self.sender_mode != UNSETTLED && (self.copies || self.node == Node::Management))
    }

    /// The fields of the broker's `attach`. A refusal lacks the broker's end.
    pub fn answer(&self, attach: &mut Writer, is_accepted: bool, max_message_bytes: usize) {
        attach.string(&self.name).uint(self.handle).bool(!self.is_receiver).ubyte(self.sender_mode);
        attach.ubyte(if self.is_receiver { self.receiver_mode } else { 0 });
        match (self.is_receiver, is_accepted) {
            (true, true) => self.put_source(attach).encoded(&self.far_end),
            (true, false) => attach.null().encoded(&self.far_end),
            (false, true) => self.put_target(attach.encoded(&self.far_end)),
            (false, false) => attach.encoded(&self.far_end).null(),
        };
        attach.nulls(2).optional(self.is_receiver.then_some(0), Writer::uint);
        attach.optional((!self.is_receiver).then_some(max_message_bytes as u64), Writer::ulong);
        if self.node == Node::Management {
            attach.nulls(2).map(|properties| _ = properties.symbol("paired").bool(true));
        }
    }

    fn put_source<'w, 'a>(&self, attach: &'w mut Writer<'a>) -> &'w mut Writer<'a> {
        attach.described(code::SOURCE).list(|source| {
            self.put_node(source);
            source.optional((self.copies || self.is_durable).then_some("copy"), Writer::symbol);
            self.filters.write(source);
            source.unit(code::RELEASED).symbols(&OUTCOMES).symbols(&self.capabilities);
        })
    }

    fn put_target<'w, 'a>(&self, attach: &'w mut Writer<'a>) -> &'w mut Writer<'a> {
        if self.node == Node::Coordinator {
            return attach.described(code::COORDINATOR).list(|coordinator| _ = coordinator.symbols(&TRANSACTIONS));
        }
        attach.described(code::TARGET).list(|target| {
            self.put_node(target);
            target.symbols(&self.capabilities);
        })
    }

    /// The fields that a source and a target have in common.
    fn put_node(&self, terminus: &mut Writer) {
        let (durability, expiry) = if self.is_durable { (2, "never") } else { (0, "link-detach") };
        terminus
            .optional(self.address.as_deref(), Writer::string)
            .uint(durability)
            .symbol(expiry)
            .null()
            .bool(self.is_dynamic);
        terminus.optional(self.is_dynamic.then_some(()), |terminus, ()| {
            terminus.map(|properties| _ = properties.symbol("lifetime-policy").unit(code::DELETE_ON_CLOSE))
        });
    }
}
