//! The numbers of the methods.

use super::{Malformed, fields::Fields};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MethodId {
    pub class: u16,
    pub method: u16,
}

const fn id(class: u16, method: u16) -> MethodId {
    MethodId { class, method }
}

impl MethodId {
    /// What a close names when no method caused it.
    pub const NONE: Self = id(0, 0);

    pub const CONNECTION_START: Self = id(10, 10);
    pub const CONNECTION_START_OK: Self = id(10, 11);
    pub const CONNECTION_TUNE: Self = id(10, 30);
    pub const CONNECTION_TUNE_OK: Self = id(10, 31);
    pub const CONNECTION_OPEN: Self = id(10, 40);
    pub const CONNECTION_OPEN_OK: Self = id(10, 41);
    pub const CONNECTION_CLOSE: Self = id(10, 50);
    pub const CONNECTION_CLOSE_OK: Self = id(10, 51);
    pub const CONNECTION_BLOCKED: Self = id(10, 60);
    pub const CONNECTION_UNBLOCKED: Self = id(10, 61);
    pub const CONNECTION_UPDATE_SECRET: Self = id(10, 70);
    pub const CONNECTION_UPDATE_SECRET_OK: Self = id(10, 71);

    pub const CHANNEL_OPEN: Self = id(20, 10);
    pub const CHANNEL_OPEN_OK: Self = id(20, 11);
    pub const CHANNEL_FLOW: Self = id(20, 20);
    pub const CHANNEL_CLOSE: Self = id(20, 40);
    pub const CHANNEL_CLOSE_OK: Self = id(20, 41);

    pub const ACCESS_REQUEST: Self = id(30, 10);

    pub const EXCHANGE_DECLARE: Self = id(40, 10);
    pub const EXCHANGE_DELETE: Self = id(40, 20);
    pub const EXCHANGE_BIND: Self = id(40, 30);
    pub const EXCHANGE_UNBIND: Self = id(40, 40);
    pub const EXCHANGE_UNBIND_OK: Self = id(40, 51);

    pub const QUEUE_DECLARE: Self = id(50, 10);
    pub const QUEUE_BIND: Self = id(50, 20);
    pub const QUEUE_PURGE: Self = id(50, 30);
    pub const QUEUE_DELETE: Self = id(50, 40);
    pub const QUEUE_UNBIND: Self = id(50, 50);

    pub const BASIC_QOS: Self = id(60, 10);
    pub const BASIC_CONSUME: Self = id(60, 20);
    pub const BASIC_CANCEL: Self = id(60, 30);
    pub const BASIC_CANCEL_OK: Self = id(60, 31);
    pub const BASIC_PUBLISH: Self = id(60, 40);
    pub const BASIC_RETURN: Self = id(60, 50);
    pub const BASIC_DELIVER: Self = id(60, 60);
    pub const BASIC_GET: Self = id(60, 70);
    pub const BASIC_GET_EMPTY: Self = id(60, 72);
    pub const BASIC_ACK: Self = id(60, 80);
    pub const BASIC_REJECT: Self = id(60, 90);
    pub const BASIC_RECOVER_ASYNC: Self = id(60, 100);
    pub const BASIC_RECOVER: Self = id(60, 110);
    pub const BASIC_NACK: Self = id(60, 120);

    pub const CONFIRM_SELECT: Self = id(85, 10);

    pub const TX_SELECT: Self = id(90, 10);
    pub const TX_COMMIT: Self = id(90, 20);
    pub const TX_ROLLBACK: Self = id(90, 30);

    pub const BRIDGE_NOTE: Self = id(0x534C, 10);
    pub const BRIDGE_READ_NOTES: Self = id(0x534C, 20);

    /// That of a method frame's payload.
    #[inline]
    pub fn parse(payload: &[u8]) -> Result<Self, Malformed> {
        let mut fields = Fields(payload);
        Ok(id(fields.u16()?, fields.u16()?))
    }

    /// The method that answers this one.
    pub fn reply(self) -> Self {
        if self == Self::EXCHANGE_UNBIND { Self::EXCHANGE_UNBIND_OK } else { id(self.class, self.method + 1) }
    }
}
