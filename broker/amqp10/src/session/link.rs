//! A link's state.

use crate::error::{Condition, Error};
use crate::limits::LINK_CREDIT;
use crate::message::Spelling;
use crate::shared::Counted;
use crate::terminus::{Node, Owned};
use hashbrown::HashMap;
use std::collections::VecDeque;

pub struct Link {
    pub name: String,
    pub role: Role,
    pub owned: Option<Owned>,
    /// Its deliveries are copies, which the engine does not expect back.
    pub browses: bool,
    /// The broker has sent its `detach`.
    pub is_detached: bool,
    /// The client has sent its own, and the engine has yet to answer all that came before it.
    pub is_leaving: bool,
}

pub enum Role {
    Inbound(Inbound),
    Outbound(Outbound),
    Refused,
}

/// A link on which the client sends.
pub struct Inbound {
    pub node: Node,
    pub count: u32,
    /// The count when it last got credit.
    pub granted_at: u32,
    /// A message of which more is to come.
    pub partial: Option<(Arrival, Counted)>,
}

/// What a sender says about one delivery.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub handle: u32,
    pub id: u32,
    pub is_settled: bool,
    pub format: u32,
    /// An id that cannot be one of the broker's is `Some(None)`.
    pub transaction: Option<Option<u32>>,
}

/// A link on which the client receives.
pub struct Outbound {
    pub source: Source,
    pub spelling: Spelling,
    pub is_presettled: bool,
    /// "Undeliverable here" rejects a message, as in RabbitMQ.
    pub rejects_undeliverable: bool,
    /// 0 for any size.
    pub max_message_bytes: u64,
    /// The deliveries that have begun to leave, and the count at which its credit ends.
    pub count: u32,
    pub limit: u32,
    pub drain: bool,
}

pub enum Source {
    Consumer,
    /// Its deliveries need no settling.
    Browser,
    /// A browser that has seen all.
    Exhausted,
    /// With the answers that wait for credit.
    Management(VecDeque<Counted>),
}

/// The link that a client's frame names.
#[inline]
pub fn find(links: &mut HashMap<u32, Link>, handle: u32) -> Result<&mut Link, Error> {
    let link = links.get_mut(&handle).filter(|link| !link.is_leaving);
    link.ok_or_else(|| Condition::UnattachedHandle.with(format!("no link has the handle {handle}")))
}

/// The link, if the client still receives on it.
#[inline]
pub fn outbound(links: &mut HashMap<u32, Link>, handle: u32) -> Option<&mut Outbound> {
    match links.get_mut(&handle)? {
        Link { role: Role::Outbound(outbound), is_detached: false, is_leaving: false, .. } => Some(outbound),
        _ => None,
    }
}

impl Inbound {
    #[inline]
    pub fn needs_credit(&self) -> bool {
        self.count.wrapping_sub(self.granted_at) >= LINK_CREDIT / 2
    }
}

impl Outbound {
    pub fn credit(&self) -> u32 {
        self.limit.wrapping_sub(self.count).cast_signed().max(0).cast_unsigned()
    }
}
