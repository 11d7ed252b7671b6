//! A plugin's state as people read it. No plugin runs for this.

use super::values::{self, take_sized};
use crate::api::Manifest;
use crate::limits::{MAX_DECODED_BYTES, MAX_SHAPE_DEPTH};
use crate::{snapshot, wildcard};
use serde_json::{Map, Value as Json, json};

/// Each look at the rest of a value costs its length.
const MAX_GUESSED_PAIRS: usize = 8;
/// A list repeats the name for each item.
const MAX_FIELD_NAME_BYTES: usize = 64;

/// An entry's value, by the shape that the manifest gives for its key, or else by what its bytes look like.
pub fn decode_state(manifest: Option<&Manifest>, key: &[u8], value: &[u8]) -> Option<Json> {
    if value.len() > MAX_DECODED_BYTES {
        return None;
    }
    let key = String::from_utf8_lossy(key);
    let stated = manifest.and_then(|manifest| manifest.state.iter().find(|it| wildcard::fits(&it.key, &key)));
    decode(stated.map_or(&Json::Null, |stated| &stated.value), value, MAX_SHAPE_DEPTH)
}

fn decode(shape: &Json, mut bytes: &[u8], depth: usize) -> Option<Json> {
    let depth = depth.checked_sub(1)?;
    let Some((kind, inner)) = shape.as_object().and_then(|shape| shape.iter().next()) else {
        return shape.as_str().map_or_else(|| guess(bytes, depth), |name| plain(name, bytes));
    };
    match kind.as_str() {
        "pair" => {
            let first = decode(&inner[0], take_sized(&mut bytes)?, depth)?;
            Some(json!([first, decode(&inner[1], bytes, depth)?]))
        }
        "list" => pieces(bytes)?.into_iter().map(|item| decode(inner, item, depth)).collect(),
        "option" => bytes.get(1..).map_or(Some(Json::Null), |value| decode(inner, value, depth)),
        "fields" => {
            let (fields, pieces) = (inner.as_array()?, pieces(bytes)?);
            let field = |(field, bytes): (&Json, _)| {
                let name = field[0].as_str().filter(|name| name.len() <= MAX_FIELD_NAME_BYTES)?;
                Some((name.into(), decode(&field[1], bytes, depth)?))
            };
            let is_whole = fields.len() == pieces.len();
            fields.iter().zip(pieces).map(field).collect::<Option<Map<_, _>>>().filter(|_| is_whole).map(Json::Object)
        }
        _ => None,
    }
}

fn plain(shape: &str, bytes: &[u8]) -> Option<Json> {
    Some(match shape {
        "bool" => matches!(bytes, [0 | 1]).then(|| bytes == [1])?.into(),
        "int" => i64::from_le_bytes(bytes.try_into().ok()?).into(),
        "unsigned" => u64::from_le_bytes(bytes.try_into().ok()?).into(),
        "float" => f64::from_le_bytes(bytes.try_into().ok()?).into(),
        "text" => str::from_utf8(bytes).ok()?.into(),
        "bytes" => text(bytes).unwrap_or_else(|| bytes.escape_ascii().to_string().into()),
        "value" => values::decode(bytes)?.to_json(),
        "message" => {
            let message = snapshot::decode(bytes)?;
            let (headers, body) = (message.headers().decode().to_json(), plain("bytes", message.body()));
            json!({ "exchange": message.exchange(), "routing_key": message.routing_key(), "headers": headers, "body": body })
        }
        _ => return None,
    })
}

/// Text with no control characters; a JSON object or array is shown as that.
fn text(bytes: &[u8]) -> Option<Json> {
    let is_plain = |letter: char| !letter.is_control() || letter.is_ascii_whitespace();
    let text = str::from_utf8(bytes).ok().filter(|text| text.chars().all(is_plain))?;
    Some(text.starts_with(['{', '[']).then(|| serde_json::from_str(text).ok()).flatten().unwrap_or_else(|| text.into()))
}

/// Pairs, lists and structs all come out as arrays. A message is not guessed at: too many pairs would pass for one.
fn guess(mut bytes: &[u8], depth: usize) -> Option<Json> {
    if let Some(whole) = guess_plain(bytes) {
        return Some(whole);
    }
    let mut items = Vec::new();
    while !bytes.is_empty() {
        items.push(decode(&Json::Null, take_sized(&mut bytes)?, depth)?);
        // The second of a pair has no length before it.
        if let Some(last) = (items.len() <= MAX_GUESSED_PAIRS).then(|| guess_plain(bytes)).flatten() {
            items.extend((!bytes.is_empty()).then_some(last));
            break;
        }
    }
    Some(items.into())
}

fn guess_plain(bytes: &[u8]) -> Option<Json> {
    let number = || {
        let word = bytes.try_into().ok()?;
        let (whole, float) = (i64::from_le_bytes(word), f64::from_le_bytes(word));
        let is_small = whole.unsigned_abs() < 1 << f64::MANTISSA_DIGITS;
        is_small.then(|| whole.into()).or_else(|| (1e-9..1e15).contains(&float.abs()).then(|| float.into()))
    };
    plain("bool", bytes).or_else(|| text(bytes)).or_else(number).or_else(|| plain("value", bytes))
}

fn pieces(mut bytes: &[u8]) -> Option<Vec<&[u8]>> {
    std::iter::from_fn(|| (!bytes.is_empty()).then(|| take_sized(&mut bytes))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sized(bytes: &[u8]) -> Vec<u8> {
        [&(bytes.len() as u32).to_le_bytes(), bytes].concat()
    }

    #[test]
    fn a_pair_of_numbers_is_never_taken_for_something_else() {
        for id in (0..64).map(|bit| 1_i64 << (bit % 40)) {
            let pair = [sized(&id.to_le_bytes()), 7_i64.to_le_bytes().into()].concat();
            assert_eq!(decode_state(None, b"", &pair), Some(json!([id, 7])));
        }
    }

    #[test]
    fn a_manifest_cannot_make_a_small_value_large() {
        let decoded = |name: &str| decode(&json!({ "list": { "fields": [[name, "text"]] } }), &sized(&sized(b"a")), 4);
        assert_eq!(decoded("name"), Some(json!([{ "name": "a" }])));
        assert_eq!(decoded(&"n".repeat(MAX_FIELD_NAME_BYTES + 1)), None);
    }
}
