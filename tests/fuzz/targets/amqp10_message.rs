//! AMQP 1.0's sections as the broker's message, and any message as sections.
#![no_main]

use sluice_amqp10::Sections;
use sluice_amqp10::offline::{deliver, receive};
use sluice_message::{Message, Value};

/// The headers that steer the translation, which a client of any protocol can set.
const HEADERS: [&str; 9] = [
    "x-jms-body",
    "x-amqp10-body",
    "x-amqp10-footer",
    "x-amqp10-message-id",
    "x-amqp10-reply-to",
    "x-amqp10-application-properties",
    "x-amqp10-message-annotations",
    "x-correlation-id",
    "a",
];

libfuzzer_sys::fuzz_target!(|input: (Vec<(u8, &[u8])>, &[u8])| {
    let (edits, bytes) = input;
    let mut message = match receive(bytes) {
        Ok(message) => {
            if let Ok(again) = receive(&deliver(&message, false)) {
                assert_eq!(again.body(), message.body());
            }
            message
        }
        Err(_) => Message::new("", "q", bytes.to_vec()).unwrap(),
    };
    for (choice, value) in edits {
        let value = if choice > 127 { Value::String(value.into()) } else { Value::Bytes(value.into()) };
        message.set_header(HEADERS[usize::from(choice) % HEADERS.len()], Some(&value)).unwrap();
    }
    for is_jms in [false, true] {
        Sections::parse(&deliver(&message, is_jms)).unwrap();
    }
});
