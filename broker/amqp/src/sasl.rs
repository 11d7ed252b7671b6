//! The ways to log in.

use crate::exception::{Code, Exception};
use sluice_connection::authenticate;
use sluice_message::RawTable;
use sluice_net::Peer;
use sluice_runtime::{Broker, Login};

/// Those that this peer may use, as `connection.start` lists them.
pub fn mechanisms(peer: &Peer) -> &'static str {
    match peer.certificate_name() {
        Some(_) => "PLAIN AMQPLAIN ANONYMOUS EXTERNAL",
        None => "PLAIN AMQPLAIN ANONYMOUS",
    }
}

pub async fn log_in(broker: &Broker, peer: &Peer, mechanism: &str, response: &[u8]) -> Result<Login, Exception> {
    let (user, password) = match (mechanism, peer.certificate_name()) {
        ("EXTERNAL", Some(_)) => (None, &[][..]),
        _ => credentials(mechanism, response).map(|(user, password)| (Some(user), password))?,
    };
    authenticate(broker, peer, "amqp", user, password).await.map_err(|_| {
        Code::AccessRefused.with(format!(
            "Login was refused using authentication mechanism {mechanism}. For details see the broker logfile."
        ))
    })
}

fn credentials<'a>(mechanism: &str, response: &'a [u8]) -> Result<(&'a str, &'a [u8]), Exception> {
    let found = match mechanism {
        "PLAIN" => plain(response),
        "AMQPLAIN" => amqplain(response),
        // As in RabbitMQ, this stands for the default user, who is let in only from loopback.
        "ANONYMOUS" => Some(("guest", &b"guest"[..])),
        _ => return Err(Code::CommandInvalid.with(format!("unknown authentication mechanism '{mechanism}'"))),
    };
    found.ok_or_else(|| Code::SyntaxError.with(format!("the {mechanism} response is malformed")))
}

/// An identity to act as, which is ignored, then the user and the password, with a NUL between them.
fn plain(response: &[u8]) -> Option<(&str, &[u8])> {
    let mut parts = response.splitn(3, |byte| *byte == 0).skip(1);
    Some((str::from_utf8(parts.next()?).ok()?, parts.next()?))
}

/// The entries of a table.
fn amqplain(response: &[u8]) -> Option<(&str, &[u8])> {
    let table = RawTable::parse(response).ok()?;
    Some((table.get(b"LOGIN")?.as_str()?, table.get(b"PASSWORD")?.as_bytes()?))
}
