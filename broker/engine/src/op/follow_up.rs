//! Work that one step leaves for later: within its operation, or after it.

use crate::api::MessageId;
use crate::model::{
    ConsumerNumber, DeathCause, DestinationId, Details, Disposition, HookRefusal, Identity, Lineage, Passage,
    QueuedMessage, ScopeId, ScopedKey, Unacked,
};
use sluice_abi::{Hook, Removal};
use sluice_message::{Message, Table};
use std::sync::Arc;

/// What an operation causes, in the same commit. It runs once the hook or the step that caused it is done, so no
/// chain is entered twice.
pub enum FollowUp {
    /// To this queue, or to the exchange that the message names.
    Emit {
        queue: Option<String>,
        message: Message,
        lineage: Lineage,
        /// Set if its hook dropped a message, whose place this may take: whether that one was or would have been stored.
        stands_for: Option<bool>,
    },
    DeadLetter {
        from: DestinationId,
        id: MessageId,
        message: Message,
        death: Death,
        passage: Passage,
        lineage: Lineage,
    },
    Removed(Departure),
    Reoffer(DestinationId, Reoffer),
}

/// Which messages are to be offered again.
#[derive(Clone, Copy)]
pub enum Reoffer {
    /// All that consumers have passed over.
    PassedOver,
    /// Those too that this interceptor has made wait.
    Scope(ScopeId),
    /// Those too that any has.
    All,
    Key(ScopedKey),
}

/// Why a message goes to its queue's dead-letter exchange.
pub struct Death {
    pub cause: DeathCause,
    /// Nobody asked to have it discarded: unless a queue takes it, it is parked with this.
    pub parks_as: Option<Box<HookRefusal>>,
}

/// What the remove hooks are told.
pub struct Departure {
    pub destination: DestinationId,
    pub id: MessageId,
    pub queued: QueuedMessage,
    pub details: Option<Arc<Details>>,
    pub message: Message,
    pub reason: Removal,
    pub lineage: Lineage,
}

/// An operation of its own that no client waits for. It may have to wait for a content or for a plugin.
pub enum DeferredTask {
    Settle(Unacked, Disposition, Arc<Identity>),
    Notify(Box<HookEvent>),
    /// Remove hooks for which their operation had no fuel left.
    Removed(Box<Departure>),
    /// An auto-delete queue or exchange lost its last consumer or binding.
    DeleteIfUnused(DestinationId),
    Reoffer(DestinationId),
}

/// Something that hooks are told of, and cannot refuse.
pub struct HookEvent {
    pub hook: Hook,
    pub actor: Option<Arc<Identity>>,
    pub destinations: Vec<DestinationId>,
    pub subject: Table,
    pub consumer: Option<ConsumerNumber>,
}
