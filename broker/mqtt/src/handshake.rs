//! CONNECT and CONNACK.

use crate::codec::{Codec, MAX_PACKET_BYTES};
use crate::session::{self, Client, End, Will};
use rmqtt_codec::error::DecodeError;
use rmqtt_codec::v5::{Connect, ConnectAck, ConnectAckReason as Reason, DisconnectReasonCode, Packet};
use rmqtt_codec::version::ProtocolVersion;
use sluice_connection::mapping::MAX_HEAD_BYTES;
use sluice_connection::{ClientConnection, Credentials, Heartbeat, Refusal, Socket, log_in, unique_name};
use sluice_runtime::{Broker, ConnectionSpec, Error, Link, View};
use std::time::Duration;

type Refused = (Reason, String);

struct Admitted {
    link: Link,
    vhost: View,
    connect: Connect,
    will: Option<Will>,
    ack: ConnectAck,
}

/// Answers the CONNECT. `None` if the connection is over.
pub(crate) async fn run(broker: &Broker, mut socket: Socket) -> Option<Client> {
    // Until the version is known, the refusal that every version understands is that of 3.1.1.
    let mut codec = Codec::new(ProtocolVersion::MQTT3);
    let admitted = match read_connect(&mut socket, &mut codec).await? {
        Ok(connect) => admit(broker, &socket, codec.protocol(), *connect).await,
        Err(refused) => Err(refused),
    };
    let Admitted { link, vhost, connect, will, mut ack } = match admitted {
        Ok(admitted) => admitted,
        Err(refused) => return refuse(socket, codec, refused).await,
    };
    let max_packet_bytes = (broker.max_message_bytes() + MAX_HEAD_BYTES).min(MAX_PACKET_BYTES as usize) as u32;
    codec.set_max_received_bytes(max_packet_bytes);
    ack.max_packet_size = Some(max_packet_bytes);
    let keep_alive = (connect.keep_alive > 0).then(|| Duration::from_millis(1500 * u64::from(connect.keep_alive)));
    let connection =
        ClientConnection::new(socket, link, Heartbeat { silent_after: keep_alive, ..Heartbeat::default() });
    let mut client = Client::new(connection, codec, &connect, will, broker.max_message_bytes());
    match client.start(&vhost, connect.clean_start, ack).await {
        Ok(()) => Some(client),
        Err(end) => {
            let (socket, codec) = client.abandon();
            let End { code, text, .. } = end;
            let forbidden = code == DisconnectReasonCode::NotAuthorized;
            refuse(socket, codec, (if forbidden { Reason::NotAuthorized } else { Reason::ServerUnavailable }, text))
                .await
        }
    }
}

async fn read_connect(socket: &mut Socket, codec: &mut Codec) -> Option<Result<Box<Connect>, Refused>> {
    *codec = loop {
        match Codec::detect(socket.input()) {
            Ok(Some(codec)) => break codec,
            Ok(None) => socket.read_handshake().await.then_some(())?,
            Err(error) => return Some(Err(malformed(&error))),
        }
    };
    loop {
        match codec.decode(socket.input()) {
            Ok(Some(Packet::Connect(connect))) => return Some(Ok(connect)),
            Ok(Some(_)) => return Some(Err((Reason::ProtocolError, "expected CONNECT".into()))),
            Ok(None) => socket.read_handshake().await.then_some(())?,
            Err(error) => return Some(Err(malformed(&error))),
        }
    }
}

fn malformed(error: &DecodeError) -> Refused {
    let reason = match error {
        DecodeError::InvalidProtocol | DecodeError::UnsupportedProtocolLevel => Reason::UnsupportedProtocolVersion,
        DecodeError::InvalidClientId => Reason::ClientIdentifierNotValid,
        DecodeError::MaxSizeExceeded { .. } => Reason::PacketTooLarge,
        _ => Reason::MalformedPacket,
    };
    (reason, format!("bad CONNECT: {error}"))
}

async fn admit(broker: &Broker, socket: &Socket, protocol: &str, mut connect: Connect) -> Result<Admitted, Refused> {
    if connect.auth_method.is_some() {
        return Err((Reason::BadAuthenticationMethod, "enhanced authentication is not supported".into()));
    }
    if connect.client_id.len() > session::MAX_CLIENT_ID_BYTES || connect.client_id.contains('\0') {
        let text = format!("a client id is at most {} bytes, without NUL", session::MAX_CLIENT_ID_BYTES);
        return Err((Reason::ClientIdentifierNotValid, text));
    }
    let will = connect.last_will.take().map(|will| Will::new(will, broker.max_message_bytes())).transpose()?;
    let mut ack = ConnectAck { topic_alias_max: session::MAX_TOPIC_ALIASES, ..ConnectAck::default() };
    if connect.client_id.is_empty() {
        connect.client_id = unique_name().into();
        ack.assigned_client_id = Some(connect.client_id.clone());
    }
    // As in RabbitMQ, `VHOST:USER` chooses a vhost.
    let (vhost, user) = match connect.username.as_deref().map(|name| (name, name.rsplit_once(':'))) {
        Some((_, Some((vhost, user)))) => (vhost, Some(user)),
        other => ("/", other.map(|(name, _)| name)),
    };
    let password = connect.password.as_deref().unwrap_or_default();
    let credentials = Credentials { user: user.filter(|user| !user.is_empty()), password, vhost };
    let spec = ConnectionSpec {
        protocol: protocol.into(),
        client_id: connect.client_id.to_string(),
        take_over: true,
        heartbeat_seconds: connect.keep_alive.into(),
        client_properties: connect.user_properties.iter().map(|(name, value)| (&**name, &**value)).collect(),
        ..ConnectionSpec::default()
    };
    let link = log_in(broker, socket, credentials, spec).await.map_err(|refusal| match refusal {
        Refusal::Credentials => (Reason::BadUserNameOrPassword, "wrong user name or password".into()),
        Refusal::Vhost(Error::Unavailable(text)) => (Reason::ServerUnavailable, text),
        Refusal::Vhost(Error::Refused(error)) if error.is_for_a_limit() => (Reason::QuotaExceeded, error.text),
        Refusal::Vhost(error) => (Reason::NotAuthorized, error.to_string()),
    })?;
    Ok(Admitted { link, vhost: broker.view(vhost), connect, will, ack })
}

async fn refuse(mut socket: Socket, mut codec: Codec, (reason_code, text): Refused) -> Option<Client> {
    tracing::info!(peer = %socket.peer, "refusing an MQTT connection: {text:?}");
    let ack = ConnectAck { reason_code, reason_string: codec.reason(&text), ..ConnectAck::default() };
    codec.encode(Packet::ConnectAck(ack.into()), &mut socket.output().bytes);
    socket.close().await;
    None
}
