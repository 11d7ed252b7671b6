//! What a chain comes to.

use super::changes::{HookChange, StagedChange};
use crate::api::{MessageId, Millis};
use crate::model::{Birth, DestinationId, Digest, Holds, HookRefusal, Pin, ScopeId, ScopedKey};
use crate::queue::Deferral;
use crate::topology::ResolvedBinding;
use sluice_abi::Until;
use sluice_message::Message;
use smallvec::SmallVec;
use std::sync::Arc;

pub enum ChainVerdict {
    Pass,
    Drop,
    DeadLetter(Box<HookRefusal>),
    Defer(Box<Deferral>),
    Reroute,
    /// See [`RareEffects::holds`].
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
    pub replaces: SmallVec<[Replacement; 1]>,
    /// Most chains need none of these, and so need not set them up.
    pub rare: Option<Box<RareEffects>>,
    /// The stage whose verdict ended the chain.
    pub stopper: Option<(DestinationId, ScopeId)>,
}

#[derive(Clone, Copy)]
pub struct Replacement {
    pub older: MessageId,
    pub keeps_place: bool,
    pub by: ScopeId,
}

#[derive(Default)]
pub struct RareEffects {
    pub holds: Holds,
    pub ranks: SmallVec<[(ScopeId, i64); 2]>,
    pub lanes: SmallVec<[ScopedKey; 1]>,
    pub ageing_ms: Option<u64>,
    /// The bindings that a plugin chose.
    pub routes: Option<Vec<Arc<ResolvedBinding>>>,
    /// At settle: the requeue is to be a dead-lettering.
    pub dead_letters: Option<Box<HookRefusal>>,
    /// What the hooks have changed, where a later one may yet stop the message.
    pub changes: Vec<StagedChange>,
    /// The waiting messages that hooks have removed for the newcomer's sake.
    pub superseded: Vec<Superseded>,
}

pub struct Superseded {
    pub id: MessageId,
    pub by: ScopeId,
    pub birth: Birth,
    pub stored: bool,
    /// If the hook had read it, its content lives on in the newcomer. These are then its keys, which still mark a
    /// duplicate, and its holds.
    pub merged: Option<(Vec<ScopedKey>, Holds)>,
    /// If it is merged, its holds that last until a release.
    pub pins: Vec<Pin>,
}

/// How far a chain's lists had come.
#[derive(Clone, Copy)]
pub struct EffectsMark {
    claims: usize,
    changes: usize,
    superseded: usize,
}

impl ChainEffects {
    pub fn rare_mut(&mut self) -> &mut RareEffects {
        self.rare.get_or_insert_default()
    }

    #[inline]
    pub fn superseded(&self) -> &[Superseded] {
        self.rare.as_ref().map_or(&[], |rare| &rare.superseded)
    }

    #[inline]
    pub fn changes(&self) -> &[StagedChange] {
        self.rare.as_ref().map_or(&[], |rare| &rare.changes)
    }

    pub fn push_change(&mut self, destination: DestinationId, scope: ScopeId, regardless: bool, change: HookChange) {
        self.rare_mut().changes.push(StagedChange { destination, scope, regardless, change });
    }

    /// Those that hooks asked for, and those that the messages merged into this one had until a time.
    pub fn holds(&self) -> Holds {
        let Some(rare) = &self.rare else { return Holds::new() };
        let mut holds = rare.holds.clone();
        let inherited = rare.superseded.iter().filter_map(|it| it.merged.as_ref()).flat_map(|merged| &merged.1);
        inherited.for_each(|hold| crate::model::add_hold(&mut holds, *hold));
        holds
    }

    #[inline]
    pub fn mark(&self) -> EffectsMark {
        EffectsMark { claims: self.claims.len(), changes: self.changes().len(), superseded: self.superseded().len() }
    }

    pub fn truncate(&mut self, mark: EffectsMark) {
        self.claims.truncate(mark.claims);
        if let Some(rare) = &mut self.rare {
            rare.changes.truncate(mark.changes);
            rare.superseded.truncate(mark.superseded);
        }
    }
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
