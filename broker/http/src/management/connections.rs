//! Connections, their channels and their consumers. Without the right to monitor, users see only their own.

use crate::call::{Call, done, ok};
use crate::listing::{self, Listing};
use crate::problem::{Problem, Result};
use serde_json::{Value, json};
use sluice_engine::{ClientId, ConsumerInfo, SessionId, SessionInfo};
use sluice_runtime::ConnectionInfo;
use std::collections::{BTreeSet, HashMap};

/// Those that the user may see, within the vhost or of the user that the path names.
pub(super) async fn visible(call: &Call) -> Result<Vec<ConnectionInfo>> {
    let is = |parameter: &str, value: &String| call.parameters.get(parameter).is_none_or(|wanted| wanted == value);
    let mut connections = call.broker().all_connections().await?;
    connections.retain(|info| call.rights.sees_connection(info) && is("vhost", &info.vhost) && is("user", &info.user));
    Ok(connections)
}

async fn find(call: &Call, name: &str) -> Result<ConnectionInfo> {
    visible(call).await?.into_iter().find(|info| info.name == name).ok_or_else(|| Problem::missing("connection", name))
}

/// The connections of these clients. The other members are asked only if this node lacks one.
pub(super) async fn owners(call: &Call, clients: BTreeSet<ClientId>) -> Result<HashMap<ClientId, ConnectionInfo>> {
    let here: Option<Vec<_>> = clients.into_iter().map(|client| call.broker().connection(client)).collect();
    let connections = match here {
        Some(here) => here,
        None => call.broker().all_connections().await?,
    };
    Ok(connections.into_iter().map(|info| (info.id, info)).collect())
}

fn node<'a>(call: &'a Call, info: &'a ConnectionInfo) -> &'a str {
    info.node.as_deref().unwrap_or(&call.api.node)
}

/// The sessions of these connections. A vhost that is down has none.
async fn sessions(call: &Call, connections: &[ConnectionInfo]) -> HashMap<ClientId, Vec<SessionInfo>> {
    let only = if let [connection] = connections { Some(connection.id) } else { None };
    let mut by_client: HashMap<_, Vec<_>> = HashMap::new();
    for vhost in connections.iter().map(|info| info.vhost.as_str()).collect::<BTreeSet<_>>() {
        for session in call.broker().view(vhost).sessions(only).await.unwrap_or_default() {
            by_client.entry(session.client).or_default().push(session);
        }
    }
    by_client
}

fn state(info: &ConnectionInfo) -> &'static str {
    if info.blocked { "blocked" } else { "running" }
}

async fn to_json(call: &Call, connections: &[ConnectionInfo]) -> Vec<Value> {
    let sessions = sessions(call, connections).await;
    let show = |info: &ConnectionInfo| {
        let (spec, tls) = (&info.spec, info.spec.tls.as_ref());
        let given_name = spec.client_properties.get("connection_name").and_then(|name| name.as_str());
        json!({
            "name": info.name, "vhost": info.vhost, "user": info.user, "node": node(call, info),
            "type": "network", "state": state(info), "connected_at": info.connected_at,
            "protocol": spec.protocol, "auth_mechanism": spec.mechanism,
            "host": spec.local.map(|address| address.ip()), "port": spec.local.map(|address| address.port()),
            "peer_host": spec.peer.map(|address| address.ip()), "peer_port": spec.peer.map(|address| address.port()),
            "ssl": tls.is_some(), "ssl_protocol": tls.map(|tls| &tls.version), "ssl_cipher": tls.map(|tls| &tls.cipher),
            "peer_cert_subject": tls.and_then(|tls| tls.peer_name.as_ref()),
            "timeout": spec.heartbeat_seconds, "frame_max": spec.frame_max, "channel_max": spec.channel_max,
            "client_properties": spec.client_properties.to_json(),
            "user_provided_name": given_name.or(Some(&*spec.client_id).filter(|id| !id.is_empty())),
            "channels": sessions.get(&info.id).map_or(0, Vec::len),
            "recv_oct": info.received_bytes, "send_oct": info.sent_bytes,
        })
    };
    connections.iter().map(show).collect()
}

pub async fn list(call: Call) -> Result {
    listing::list(&call, to_json(&call, &visible(&call).await?).await).await
}

pub async fn get(call: Call) -> Result {
    let shown = to_json(&call, &[find(&call, call.path("connection")).await?]).await.pop();
    ok(Listing::of(&call.query)?.project(shown.unwrap_or_default()))
}

async fn close_each(call: &Call, connections: &[ConnectionInfo]) -> Result {
    if !call.rights.is_administrator() && connections.iter().any(|info| info.user != call.rights.user()) {
        return Err(Problem::denied("only an administrator may close another user's connection"));
    }
    let reason = call.headers.get("x-reason").map(|reason| String::from_utf8_lossy(reason.as_bytes()));
    let reason = reason.as_deref().unwrap_or("Closed via management plugin");
    call.broker().close_connections(connections, &reason[..reason.floor_char_boundary(200)]).await?;
    done()
}

pub async fn close(call: Call) -> Result {
    close_each(&call, &[find(&call, call.path("connection")).await?]).await
}

pub async fn close_all(call: Call) -> Result {
    if !call.rights.is_administrator() && call.path("user") != call.rights.user() {
        return Err(Problem::denied("only an administrator may close another user's connections"));
    }
    close_each(&call, &visible(&call).await?).await
}

fn channel_name(connection: &ConnectionInfo, session: SessionId) -> String {
    format!("{} ({})", connection.name, session.0)
}

fn channel_json(call: &Call, connection: &ConnectionInfo, session: &SessionInfo) -> Value {
    let peer = connection.spec.peer;
    json!({
        "name": channel_name(connection, session.session), "number": session.session.0,
        "vhost": connection.vhost, "user": connection.user, "node": node(call, connection), "state": state(connection),
        "connection_details": {
            "name": connection.name,
            "peer_host": peer.map(|address| address.ip()), "peer_port": peer.map(|address| address.port()),
        },
        "confirm": session.confirms, "transactional": session.uncommitted > 0,
        "consumer_count": session.consumers, "global_prefetch_count": session.shared_prefetch,
        "messages_unacknowledged": session.unacked, "messages_uncommitted": session.uncommitted,
        "message_stats": { "publish": session.published, "deliver_get": session.delivered },
    })
}

async fn channels_of(call: &Call, connections: &[ConnectionInfo]) -> Result {
    let sessions = sessions(call, connections).await;
    let of = |info| sessions_of(&sessions, info).iter().map(move |session| channel_json(call, info, session));
    let answer = listing::long_list(call, &mut connections.iter().flat_map(of))?;
    answer.await?
}

fn sessions_of<'a>(sessions: &'a HashMap<ClientId, Vec<SessionInfo>>, info: &ConnectionInfo) -> &'a [SessionInfo] {
    sessions.get(&info.id).map_or(&[], Vec::as_slice)
}

pub async fn channels(call: Call) -> Result {
    channels_of(&call, &visible(&call).await?).await
}

pub async fn connection_channels(call: Call) -> Result {
    channels_of(&call, &[find(&call, call.path("connection")).await?]).await
}

pub async fn channel(call: Call) -> Result {
    let name = call.path("channel");
    let missing = || Problem::missing("channel", name);
    let connection = find(&call, name.rsplit_once(" (").ok_or_else(missing)?.0).await.map_err(|_| missing())?;
    let view = call.broker().view(&connection.vhost);
    let sessions = view.sessions(Some(connection.id)).await?;
    let session = sessions.iter().find(|info| channel_name(&connection, info.session) == name).ok_or_else(missing)?;
    let mut consumers = view.consumers(None).await?;
    consumers.retain(|info| (info.client, info.session) == (session.client, session.session));
    let mut body = channel_json(&call, &connection, session);
    let show = |info| consumer(&call, &connection.vhost, info, Some(&connection));
    body["consumer_details"] = consumers.iter().map(show).collect();
    ok(body)
}

/// As in RabbitMQ, whoever sees a queue sees who consumes from it.
pub(super) fn consumer(call: &Call, vhost: &str, info: &ConsumerInfo, connection: Option<&ConnectionInfo>) -> Value {
    let channel = connection.map_or(json!({}), |connection| {
        let peer = connection.spec.peer;
        json!({
            "name": channel_name(connection, info.session), "number": info.session.0,
            "connection_name": connection.name, "user": connection.user, "node": node(call, connection),
            "peer_host": peer.map(|address| address.ip()), "peer_port": peer.map(|address| address.port()),
        })
    });
    json!({
        "consumer_tag": info.tag, "queue": { "name": info.queue, "vhost": vhost }, "channel_details": channel,
        "ack_required": !info.auto_ack, "exclusive": info.exclusive, "prefetch_count": info.prefetch,
        "active": info.active, "activity_status": if info.active { "up" } else { "waiting" },
        "messages_unacknowledged": info.unacked, "arguments": info.arguments.to_json(),
    })
}

pub async fn consumers(call: Call) -> Result {
    let all = call.gather(async |view| view.consumers(None).await).await?;
    let all: Vec<_> = all.into_iter().flat_map(|(vhost, infos)| std::iter::repeat(vhost).zip(infos)).collect();
    let owners = owners(&call, all.iter().map(|(_, info)| info.client).collect()).await?;
    let answer = {
        let mut items = all.iter().map(|(vhost, info)| consumer(&call, vhost, info, owners.get(&info.client)));
        listing::long_list(&call, &mut items)?
    };
    answer.await?
}
