//! From the protocol header to `connection.open-ok`.

use crate::wire::{HEARTBEAT_SECONDS, Wire};
use crate::{address::Address, fault::Fault, spec::End};
use sluice_amqp::limits::{FRAME_MAX, FRAME_MIN};
use sluice_amqp::output::{Output, Put};
use sluice_amqp::wire::{BRIDGE, Fields, Frame, FrameKind, MethodId};
use sluice_message::{Table, Value};

const HEARTBEAT: &[u8] = b"\x08\0\0\0\0\0\0\xCE";
const CAPABILITIES: [&str; 5] = [
    "authentication_failure_close",
    "basic.nack",
    "connection.blocked",
    "consumer_cancel_notify",
    "publisher_confirms",
];

pub struct Agreed {
    pub frame_max: u32,
    pub is_sluice: bool,
}

/// Another Sluice ends the earlier connection with this `identity`.
pub async fn run(wire: &mut Wire, end: &End, address: &Address, identity: &str) -> Result<Agreed, Fault> {
    wire.output.extend_from_slice(&sluice_amqp::PROTOCOL_HEADER);
    let start = expect(wire, MethodId::CONNECTION_START).await?;
    let mut fields = Fields(&start);
    let offered = fields.u16().and_then(|_version| fields.table())?;
    let is_sluice = offered.get("capabilities").and_then(Value::as_table).is_some_and(|it| it.get(BRIDGE).is_some());

    let properties = Table::new()
        .with("product", "Sluice bridge")
        .with("connection_name", identity)
        .with(BRIDGE, identity)
        .with("capabilities", CAPABILITIES.into_iter().map(|name| (name, true)).collect::<Table>());
    let guest = || "guest".to_owned();
    let (mechanism, response) = match (address.user(), address.password()) {
        (None, _) if end.cert_file.is_some() => ("EXTERNAL", String::new()),
        (user, password) => ("PLAIN", format!("\0{}\0{}", user.unwrap_or_else(guest), password.unwrap_or_else(guest))),
    };
    send(wire, MethodId::CONNECTION_START_OK, |put| {
        put.table(&properties).text(mechanism).long(response).text("en_US")
    });

    let tune = expect(wire, MethodId::CONNECTION_TUNE).await?;
    let mut fields = Fields(&tune);
    let frame_max = match fields.u16().and_then(|_channel_max| fields.u32())? {
        0 => FRAME_MAX,
        offered => offered.clamp(FRAME_MIN / 2, FRAME_MAX),
    };
    send(wire, MethodId::CONNECTION_TUNE_OK, |put| put.u16(1).u32(frame_max).u16(HEARTBEAT_SECONDS));
    wire.heartbeat = HEARTBEAT;
    let vhost = address.path().unwrap_or_else(|| "/".into());
    send(wire, MethodId::CONNECTION_OPEN, |put| put.text(&vhost).text("").u8(0));
    expect(wire, MethodId::CONNECTION_OPEN_OK).await?;

    let mut farewell = Output::new(FRAME_MIN);
    farewell.method(0, MethodId::CONNECTION_CLOSE, |put| put.u16(200).text("the bridge stops").u32(0));
    wire.farewell = farewell.frames().into();
    Ok(Agreed { frame_max, is_sluice })
}

fn send(wire: &mut Wire, id: MethodId, fields: impl FnOnce(Put) -> Put) {
    let mut output = Output::new(FRAME_MIN);
    output.method(0, id, fields);
    wire.output.extend_from_slice(output.frames());
}

/// The fields of the next method.
async fn expect(wire: &mut Wire, wanted: MethodId) -> Result<Vec<u8>, Fault> {
    let stranger = || Fault::new("the far side does not speak AMQP 0-9-1 there: check the port, and amqp or amqps");
    loop {
        let length = Frame::length(&wire.input, FRAME_MAX).map_err(|_| stranger())?;
        if length > wire.input.len() {
            wire.exchange(true).await?;
            continue;
        }
        let bytes = wire.input.split_to(length);
        let Some(Frame { kind: FrameKind::Method, payload, .. }) = Frame::take(&mut &bytes[..], FRAME_MAX)? else {
            continue;
        };
        return match MethodId::parse(payload)? {
            id if id == wanted => Ok(payload[4..].into()),
            MethodId::CONNECTION_CLOSE => Err(Fault(super::events::closing(Fields(&payload[4..]))?.error.text)),
            _ => Err(stranger()),
        };
    }
}
