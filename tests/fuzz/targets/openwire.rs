//! OpenWire's frames and commands, and a message's way into the broker and out again.
#![no_main]

use bytes::BytesMut;
use sluice_connection::activemq::{self, Address};
use sluice_message::Message;
use sluice_openwire::message::{Dispatch, Translator};
use sluice_openwire::wire::{Command, Content, Framer, Id, LocalId, MessageId, Writer, kind};

const MAX_BYTES: usize = 4 << 10;
const ID: MessageId = MessageId {
    text: None,
    producer: Id { connection: b"ID:fuzz", local: LocalId { session: 1, number: 1 } },
    sequence: 1,
    broker_sequence: 1,
};

fn dispatch(message: &Message, destination: Address<'_>) {
    let dispatch = Dispatch {
        consumer: ID.producer,
        destination,
        message,
        priority: None,
        entry_id: ID,
        is_audited: false,
        fresh_id: None,
        redeliveries: 0,
        is_first_of_group: false,
    };
    dispatch.write(&mut Writer(&mut BytesMut::new()));
}

fn pass_through(content: &Content<'_>, destination: Address<'_>) {
    let Ok(message) = Translator::new(MAX_BYTES).translate(content, "", "queue") else { return };
    assert!(message.body().len() <= MAX_BYTES);
    _ = (destination.members(), activemq::schedule(&message));
    dispatch(&message, destination);
}

/// The input as a body of each kind and as properties, which a mutation would seldom reach inside a frame.
fn as_contents(input: &[u8]) {
    let Some((&choice, bytes)) = input.split_first() else { return };
    let content = Content {
        kind: kind::MESSAGE + choice % 7,
        id: ID,
        group: None,
        group_sequence: 0,
        correlation_id: None,
        is_persistent: true,
        expires_at_ms: 0,
        priority: 4,
        reply_to: None,
        timestamp_ms: 0,
        jms_type: None,
        body: Some(bytes),
        properties: (choice & 0x40 != 0).then_some(bytes),
        is_compressed: choice & 0x80 != 0,
        user: None,
    };
    pass_through(&content, Address::Queue("queue"));
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    sluice_fuzz::decodes_however_cut(input, || {
        let mut framer = Framer::new(MAX_BYTES);
        move |bytes: &mut _| framer.next(bytes).map(|frame| frame.map(|frame| format!("{:?}", frame.decode())))
    });
    let (mut framer, mut bytes) = (Framer::new(MAX_BYTES), BytesMut::from(input));
    while let Ok(Some(frame)) = framer.next(&mut bytes) {
        if let Ok(Command::Send(route, Some(content))) = frame.decode().map(|envelope| envelope.command) {
            route.destination.iter().for_each(|destination| pass_through(&content, destination.address()));
        }
    }
    as_contents(input);
    // What another protocol or a plugin has stored.
    if let Ok(message) = Message::from_parts(input, input) {
        dispatch(&message, Address::Topic(message.routing_key()));
    }
});
