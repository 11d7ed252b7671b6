//! Field tables, and a message's address and properties. What is accepted must survive being written again.
#![no_main]

use sluice_message::{Message, Property, Table};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Ok(table) = Table::decode(input) {
        table.to_json();
        assert_eq!(Table::decode(&table.to_bytes()).unwrap().to_bytes(), table.to_bytes());
    }
    sluice_engine::snapshot::decode(input);
    let Ok(mut message) = Message::from_parts(input, &[]) else { return };
    Property::ALL.into_iter().filter_map(|property| message.property(property)).for_each(|raw| drop(raw.decode()));
    message.set_header("added", Some(&"text".into())).unwrap();
    message.set_priority(3);
    assert_eq!(message.header("added").and_then(|value| value.as_str()), Some("text"));
    assert_eq!(Message::from_parts(message.head(), &[]), Ok(message));
});
