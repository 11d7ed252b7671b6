//! A message keeps the bytes that a client sent, whatever else of it is edited.

use sluice_message::{Error, MAX_DEPTH, Message, MessageBuilder, Property, Table, Value, text};

fn every_type() -> Table {
    let values = [
        Value::Void,
        Value::Bool(true),
        Value::I8(-1),
        Value::U8(255),
        Value::I16(-2),
        Value::U16(65_535),
        Value::I32(-3),
        Value::U32(u32::MAX),
        Value::I64(i64::MIN),
        Value::F32(0.5),
        Value::F64(-0.25),
        Value::Decimal { scale: 2, digits: 1_999 },
        Value::String(vec![0xff, b'a']),
        Value::Bytes(vec![0]),
        Value::Timestamp(7),
        Value::Array(vec![Table::new().with("inner", 1).into()]),
    ];
    values.into_iter().enumerate().map(|(index, value)| (index.to_string(), value)).collect()
}

fn sample() -> Message {
    let mut message = Message::new("orders", "eu.new", "body").unwrap();
    message.set_property(Property::Headers, Some(&every_type().into())).unwrap();
    message.set_property(Property::MessageId, Some(&"id-1".into())).unwrap();
    message.set_persistent(true);
    message
}

#[test]
fn every_field_type_comes_back_as_it_went_in() {
    assert_eq!(sample().headers().decode(), every_type());
}

#[test]
fn edits_that_are_taken_back_leave_the_same_bytes() {
    let mut message = sample();
    message.set_header("extra", Some(&1.into())).unwrap();
    message.set_priority(9);
    message.set_address("", "elsewhere").unwrap();
    assert_eq!((message.priority(), message.is_persistent()), (Some(9), true));
    assert_eq!(message.property(Property::MessageId).unwrap().as_str(), Some("id-1"));
    message.set_header("extra", None).unwrap();
    message.set_property(Property::Priority, None).unwrap();
    message.set_address("orders", "eu.new").unwrap();
    assert_eq!(message, sample());
}

#[test]
fn a_refused_edit_changes_nothing() {
    let (mut message, long) = (sample(), "x".repeat(256));
    let deep = (0..MAX_DEPTH).fold(Value::Void, |inner, _| Value::Array(vec![inner]));
    assert_eq!(message.set_header("deep", Some(&deep)), Err(Error::TooDeep));
    assert!(matches!(message.set_header(&long, Some(&Value::Void)), Err(Error::TooLong(_))));
    assert!(matches!(message.set_address("", &long), Err(Error::TooLong(_))));
    assert!(matches!(message.set_property(Property::Priority, Some(&256.into())), Err(Error::WrongType(..))));
    assert_eq!(message, sample());
}

#[test]
fn a_head_that_is_cut_short_is_refused() {
    let head = sample().head().to_vec();
    assert!((0..head.len()).all(|length| Message::from_parts(&head[..length], b"").is_err()));
}

#[test]
fn setting_an_octet_gives_the_bytes_of_the_general_edit() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..500 {
        let mut message = Message::new("exchange", "key", "body").unwrap();
        for property in Property::ALL.into_iter().filter(|_| random.bool()) {
            let values = [Value::from("text"), 3.into(), sample().headers().decode().into()];
            assert!(values.iter().any(|value| message.set_property(property, Some(value)).is_ok()));
        }
        let mut general = message.clone();
        general.set_property(Property::Priority, Some(&7.into())).unwrap();
        let mut written = Vec::new();
        message.write_properties_with(7, &mut written);
        assert_eq!(written, general.encoded_properties());
        general.set_property(Property::DeliveryMode, Some(&2.into())).unwrap();
        message.set_priority(7);
        message.set_persistent(true);
        assert_eq!(message, general);
        assert_eq!(Property::ALL.map(|it| message.property(it)), Property::ALL.map(|it| general.property(it)));
        assert!(general.headers().all(|(name, value)| message.header(name) == Some(value)));
    }
}

#[test]
fn a_body_of_any_size_is_built_from_its_parts_and_from_no_more_or_fewer() {
    for size in [0, 1, 128 << 10, (128 << 10) + 1, 3 << 20] {
        let body = Vec::from_iter((0..size).map(|index| (index % 251) as u8));
        let built = |bytes: &[u8]| {
            let mut builder = MessageBuilder::new("", "key", &[0, 0], size).unwrap();
            assert!(bytes.chunks(10_000).all(|part| builder.push(part)));
            assert!(!builder.push(&vec![0; size - bytes.len() + 1]));
            builder.finish()
        };
        let mut message = built(&body).unwrap();
        message.set_priority(1);
        assert!(message.body() == body && message.shared_body() == body);
        assert_eq!(built(&body[..size / 2]).is_some(), size == 0);
    }
}

#[test]
fn text_is_what_the_standard_library_takes_for_it() {
    for (length, place) in (1..20).flat_map(|length| (0..length).map(move |place| (length, place))) {
        let mut bytes = vec![b'a'; length];
        assert_eq!(text(&bytes).map(str::len), Some(length));
        bytes[place] = 0x80;
        assert_eq!(text(&bytes), None);
    }
    assert_eq!(text("déjà vu, déjà".as_bytes()), Some("déjà vu, déjà"));
}
