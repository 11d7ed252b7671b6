use super::{Dispatch, Translator};
use crate::exception::Class;
use crate::limits::MAX_DEPTH;
use crate::wire::{Content, Id, LocalId, MessageId, Writer, kind};
use miniz_oxide::deflate::compress_to_vec_zlib;
use sluice_connection::activemq::Address;
use sluice_message::{Message, Property, Value};

const MAX_BYTES: usize = 1_000;

fn content(kind: u8, body: &[u8]) -> Content<'_> {
    let producer = Id { connection: b"ID:host-1:1", local: LocalId { session: 2, number: 3 } };
    Content {
        kind,
        id: MessageId { text: None, producer, sequence: 4, broker_sequence: 0 },
        group: None,
        group_sequence: 0,
        correlation_id: None,
        is_persistent: true,
        expires_at_ms: 0,
        priority: 4,
        reply_to: None,
        timestamp_ms: 0,
        jms_type: None,
        body: Some(body),
        properties: None,
        is_compressed: false,
        user: None,
    }
}

fn translate(content: &Content<'_>) -> Result<Message, Class> {
    Translator::new(MAX_BYTES).translate(content, "", "queue").map_err(|exception| exception.class)
}

#[test]
fn an_id_is_spelled_as_its_sender_sees_it() {
    let message = translate(&content(kind::BYTES_MESSAGE, b"")).unwrap();
    assert_eq!(message.property(Property::MessageId).unwrap().as_str(), Some("ID:host-1:1:2:3:4"));
}

#[test]
fn a_packed_body_is_unpacked_no_further_than_the_largest_message() {
    let unpack = |kind, length: &[u8], body: &[u8]| {
        let packed = [length, &compress_to_vec_zlib(body, 6)].concat();
        translate(&Content { is_compressed: true, ..content(kind, &packed) }).map(|message| message.body().len())
    };
    assert_eq!(unpack(kind::OBJECT_MESSAGE, &[], &[0; MAX_BYTES]), Ok(MAX_BYTES));
    assert_eq!(unpack(kind::OBJECT_MESSAGE, &[], &[0; 100_000]), Err(Class::ResourceAllocation));
    assert_eq!(unpack(kind::BYTES_MESSAGE, &[0, 0, 0, 7], &[0; 100_000]), Ok(7));
    assert_eq!(unpack(kind::BYTES_MESSAGE, &[0xFF; 4], b"small"), Err(Class::ResourceAllocation));
    assert_eq!(unpack(kind::TEXT_MESSAGE, b"not zlib", b""), Err(Class::MessageFormat));
}

#[test]
fn properties_nest_only_so_deep_and_a_false_count_is_refused() {
    let with = |properties: &[u8]| translate(&Content { properties: Some(properties), ..content(kind::MESSAGE, b"") });
    let nested = |depth| [&b"\0\0\0\x01\0\x01a"[..], &b"\x0c\0\0\0\x01".repeat(depth), b"\0"].concat();
    assert!(with(&nested(MAX_DEPTH)).is_ok());
    assert_eq!(with(&nested(MAX_DEPTH + 1)).err(), Some(Class::MessageFormat));
    assert_eq!(with(b"\x7f\xff\xff\xff").err(), Some(Class::MessageFormat));
}

#[test]
fn a_timestamp_is_in_milliseconds_with_those_that_amqp_1_0_kept() {
    let mut kept = Vec::new();
    sluice_amqp10::wire::Writer::new(&mut kept).map(|map| _ = map.string("exact").timestamp(123));
    let mut message = Message::new("", "queue", "").unwrap();
    message.set_header("x-amqp10-application-properties", Some(&Value::Bytes(kept))).unwrap();
    for name in ["exact", "whole"] {
        message.set_header(name, Some(&Value::Timestamp(1_700_000_000))).unwrap();
    }
    let (id, mut out) = (content(kind::MESSAGE, b"").id, bytes::BytesMut::new());
    let dispatch = Dispatch {
        consumer: id.producer,
        destination: Address::Queue("queue"),
        message: &message,
        priority: None,
        entry_id: id,
        is_audited: false,
        fresh_id: None,
        redeliveries: 0,
        is_first_of_group: false,
    };
    dispatch.write(&mut Writer(&mut out));
    for (name, ms) in [(b"exact\x06", 1_700_000_000_123_i64), (b"whole\x06", 1_700_000_000_000)] {
        assert!(memchr::memmem::find(&out, &[&name[..], &ms.to_be_bytes()].concat()).is_some(), "{ms}");
    }
}
