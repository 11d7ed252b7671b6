//! What the broker sends, but for messages.

use super::{Id, MAGIC, Writer, kind, primitives};
use crate::exception::Exception;
use sluice_engine::Xid;
use sluice_message::RawTable;

impl Writer<'_> {
    pub(crate) fn wire_format(&mut self, version: i32, options: RawTable<'_>) {
        self.sized(|out| {
            out.byte(kind::WIRE_FORMAT_INFO).raw(MAGIC).int(version);
            out.flag(true).sized(|out| primitives::write_map(out, options));
        });
    }

    /// To a transaction manager, two connections with the same `id` lead to the same resource.
    pub(crate) fn broker_info(&mut self, id: &str, url: &str, name: &str) {
        self.command(kind::BROKER_INFO, |out| {
            out.kind(kind::BROKER_ID).string(id).string(url).null().string(name);
            // Its five roles in a network of brokers, its number for the connection, and two more texts.
            out.raw(&[0; 5]).long(0).null().null();
        });
    }

    pub(crate) fn keep_alive(&mut self) {
        self.command(kind::KEEP_ALIVE_INFO, |_| {});
    }

    #[inline]
    pub(crate) fn response(&mut self, to: i32) {
        self.command(kind::RESPONSE, |out| _ = out.int(to));
    }

    pub(crate) fn integer_response(&mut self, to: i32, number: i32) {
        self.command(kind::INTEGER_RESPONSE, |out| _ = out.int(to).int(number));
    }

    /// The client reads the count as a signed short. It finds the others once it has decided these.
    pub(crate) fn xids_response(&mut self, to: i32, xids: &[Xid]) {
        let count = i16::try_from(xids.len()).unwrap_or(i16::MAX);
        self.command(kind::DATA_ARRAY_RESPONSE, |out| {
            out.int(to).flag(true).raw(&count.to_be_bytes());
            for xid in &xids[..count as usize] {
                out.kind(kind::XA_TRANSACTION_ID).int(xid.format).bytes(&xid.global).bytes(&xid.branch);
            }
        });
    }

    /// A command that wanted no response has its error go to the connection's `ExceptionListener`.
    pub(crate) fn exception(&mut self, to: Option<i32>, exception: &Exception) {
        let throwable = |out: &mut Self| _ = out.flag(true).string(exception.class.name()).string(&exception.text);
        match to {
            Some(to) => self.command(kind::EXCEPTION_RESPONSE, |out| throwable(out.int(to))),
            None => self.command(kind::CONNECTION_ERROR, |out| {
                throwable(out);
                out.null();
            }),
        }
    }

    pub(crate) fn producer_ack(&mut self, producer: Id<'_>, bytes: i32) {
        self.command(kind::PRODUCER_ACK, |out| _ = out.id(kind::PRODUCER_ID, producer).int(bytes));
    }

    /// Ends a browse, or a pull that found nothing.
    pub(crate) fn empty_dispatch(&mut self, consumer: Id<'_>) {
        self.command(kind::MESSAGE_DISPATCH, |out| _ = out.id(kind::CONSUMER_ID, consumer).null().null().int(0));
    }

    pub(crate) fn close_consumer(&mut self, consumer: Id<'_>) {
        self.command(kind::CONSUMER_CONTROL, |out| {
            out.null().flag(true).id(kind::CONSUMER_ID, consumer).int(0).raw(&[0; 3]);
        });
    }
}
