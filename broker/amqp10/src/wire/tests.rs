use super::*;
use crate::limits::MAX_DEPTH;

fn nested(depth: usize) -> Vec<u8> {
    (0..depth).fold(vec![0x40], |inner, _| Writer::collect(|writer| _ = writer.list(|list| _ = list.encoded(&inner))))
}

#[test]
fn every_encoding_of_a_type_gives_its_value() {
    let cases: [(&[u8], Scalar); 16] = [
        (b"\x41", Scalar::Bool(true)),
        (b"\x56\x00", Scalar::Bool(false)),
        (b"\x43", Scalar::Uint(0)),
        (b"\x52\xff", Scalar::Uint(255)),
        (b"\x70\x00\x01\x00\x00", Scalar::Uint(65_536)),
        (b"\x44", Scalar::Ulong(0)),
        (b"\x53\xfe", Scalar::Ulong(254)),
        (b"\x54\xfe", Scalar::Int(-2)),
        (b"\x55\x80", Scalar::Long(-128)),
        (b"\x61\xff\x00", Scalar::Short(-256)),
        (b"\x72\x3f\xc0\x00\x00", Scalar::Float(1.5)),
        (b"\x73\x00\x01\xf6\x00", Scalar::Char(0x1f600)),
        (b"\x83\xff\xff\xff\xff\xff\xff\xff\xff", Scalar::Timestamp(-1)),
        (b"\xa1\x02\xc3\xa9", Scalar::String("é")),
        (b"\xb3\x00\x00\x00\x01a", Scalar::Symbol("a")),
        (b"\xb0\x00\x00\x00\x01\xff", Scalar::Binary(b"\xff")),
    ];
    for (bytes, value) in cases {
        let raw = Raw::parse(bytes).unwrap();
        assert_eq!(raw.scalar(), Ok(value));
        assert_eq!(Writer::collect(|writer| _ = writer.raw(raw)), bytes);
    }
}

#[test]
fn a_descriptor_is_a_number_or_a_name() {
    let named = Writer::collect(|writer| _ = writer.named("amqp:accepted:list").encoded(&[0x45]));
    for bytes in [&b"\x00\x53\x24\x45"[..], b"\x00\x80\0\0\0\0\0\0\0\x24\x45", &named] {
        assert_eq!(Raw::parse(bytes).unwrap().composite().unwrap().0, code::ACCEPTED);
    }
}

#[test]
fn sizes_and_counts_that_lie_are_refused() {
    let cases: [(&[u8], Malformed); 7] = [
        (b"\xb0\xff\xff\xff\xff", Malformed::Truncated),
        (b"\xd0\0\0\0\x05\xff\xff\xff\xff\x40", Malformed::Truncated),
        (b"\xf0\0\0\0\x06\xff\xff\xff\xff\x50\x01", Malformed::Truncated),
        (b"\xc0\x03\x01\x40\x40", Malformed::Expected("as many items as the count says")),
        (b"\xc1\x02\x01\x40", Malformed::Expected("a value for each key of a map")),
        (b"\xa1\x01\xff", Malformed::Expected("text in UTF-8")),
        (b"\x57\x00", Malformed::UnknownType(0x57)),
    ];
    for (bytes, error) in cases {
        assert_eq!(Raw::parse(bytes), Err(error), "{bytes:02x?}");
    }
}

#[test]
fn an_array_of_four_billion_nulls_is_not_walked() {
    let array = Raw::parse(b"\xf0\0\0\0\x05\xff\xff\xff\xff\x40").unwrap();
    assert!(array.items().unwrap().take_no_room() && !array.has_symbol("a"));
}

#[test]
fn nesting_ends_at_its_limit() {
    assert!(Raw::parse(&nested(MAX_DEPTH)).is_ok());
    assert_eq!(Raw::parse(&nested(MAX_DEPTH + 1)), Err(Malformed::TooDeep));
    assert_eq!(Raw::parse(&[0; 100_000]), Err(Malformed::TooDeep));
    assert_eq!(Raw::parse(&b"\x00\x44".repeat(100_000)), Err(Malformed::TooDeep));
}

#[test]
fn a_frame_is_taken_only_when_it_is_whole_and_within_its_limits() {
    let mut bytes = Vec::new();
    put_frame(&mut bytes, 7, code::TRANSFER, |transfer| _ = transfer.uint(3).uint(9), &[b"pay", b"load"]);
    assert!((0..bytes.len()).all(|end| matches!(Frame::take(&mut &bytes[..end], 512), Ok(None))));
    let frame = Frame::take(&mut &bytes[..], 512).unwrap().unwrap();
    let Ok(Performative::Transfer(transfer)) = Performative::parse(frame.body) else { panic!("{frame:?}") };
    assert_eq!((frame.channel, transfer.handle, transfer.id, transfer.payload), (7, 3, Some(9), &b"payload"[..]));

    assert_eq!(Frame::take(&mut &b"\0\0\0\x0d\x03\0\0\0skipX"[..], 512).unwrap().unwrap().body, b"X");
    for bytes in [&b"\0\0\x02\x01"[..], b"\0\0\0\x07", b"\0\0\0\x08\x01\0\0\0", b"\0\0\0\x08\x03\0\0\0"] {
        assert!(matches!(Frame::take(&mut &*bytes, 512), Err(Malformed::FrameSize(_))), "{bytes:02x?}");
    }
}
