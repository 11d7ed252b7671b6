//! A node is anything that a chain attaches to or that holds messages: a queue, an exchange, a user, or the vhost.

mod audience;
mod entry;
mod messages;
mod settings;
mod shelf;

pub use audience::Audience;
pub use entry::{Entry, NEVER, NO_SCOPE, Place, State};
pub use messages::Messages;
pub use settings::{Overflow, POLICY_KEYS, QueueKind, Settings, check_policy, known_queue_arguments, parse_interval};
pub use shelf::{Item, Shelf, ShelfId};

use crate::exchange::{Bound, Exchange};
use crate::plugin::{Scope, Stage};
use crate::structures::Id;
use crate::{BatchNumber, ClientId, Destination, Flow, Millis, QueueSpec};
use sluice_abi::{Attachment, Hook};
use sluice_message::Table;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

pub type NodeId = Id<Node>;

pub struct Node {
    /// Names it in the log.
    pub serial: u64,
    pub name: Arc<str>,
    pub kind: Kind,
    /// It and its state are in the log. An exclusive queue never is.
    pub stored: bool,
    /// It has been deleted, and its messages are on their way out.
    pub closing: bool,
    /// An exchange or a user has only held ones.
    pub messages: Messages,
    pub marks: Marks,
    /// For each batch that is not yet on disk, the first message that must wait for it.
    pub unsynced: VecDeque<(u64, BatchNumber)>,
    pub flow: Flow,
    pub notes: Shelf,
    pub groups: Shelf,
    /// The bindings that lead here.
    pub incoming: BTreeSet<Arc<Bound>>,
    pub policy: Option<String>,
    pub chain: Vec<Stage>,
    /// The hooks that some stage has, a bit for each.
    pub hooks: u32,
    /// The log names a scope by its index, which therefore never changes.
    pub scopes: Vec<Option<Scope>>,
    /// While it is set, only the hooks that ready the node run. It is the next message that they look at.
    pub preparing: Option<u64>,
    /// The last routing that came by.
    pub visited: u64,
    pub calls: Calls,
}

pub enum Kind {
    Queue(Box<Queue>),
    Exchange(Box<Exchange>),
    User,
    Vhost,
}

impl Kind {
    /// Its settings take its policy into account once the node is listed.
    pub fn queue(spec: QueueSpec, owner: Option<ClientId>) -> Self {
        let settings = Settings::effective(&spec.arguments, None);
        Self::Queue(Box::new(Queue { spec, owner, settings, audience: Audience::default(), last_used: 0 }))
    }
}

pub struct Queue {
    pub spec: QueueSpec,
    pub owner: Option<ClientId>,
    pub settings: Settings,
    pub audience: Audience,
    pub last_used: Millis,
}

#[derive(Clone, Copy, Debug)]
pub struct Marks {
    pub next_id: u64,
    /// The log already says that ids below this may be taken. Plugins and operators can keep the ids of messages
    /// that are not stored, so those must not be given out again after a crash.
    pub reserved: u64,
    /// The log says that this run may have delivered from here.
    pub exposed: bool,
    /// Messages below this id may have been delivered before a crash.
    pub suspect_below: u64,
}

/// Which of the agenda's lists the node is on.
pub struct Calls {
    pub touched: bool,
    pub busy: bool,
    pub waiting: bool,
    pub alarm_at: Millis,
    /// No timer, hold or sweep is due before this.
    pub quiet_until: Millis,
}

impl Node {
    pub fn new(serial: u64, name: &str, kind: Kind, stored: bool) -> Self {
        Self {
            serial,
            name: name.into(),
            kind,
            stored,
            closing: false,
            messages: Messages::default(),
            marks: Marks { next_id: 1, reserved: 0, exposed: false, suspect_below: 0 },
            unsynced: VecDeque::new(),
            flow: Flow::default(),
            notes: Shelf::default(),
            groups: Shelf::default(),
            incoming: BTreeSet::new(),
            policy: None,
            chain: Vec::new(),
            hooks: 0,
            scopes: Vec::new(),
            preparing: None,
            visited: 0,
            calls: Calls { touched: false, busy: false, waiting: false, alarm_at: NEVER, quiet_until: 0 },
        }
    }

    /// Every vhost has it from the start, so no record declares it.
    pub fn is_built_in(&self) -> bool {
        self.serial < FIRST_SERIAL
    }

    #[inline]
    pub fn runs(&self, hook: Hook) -> bool {
        self.hooks & 1 << hook as u32 != 0
    }

    #[inline]
    pub fn as_queue(&self) -> Option<&Queue> {
        if let Kind::Queue(queue) = &self.kind { Some(queue) } else { None }
    }

    #[inline]
    pub fn as_exchange(&self) -> Option<&Exchange> {
        if let Kind::Exchange(exchange) = &self.kind { Some(exchange) } else { None }
    }

    #[inline]
    #[track_caller]
    pub fn queue(&self) -> &Queue {
        self.as_queue().expect("the node is a queue")
    }

    #[inline]
    #[track_caller]
    pub fn queue_mut(&mut self) -> &mut Queue {
        if let Kind::Queue(queue) = &mut self.kind { queue } else { unreachable!("the node is a queue") }
    }

    #[inline]
    #[track_caller]
    pub fn exchange(&self) -> &Exchange {
        self.as_exchange().expect("the node is an exchange")
    }

    #[inline]
    #[track_caller]
    pub fn exchange_mut(&mut self) -> &mut Exchange {
        if let Kind::Exchange(exchange) = &mut self.kind { exchange } else { unreachable!("the node is an exchange") }
    }

    #[inline]
    pub fn is_stream(&self) -> bool {
        self.as_queue().is_some_and(|queue| queue.settings.kind == QueueKind::Stream)
    }

    pub fn attachment(&self) -> Attachment {
        match self.kind {
            Kind::Queue(_) => Attachment::Queue,
            Kind::Exchange(_) => Attachment::Exchange,
            Kind::User | Kind::Vhost => Attachment::User,
        }
    }

    pub fn destination(&self) -> Destination {
        destination(self.attachment(), &self.name)
    }

    /// The name that patterns and rights match: the default exchange has none of its own.
    pub fn public_name(&self) -> &str {
        if self.name.is_empty() { DEFAULT_EXCHANGE } else { &self.name }
    }

    pub fn arguments(&self) -> &Table {
        const NONE: &Table = &Table::new();
        match &self.kind {
            Kind::Queue(queue) => &queue.spec.arguments,
            Kind::Exchange(exchange) => &exchange.spec.arguments,
            Kind::User | Kind::Vhost => NONE,
        }
    }

    #[inline]
    #[track_caller]
    pub fn scope(&self, index: u16) -> &Scope {
        self.scopes[usize::from(index)].as_ref().expect("the scope is live")
    }

    #[inline]
    #[track_caller]
    pub fn scope_mut(&mut self, index: u16) -> &mut Scope {
        self.scopes[usize::from(index)].as_mut().expect("the scope is live")
    }

    #[inline]
    pub fn live_scopes(&self) -> impl Iterator<Item = (u16, &Scope)> {
        self.scopes.iter().zip(0..).filter_map(|(scope, index)| Some((index, scope.as_ref()?)))
    }

    pub fn has_scope(&self, index: u16) -> bool {
        self.scopes.get(usize::from(index)).is_some_and(Option::is_some)
    }

    pub fn shelves(&self) -> impl Iterator<Item = ShelfId> {
        let scopes = self.live_scopes().flat_map(|(index, _)| [ShelfId::State(index), ShelfId::Timers(index)]);
        [ShelfId::Notes, ShelfId::Groups].into_iter().chain(scopes)
    }

    pub fn shelf(&self, id: ShelfId) -> &Shelf {
        match id {
            ShelfId::Notes => &self.notes,
            ShelfId::Groups => &self.groups,
            ShelfId::State(scope) => &self.scope(scope).state,
            ShelfId::Timers(scope) => &self.scope(scope).timers,
        }
    }

    pub fn shelf_mut(&mut self, id: ShelfId) -> &mut Shelf {
        match id {
            ShelfId::Notes => &mut self.notes,
            ShelfId::Groups => &mut self.groups,
            ShelfId::State(scope) => &mut self.scope_mut(scope).state,
            ShelfId::Timers(scope) => &mut self.scope_mut(scope).timers,
        }
    }

    /// Where a queue that takes its name must start.
    pub fn first_unused_id(&self) -> u64 {
        if self.as_queue().is_some() { self.marks.next_id } else { 1 }
    }

    pub fn was_delivered(&self, id: u64, entry: &Entry) -> bool {
        entry.redelivered || id < self.marks.suspect_below
    }
}

/// Lower serial numbers are kept for what is built in.
pub const FIRST_SERIAL: u64 = 32;

pub const DEFAULT_EXCHANGE: &str = "amq.default";

pub fn destination(attachment: Attachment, name: &str) -> Destination {
    match attachment {
        Attachment::Queue => Destination::Queue(name.into()),
        Attachment::Exchange => Destination::Exchange(name.into()),
        Attachment::User => Destination::User(name.into()),
    }
}
