//! The methods that a client may send.

use super::{AckFields, Malformed, MethodId as Id, PublishFields, fields::Fields};
use sluice_message::Table;

/// A method's fields, without those that mean nothing to a broker.
#[derive(Clone, Debug, PartialEq)]
pub enum Method<'a> {
    StartOk {
        properties: Table,
        mechanism: &'a str,
        response: &'a [u8],
    },
    TuneOk {
        channel_max: u16,
        frame_max: u32,
        heartbeat_seconds: u16,
    },
    ConnectionOpen {
        vhost: &'a str,
    },
    ConnectionClose {
        code: u16,
    },
    ConnectionCloseOk,
    UpdateSecret {
        secret: &'a [u8],
    },

    ChannelOpen,
    ChannelFlow {
        active: bool,
    },
    ChannelClose,
    ChannelCloseOk,
    AccessRequest,

    ExchangeDeclare {
        name: &'a str,
        kind: &'a str,
        passive: bool,
        durable: bool,
        auto_delete: bool,
        internal: bool,
        no_wait: bool,
        arguments: Table,
    },
    ExchangeDelete {
        name: &'a str,
        if_unused: bool,
        no_wait: bool,
    },
    QueueDeclare {
        name: &'a str,
        passive: bool,
        durable: bool,
        exclusive: bool,
        auto_delete: bool,
        no_wait: bool,
        arguments: Table,
    },
    QueuePurge {
        name: &'a str,
        no_wait: bool,
    },
    QueueDelete {
        name: &'a str,
        if_unused: bool,
        if_empty: bool,
        no_wait: bool,
    },
    /// A bind or an unbind, of a queue or an exchange.
    Binding(BindFields<'a>),

    Qos {
        prefetch_bytes: u32,
        prefetch: u16,
        global: bool,
    },
    Consume {
        queue: &'a str,
        tag: &'a str,
        no_ack: bool,
        exclusive: bool,
        no_wait: bool,
        arguments: Table,
    },
    Cancel {
        tag: &'a str,
        no_wait: bool,
    },
    CancelOk,
    Publish(PublishFields<'a>),
    Get {
        queue: &'a str,
        no_ack: bool,
    },
    Ack(AckFields),
    /// A nack, or a reject.
    Nack {
        tag: u64,
        multiple: bool,
        requeue: bool,
    },
    Recover {
        requeue: bool,
        no_wait: bool,
    },

    ConfirmSelect {
        no_wait: bool,
    },
    TxSelect,
    TxCommit,
    TxRollback,
}

#[derive(Clone, Debug, PartialEq)]
pub struct BindFields<'a> {
    pub destination: &'a str,
    pub source: &'a str,
    pub routing_key: &'a str,
    pub no_wait: bool,
    pub arguments: Table,
}

impl<'a> Method<'a> {
    /// Reads a method frame's payload.
    pub fn parse(payload: &'a [u8]) -> Result<Self, Malformed> {
        let mut fields = Fields(payload);
        let id = Id { class: fields.u16()?, method: fields.u16()? };
        let method = match id {
            Id::BASIC_PUBLISH => return PublishFields::parse(payload).map(Self::Publish),
            Id::BASIC_ACK => return AckFields::parse(payload).map(Self::Ack),
            Id { class: 10 | 20 | 30, .. } => Self::lifecycle(id, &mut fields)?,
            Id { class: 40 | 50, .. } => Self::topology(id, &mut fields)?,
            _ => Self::traffic(id, &mut fields)?,
        };
        fields.end().map(|()| method)
    }

    fn lifecycle(id: Id, fields: &mut Fields<'a>) -> Result<Self, Malformed> {
        Ok(match id {
            Id::CONNECTION_START_OK => {
                let (properties, mechanism, response) = (fields.table()?, fields.text()?, fields.long()?);
                let _locale = fields.short()?;
                Self::StartOk { properties, mechanism, response }
            }
            Id::CONNECTION_TUNE_OK => {
                Self::TuneOk { channel_max: fields.u16()?, frame_max: fields.u32()?, heartbeat_seconds: fields.u16()? }
            }
            Id::CONNECTION_OPEN => {
                let (vhost, _capabilities, _insist) = (fields.text()?, fields.short()?, fields.bit()?);
                Self::ConnectionOpen { vhost }
            }
            Id::CONNECTION_CLOSE | Id::CHANNEL_CLOSE => {
                let (code, _text, _method) = (fields.u16()?, fields.short()?, fields.u32()?);
                if id == Id::CHANNEL_CLOSE { Self::ChannelClose } else { Self::ConnectionClose { code } }
            }
            Id::CONNECTION_CLOSE_OK => Self::ConnectionCloseOk,
            Id::CONNECTION_UPDATE_SECRET => {
                let (secret, _reason) = (fields.long()?, fields.short()?);
                Self::UpdateSecret { secret }
            }
            Id::CHANNEL_OPEN => fields.short().map(|_out_of_band| Self::ChannelOpen)?,
            Id::CHANNEL_FLOW => Self::ChannelFlow { active: fields.bit()? },
            Id::CHANNEL_CLOSE_OK => Self::ChannelCloseOk,
            Id::ACCESS_REQUEST => {
                let (_realm, _rights) = (fields.short()?, fields.bit()?);
                Self::AccessRequest
            }
            _ => return Err(Malformed::UnknownMethod(id)),
        })
    }

    fn topology(id: Id, fields: &mut Fields<'a>) -> Result<Self, Malformed> {
        Ok(match id {
            Id::EXCHANGE_DECLARE => {
                let (name, kind) = (fields.first_name()?, fields.text()?);
                let ([passive, durable, auto_delete, internal, no_wait], arguments) = (fields.bits()?, fields.table()?);
                Self::ExchangeDeclare { name, kind, passive, durable, auto_delete, internal, no_wait, arguments }
            }
            Id::EXCHANGE_DELETE => {
                let (name, [if_unused, no_wait]) = (fields.first_name()?, fields.bits()?);
                Self::ExchangeDelete { name, if_unused, no_wait }
            }
            Id::QUEUE_DECLARE => {
                let (name, [passive, durable, exclusive, auto_delete, no_wait]) =
                    (fields.first_name()?, fields.bits()?);
                let arguments = fields.table()?;
                Self::QueueDeclare { name, passive, durable, exclusive, auto_delete, no_wait, arguments }
            }
            Id::QUEUE_PURGE => Self::QueuePurge { name: fields.first_name()?, no_wait: fields.bit()? },
            Id::QUEUE_DELETE => {
                let (name, [if_unused, if_empty, no_wait]) = (fields.first_name()?, fields.bits()?);
                Self::QueueDelete { name, if_unused, if_empty, no_wait }
            }
            Id::EXCHANGE_BIND | Id::EXCHANGE_UNBIND | Id::QUEUE_BIND | Id::QUEUE_UNBIND => Self::Binding(BindFields {
                destination: fields.first_name()?,
                source: fields.text()?,
                routing_key: fields.text()?,
                no_wait: id != Id::QUEUE_UNBIND && fields.bit()?,
                arguments: fields.table()?,
            }),
            _ => return Err(Malformed::UnknownMethod(id)),
        })
    }

    fn traffic(id: Id, fields: &mut Fields<'a>) -> Result<Self, Malformed> {
        Ok(match id {
            Id::BASIC_QOS => {
                Self::Qos { prefetch_bytes: fields.u32()?, prefetch: fields.u16()?, global: fields.bit()? }
            }
            Id::BASIC_CONSUME => {
                let (queue, tag) = (fields.first_name()?, fields.text()?);
                let [_no_local, no_ack, exclusive, no_wait] = fields.bits()?;
                Self::Consume { queue, tag, no_ack, exclusive, no_wait, arguments: fields.table()? }
            }
            Id::BASIC_CANCEL => Self::Cancel { tag: fields.text()?, no_wait: fields.bit()? },
            Id::BASIC_CANCEL_OK => fields.short().map(|_tag| Self::CancelOk)?,
            Id::BASIC_GET => Self::Get { queue: fields.first_name()?, no_ack: fields.bit()? },
            Id::BASIC_REJECT => Self::Nack { tag: fields.u64()?, multiple: false, requeue: fields.bit()? },
            Id::BASIC_NACK => {
                let (tag, [multiple, requeue]) = (fields.u64()?, fields.bits()?);
                Self::Nack { tag, multiple, requeue }
            }
            Id::BASIC_RECOVER | Id::BASIC_RECOVER_ASYNC => {
                Self::Recover { requeue: fields.bit()?, no_wait: id == Id::BASIC_RECOVER_ASYNC }
            }
            Id::CONFIRM_SELECT => Self::ConfirmSelect { no_wait: fields.bit()? },
            Id::TX_SELECT => Self::TxSelect,
            Id::TX_COMMIT => Self::TxCommit,
            Id::TX_ROLLBACK => Self::TxRollback,
            _ => return Err(Malformed::UnknownMethod(id)),
        })
    }
}
