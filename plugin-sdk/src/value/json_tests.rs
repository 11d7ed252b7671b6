//! The JSON reader, against serde_json.

use super::{find, key, parse, plain_length};

fn key_at(body: &str, pointer: &str) -> Option<String> {
    find(body.as_bytes(), pointer).and_then(key).map(|key| String::from_utf8(key).unwrap())
}

#[test]
fn damaged_documents_are_read_as_serde_json_reads_them() {
    let document =
        r#" {"a": [1, -2.5e1, {"b/c": "x\n\u00e9\"", "~": null}], "d": {"": true, "e": 0}, "d": {"f": "é"}} "#;
    let mut random = fastrand::Rng::with_seed(1);
    let mut valid = 0;
    for _ in 0..20_000 {
        let mut body = document.as_bytes().to_vec();
        for _ in 0..random.usize(..3) {
            let (at, byte) = (random.usize(..body.len()), *random.choice(b"{}[]\",:\\ 01-.n\n\xc3").unwrap());
            match random.u8(..3) {
                0 => body[at] = byte,
                1 => body.insert(at, byte),
                _ => _ = body.remove(at),
            }
        }
        let read = |text: &[u8]| serde_json::from_slice::<serde_json::Value>(text).ok();
        let (theirs, shown) = (read(&body), String::from_utf8_lossy(&body));
        assert_eq!(parse(&body).is_ok(), theirs.is_some(), "{shown}");
        valid += usize::from(theirs.is_some());
        for pointer in ["", "/a/1", "/a/01", "/a/2/b~1c", "/a/2/~0", "/a/9", "/d/", "/d/e", "/d/f", "/d/f/g"] {
            let expected = theirs.as_ref().and_then(|whole| whole.pointer(pointer)).cloned();
            assert_eq!(find(&body, pointer).and_then(|text| read(text.as_bytes())), expected, "{pointer} in {shown}");
        }
    }
    assert!((5_000..15_000).contains(&valid), "{valid}");
}

#[test]
fn each_byte_ends_plain_text_or_not_wherever_it_stands() {
    for (byte, at) in
        (0..=255).flat_map(|byte| [0, 3, 7, 8, 63, 64, 70, 127, 128, 191, 192, 200, 202].map(move |at| (byte, at)))
    {
        for filler in [b' ', b'!', b']', 0xa2, 0xff] {
            let mut text = [filler; 203];
            text[at] = byte;
            let is_special = byte < b' ' || br#""\"#.contains(&byte);
            assert_eq!(plain_length(&text), if is_special { at } else { text.len() }, "{text:?}");
        }
    }
}

#[test]
fn what_is_parsed_is_written_back() {
    let text = r#"{"a":[1,-2.5,null,true],"b":"\"\\\n\u0001é😀"}"#;
    assert_eq!(parse(text.as_bytes()).unwrap().to_json(), text);
    assert_eq!(parse(br#""\ud83d\ude00\/""#).unwrap().to_string(), "😀/");
}

#[test]
fn a_number_has_one_key_however_it_is_written() {
    let cases =
        [("100", "100"), ("1e2", "100"), ("100.00", "100"), ("-0.0", "0"), ("-15E-3", "-0.015"), ("0.5e1", "5")];
    for (written, expected) in cases {
        assert_eq!(key_at(written, "").unwrap(), expected);
    }
}

#[test]
fn long_numbers_stay_distinct() {
    assert_ne!(key_at("123456789012345678901", ""), key_at("123456789012345678902", ""));
    assert_eq!(key_at("1e999999999", "").unwrap(), "1e999999999");
}

#[test]
fn null_is_no_key_and_layout_is_no_part_of_one() {
    assert_eq!(key_at(r#"{"id": null}"#, "/id"), None);
    assert_eq!(key_at(r#"{"id": [ 1, "a b" ]}"#, "/id").unwrap(), r#"[1,"a b"]"#);
}

#[test]
fn depth_is_limited() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(parse(nested(128).as_bytes()).is_ok() && find(nested(128).as_bytes(), "").is_some());
    assert!(parse(nested(129).as_bytes()).is_err() && find(nested(100_000).as_bytes(), "").is_none());
}
