//! What takes a client from one leader to the next: between members, and in the notes of the vhost's log.

use super::layout::{enums, structs};
use super::stored;
use sluice_engine::{Mark, OpenConsumer, OpenDelivery, OpenSession, Round};
use sluice_runtime::member::{AnswerCodec, Answers};

pub const ANSWERS: AnswerCodec = AnswerCodec {
    // The newest version can say every value.
    encode: |answers| stored::encode_since(answers, 2).unwrap_or_default().into(),
    decode: |bytes| stored::decode(bytes).ok(),
};

enums! {
    Mark { 0 Round(round), 1 Position(consumer, message), 2 Forfeited(tag) }
}

structs! {
    Round { number, commands }
    Answers { last, rounds }
    OpenSession {
        id, has_failed, is_tolerant, shared_prefetch, last_tag, consumers, deliveries, watches, claim, branches,
    }
    OpenConsumer { subscribe, count, credit, position }
    OpenDelivery { tag, queue, id, consumer }
}
