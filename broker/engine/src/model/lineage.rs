//! How a message came to be where it is, and why it goes no further.

use crate::limits::MAX_TEXT_BYTES;
use sluice_abi::{Cause, Hook};
use std::sync::Arc;

/// How far a message is from the one that a client sent.
#[derive(Clone, Copy, Default)]
pub struct Lineage {
    pub emits: u32,
    /// Reroutes and dead-letterings.
    pub hops: u32,
    /// Tells the messages of one operation apart; copies and dead letters keep it.
    pub cascade: u32,
}

/// Why a message is dead-lettered.
#[derive(Clone, Copy)]
pub enum DeathCause {
    /// A consumer gave it back, so a cycle through here is a retry.
    Rejected,
    Expired,
    Overflow,
    DeliveryLimit,
    Interceptor,
}

impl From<DeathCause> for Cause {
    fn from(cause: DeathCause) -> Self {
        match cause {
            DeathCause::Rejected => Self::Rejected,
            DeathCause::Expired => Self::Expired,
            DeathCause::Overflow => Self::Overflow,
            DeathCause::DeliveryLimit => Self::DeliveryLimit,
            DeathCause::Interceptor => Self::DeadLettered,
        }
    }
}

/// Who kept a message out, and why.
#[derive(Clone, Debug)]
pub struct HookRefusal {
    pub interceptor: Option<Arc<str>>,
    pub hook: Hook,
    pub text: String,
}

impl HookRefusal {
    pub fn by_broker(hook: Hook, text: String) -> Box<Self> {
        Box::new(Self { interceptor: None, hook, text })
    }

    /// By the receiver of a delivery, or by what that passed it on to.
    pub fn from_outside(reason: &str) -> Box<Self> {
        Self::by_broker(Hook::Deliver, reason[..reason.floor_char_boundary(MAX_TEXT_BYTES)].into())
    }

    pub fn is_from_outside(&self) -> bool {
        self.interceptor.is_none() && self.hook == Hook::Deliver
    }
}
