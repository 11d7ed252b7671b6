//! The routing key says what to try. The answer takes the body's place.

#[macro_use]
extern crate sluice_sdk;

use hmac::{Hmac, KeyInit, Mac};
use prost::Message as _;
use rand::RngExt;
use regex::Regex;
use sha2::{Digest, Sha256};
use sluice_sdk::prelude::*;
use std::sync::LazyLock;

const EMAIL: &str = r"(?i)\b(?<name>[\w.+-]+)@(?<host>\w[\w-]*(\.\w[\w-]*)+)\b";
static EMAILS: LazyLock<Regex> = LazyLock::new(|| Regex::new(EMAIL).unwrap());

#[derive(Config)]
struct Everyday {}

#[derive(prost::Message)]
struct Order {
    #[prost(uint32, tag = "1")]
    count: u32,
    #[prost(string, tag = "2")]
    item: String,
}

#[interceptor]
impl Interceptor for Everyday {
    fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
        let (body, now) = (str::from_utf8(message.body())?, queue.wall_clock());
        let answer = match message.routing_key().as_str() {
            "regex" => {
                let calls = queue.state().get("calls").unwrap_or(0) + 1;
                queue.state().put("calls", &calls);
                format!("{calls}: {}", EMAILS.replace_all(body, "…@$host"))
            }
            "regex each time" => Regex::new(EMAIL)?.is_match(body).to_string(),
            "uuid" => uuid::Uuid::new_v4().to_string(),
            "rand" => rand::rng().random_range(0..u64::MAX).to_string(),
            "chrono" => now.convert::<chrono::DateTime<chrono::Utc>>()?.format("%A %F").to_string(),
            "jiff" => now.convert::<jiff::Timestamp>()?.in_tz("Asia/Tokyo")?.to_string(),
            "serde_json" => {
                let order: serde_json::Value = serde_json::from_str(body)?;
                serde_json::json!({ "items": order["items"].as_array().map(Vec::len) }).to_string()
            }
            "sha2" => hex(&Sha256::digest(body)),
            "hmac" => hex(&Hmac::<Sha256>::new_from_slice(b"Jefe")?.chain_update(body).finalize().into_bytes()),
            "prost" => {
                let order = Order::decode(body.as_bytes())?;
                hex(&Order { count: order.count + 1, ..order }.encode_to_vec())
            }
            "std clock" => format!("{:?}", std::time::SystemTime::now()),
            "instant" => format!("{:?}", std::time::Instant::now()),
            "chrono clock" => chrono::Utc::now().to_string(),
            "jiff clock" => jiff::Timestamp::now().to_string(),
            "uuid clock" => uuid::Uuid::now_v7().to_string(),
            "print" => {
                println!("in the hook: {body}");
                say(body)
            }
            "panic" => divide(body.len()),
            _ => return Err(Error::new("no such case")),
        };
        message.set_body(answer);
        Ok(Enqueue::Pass)
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn say(text: &str) -> String {
    eprintln!("in a function: {text}");
    dbg!(text.len()).to_string()
}

#[inline(never)]
fn divide(by: usize) -> String {
    (100 / by).to_string()
}
