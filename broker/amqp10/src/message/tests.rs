use super::Sections;
use crate::offline::{deliver, receive};
use crate::wire::{Raw, Scalar, Writer, code};
use sluice_message::{Message, Property, Value};

const UUID: &[u8] = b"\x98sixteen bytes...";
const VALUES: [&[u8]; 14] = [
    b"\x40",
    b"\x60\xff\xff",
    b"\x80\xff\xff\xff\xff\xff\xff\xff\xff",
    b"\x73\0\x01\xf6\0",
    b"\x74\x01\x02\x03\x04",
    b"\x83\0\0\0\0\0\0\x03\xe9",
    b"\x83\xff\xff\xff\xff\xff\xff\xff\xff",
    UUID,
    b"\xa0\x01\xff",
    b"\xa3\x01s",
    b"\xe0\x04\x02\x50\x01\x02",
    b"\xf0\0\0\0\x05\xff\xff\xff\xff\x40",
    b"\xc1\x04\x02\x52\x01\x40",
    b"\x00\xa3\x01d\xa1\x01v",
];

fn with_property(name: &str, value: &[u8]) -> Vec<u8> {
    Writer::collect(|writer| {
        writer.described(code::APPLICATION_PROPERTIES).map(|map| _ = map.string(name).encoded(value));
    })
}

fn properties(sections: &[u8]) -> Vec<(Raw<'_>, Raw<'_>)> {
    Sections::parse(sections).unwrap().application_properties.entries().collect()
}

#[test]
fn a_property_of_any_name_and_type_returns_as_it_came() {
    for name in ["a", "x-a", "CC", "JMSXGroupID", "x-jms-body", "x-amqp10-to", &"n".repeat(256)] {
        for sent in VALUES.map(|value| with_property(name, value)) {
            assert_eq!(properties(&deliver(&receive(&sent).unwrap(), false)), properties(&sent), "{name}");
        }
    }
}

#[test]
fn a_property_cannot_route_a_message_or_say_what_its_body_is() {
    for name in ["CC", "BCC", "x-amqp10-to", "x-expires-at"] {
        assert_eq!(receive(&with_property(name, b"\xa1\x01q")).unwrap().header(name), None, "{name}");
    }
}

#[test]
fn a_body_of_any_shape_returns_as_it_came() {
    let values = VALUES.map(|value| [b"\x00\x53\x77", value].concat());
    let others: [&[u8]; 5] = [
        b"",
        b"\x00\x53\x75\xa0\x00",
        b"\x00\x53\x75\xa0\x01a\x00\x53\x75\xa0\x00\x00\x53\x75\xa0\x02bc",
        b"\x00\x53\x76\x45\x00\x53\x76\x45",
        b"\x00\x53\x77\xa1\x02\xc3\xa9",
    ];
    for body in values.iter().map(Vec::as_slice).chain(others) {
        let footer = b"\x00\x53\x78\xc1\x05\x02\xa3\x01f\x41";
        let delivered = deliver(&receive(&[body, footer].concat()).unwrap(), false);
        assert_eq!(Sections::parse(&delivered).unwrap().body, body);
        assert!(delivered.ends_with(footer));
    }
}

#[test]
fn a_receiver_sees_a_plugins_edits_and_not_the_originals() {
    let id = Writer::collect(|writer| _ = writer.described(code::PROPERTIES).list(|list| _ = list.encoded(UUID)));
    let mut message = receive(&[id, with_property("a", UUID), b"\x00\x53\x77\xa1\x01t".into()].concat()).unwrap();
    message.set_property(Property::MessageId, Some(&"edited".into())).unwrap();
    message.set_header("a", Some(&"masked".into())).unwrap();
    let delivered = deliver(&message, false);
    assert_eq!(Sections::parse(&delivered).unwrap().properties.fields::<1>().unwrap()[0].text(), Ok(Some("edited")));
    assert_eq!(properties(&delivered)[0].1.text(), Ok(Some("masked")));
    message.set_header("a", None).unwrap();
    assert_eq!(properties(&deliver(&message, false)), []);
}

#[test]
fn a_header_is_the_only_copy_of_a_simple_value() {
    for (name, value) in
        [("x-a", &b"\xa1\x06secret"[..]), ("a", b"\xa3\x06secret"), ("a", b"\x80\0\0secret"), ("a", UUID)]
    {
        let mut message = receive(&with_property(name, value)).unwrap();
        message.set_header(name, None).unwrap();
        assert!(!message.head().windows(6).any(|bytes| value.ends_with(bytes)), "{value:?}");
    }
}

#[test]
fn a_body_that_is_not_what_its_header_says_is_data() {
    for kind in ["text", "map", "stream", "none", "amqp"] {
        let mut message = Message::new("", "q", b"\xff".to_vec()).unwrap();
        message.set_header("x-jms-body", Some(&Value::from(kind))).unwrap();
        let delivered = deliver(&message, true);
        let (code, body) = Sections::parse(&delivered).unwrap().first.unwrap();
        assert_eq!((code, body.scalar()), (code::DATA, Ok(Scalar::Binary(b"\xff"))), "{kind}");
    }
}

#[test]
fn a_null_text_or_object_keeps_its_kind_between_jms_clients() {
    for (kind, number) in [("null-text", 5), ("object", 1), ("none", 0)] {
        let mut message = Message::new("", "q", "").unwrap();
        message.set_header("x-jms-body", Some(&kind.into())).unwrap();
        let delivered = deliver(&message, true);
        let sections = Sections::parse(&delivered).unwrap();
        assert_eq!(sections.first, Some((code::VALUE, Raw::NULL)));
        assert_eq!(sections.annotation("x-opt-jms-msg-type").unwrap().scalar(), Ok(Scalar::Byte(number)));
        assert_eq!(receive(&delivered).unwrap().header("x-jms-body"), message.header("x-jms-body"));
    }
}

#[test]
fn sections_that_repeat_and_heads_past_their_limit_are_refused() {
    let (header, data, value) = (&b"\x00\x53\x70\x45"[..], &b"\x00\x53\x75\xa0\x00"[..], &b"\x00\x53\x77\x40"[..]);
    assert!(receive(&[value, header].concat()).is_ok());
    for sections in [&[data, header, data][..], &[header, header], &[value, value], &[data, value]] {
        assert!(receive(&sections.concat()).unwrap_err().contains("each once"));
    }
    let large = Writer::collect(|writer| _ = writer.binary(&[0; 96 << 10]));
    assert!(receive(&with_property("a", &large)).unwrap_err().contains("larger than 98304 bytes"));
}
