//! What a chain comes to.

use crate::api::{MessageId, Millis};
use crate::model::{Digest, HookRefusal, ScopeId};
use crate::topology::ResolvedBinding;
use sluice_abi::Until;
use sluice_message::Message;
use smallvec::SmallVec;
use std::sync::Arc;

pub enum ChainVerdict {
    Pass,
    Drop,
    DeadLetter(Box<HookRefusal>),
    PassOver,
    Reroute,
    /// See [`ChainEffects::hold`].
    Hold,
    /// The caller takes back all that the chain did, and likewise for `Park`.
    Refuse(Box<HookRefusal>),
    Park(Box<HookRefusal>),
}

/// What a chain has asked for so far. The caller applies it, if the verdict lets the message through.
#[derive(Default)]
pub struct ChainEffects {
    pub edited: Option<Message>,
    pub claims: SmallVec<[Claim; 2]>,
    pub priority: Option<u8>,
    /// No plugin has set the priority property since.
    pub shows_priority: bool,
    pub rank: Option<i64>,
    /// Until when, and by whom.
    pub hold: Option<(Millis, ScopeId)>,
    /// The messages that it replaces, and whether it takes their place.
    pub replaces: SmallVec<[(MessageId, bool); 1]>,
    /// The bindings that a plugin chose.
    pub routes: Option<Vec<Arc<ResolvedBinding>>>,
    /// At settle: the requeue is to be a dead-lettering.
    pub dead_letters: Option<Box<HookRefusal>>,
}

/// A key that a hook asks for. It takes effect only once its message is admitted.
#[derive(Clone, Copy)]
pub struct Claim {
    pub scope: ScopeId,
    pub digest: Digest,
    pub until: Until,
    pub span_ms: Millis,
    /// 0 for no cap.
    pub max_keys: u64,
    /// The message that has the key, if any. The claim then takes nothing, unless it `steals`.
    pub holder: MessageId,
    /// There is no trace of the key, not even an ended window, and none can come before the claim is granted.
    pub is_vacant: bool,
    /// The claimant replaces the holder.
    pub steals: bool,
}

impl Claim {
    #[inline]
    pub fn is_contested(&self) -> bool {
        self.holder != MessageId::NONE
    }
}
