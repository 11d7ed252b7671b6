//! Bytes become the same commands however the reads are cut, and no bytes cause a panic.

use sluice_amqp::translate;
use sluice_engine::{Command, Request};

fn frame(kind: u8, payload: &[u8]) -> Vec<u8> {
    [&[kind, 0, 1], &(payload.len() as u32).to_be_bytes()[..], payload, &[0xCE]].concat()
}

/// Opens channel 1, declares `q` with an argument, publishes a body in two frames, in one and in none, and acks.
fn client_bytes() -> Vec<u8> {
    let frames = [
        frame(1, b"\0\x14\0\x0a\0"),
        frame(1, b"\0\x32\0\x0a\0\0\x01q\x02\0\0\0\x04\x01kt\x01"),
        frame(1, b"\0\x3c\0\x28\0\0\0\x01q\0"),
        frame(2, b"\0\x3c\0\0\0\0\0\0\0\0\0\x05\x10\0\x02"),
        frame(3, b"he"),
        frame(3, b"llo"),
        frame(1, b"\0\x3c\0\x28\0\0\0\x01q\0"),
        frame(2, b"\0\x3c\0\0\0\0\0\0\0\0\0\x02\x10\0\x02"),
        frame(3, b"hi"),
        frame(1, b"\0\x3c\0\x28\0\0\0\x01q\0"),
        frame(2, b"\0\x3c\0\0\0\0\0\0\0\0\0\0\x10\0\x02"),
        frame(1, b"\0\x3c\0\x50\0\0\0\0\0\0\0\x07\x01"),
    ];
    frames.concat()
}

#[test]
fn the_size_of_the_reads_changes_nothing() {
    let bytes = client_bytes();
    let whole = translate([&bytes[..]]);
    let published = whole.iter().filter_map(|command| match command {
        Command::Session(_, Request::Publish(publish)) => Some((publish.message.routing_key(), publish.message.body())),
        _ => None,
    });
    assert_eq!(Vec::from_iter(published), [("q", &b"hello"[..]), ("q", b"hi"), ("q", b"")]);
    assert_eq!(whole.len(), 6);
    for size in 1..bytes.len() {
        assert_eq!(format!("{:?}", translate(bytes.chunks(size))), format!("{whole:?}"), "reads of {size}");
    }
}

#[test]
fn a_damaged_byte_means_the_same_however_it_arrives() {
    for (index, value) in (0..client_bytes().len()).flat_map(|index| (0..=255).map(move |value| (index, value))) {
        let mut bytes = client_bytes();
        bytes[index] = value;
        assert_eq!(translate(bytes.chunks(5)).len(), translate([&bytes[..]]).len(), "{value} at {index}");
    }
}
