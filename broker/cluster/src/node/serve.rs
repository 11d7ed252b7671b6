//! Answers other members, and operators' commands.

use super::ClusterNode;
use crate::format::Format;
use crate::format::peer::{Applicant, Hello, Request};
use crate::ids::{GroupId, NodeId};
use crate::peer::{MAX_IDLE, PeerConnection, forward, snapshot, within};
use crate::raft::{Applied, Vote};
use crate::storage::blocking;
use sluice_engine::FeatureLevel;
use sluice_net::{Connection, Stream};
use sluice_runtime::{VhostId, member::ConnectRequest};
use std::{fmt::Display, io, sync::Arc};

#[derive(Clone, Copy)]
struct Dialler {
    /// `None` for an operator's command.
    member: Option<NodeId>,
    feature_level: FeatureLevel,
}

pub(super) async fn attend(node: Arc<ClusterNode>, connection: Connection) {
    let Connection { stream, peer, handshake_deadline, shutdown } = connection;
    let serving = async {
        let (connection, dialler) = tokio::time::timeout_at(handshake_deadline, welcome(&node, stream)).await??;
        answer_all(&node, dialler, connection).await
    };
    // The dialler reports why it was refused, once; here it would be logged for each attempt.
    if let Some(Err(error)) = shutdown.run_until_cancelled(serving).await {
        tracing::debug!(address = %peer.address, "a cluster connection ended: {error}");
    }
}

async fn welcome(node: &ClusterNode, stream: Stream) -> io::Result<(PeerConnection, Dialler)> {
    let mut connection = node.peers.secret().accept(stream).await?;
    let hello: Hello = connection.receive().await?;
    let outcome = node.check_lineage(&hello);
    let Hello { from, feature_level, .. } = hello;
    let outcome = outcome.and(from.iter().try_for_each(|_| node.registry().check_feature_level(feature_level)));
    connection.send(&outcome).await?;
    outcome.map_err(io::Error::other)?;
    let member = from.map(|(theirs, address)| {
        node.peers.learn(theirs.node, &address, true);
        theirs.node
    });
    Ok((connection, Dialler { member, feature_level }))
}

async fn answer_all(node: &Arc<ClusterNode>, dialler: Dialler, mut connection: PeerConnection) -> io::Result<()> {
    while within(2 * MAX_IDLE, connection.has_more()).await? {
        match (within(20 * MAX_IDLE, connection.receive()).await?, dialler.member) {
            (Request::Forward(group, client), Some(from)) => {
                return take_client(node, from, connection, group, client).await;
            }
            // Boxed, so that a forwarded client's task stays small.
            (request, _) => Box::pin(answer(node, dialler, &mut connection, request)).await?,
        }
    }
    Ok(())
}

async fn answer(
    node: &Arc<ClusterNode>,
    dialler: Dialler,
    connection: &mut PeerConnection,
    request: Request,
) -> io::Result<()> {
    let raft = |group| node.group(group).map(|group| group.raft.clone());
    match request {
        Request::Append(group, entries) => {
            reply(connection, async { raft(group)?.append_entries(entries).await.map_err(text) }).await
        }
        Request::Vote(group, vote) => {
            let allowed = node.group(group).and_then(|group| group.check_candidate(&vote, false));
            reply(connection, async { allowed.and(raft(group))?.vote(vote).await.map_err(text) }).await
        }
        Request::PreVote(group, vote) => {
            let allowed = node.group(group).and_then(|group| group.check_candidate(&vote, true));
            reply(connection, async { allowed.and(raft(group))?.pre_vote(vote).await.map_err(text) }).await
        }
        Request::TakeOver(group, offer) => {
            reply(connection, async { raft(group)?.handle_transfer_leader(offer).await.map_err(text) }).await
        }
        Request::Snapshot(group, vote, applied) => take_snapshot(node, connection, group, vote, applied).await,
        Request::Copy(group) => node.send_copy(connection, group).await,
        Request::Release(group, member) => reply(connection, node.release(group, member)).await,
        Request::Forward(..) => Err(io::Error::other("only a member forwards clients")),
        Request::Ask(group, query) => {
            reply(connection, async { Ok(node.member().answer(VhostId(group), query).await) }).await
        }
        Request::Report => reply(connection, async { Ok(node.report()) }).await,
        Request::Edit(edit) => reply(connection, node.propose_here(edit)).await,
        Request::HandOver(group, to) => reply(connection, async { node.group(group)?.hand_over(to).await }).await,
        Request::Join(member) => {
            let supported = node.registry().check_feature_level(dialler.feature_level);
            reply(connection, async {
                supported?;
                node.admit(member).await
            })
            .await
        }
        Request::Status => reply(connection, async { Ok(node.status()) }).await,
        Request::Remove(name) => reply(connection, node.remove(&name)).await,
        Request::Transfer { vhost, to } => reply(connection, node.transfer(vhost, to)).await,
        Request::Offer(candidate) => reply(connection, async { Ok(node.take_offer(candidate).await) }).await,
        Request::Module(digest) => reply(connection, async { Ok(node.member().module(&digest).await) }).await,
        Request::Bodies(group, ids) => {
            let storage = node.group(group).map(|group| group.storage.clone()).map_err(io::Error::other);
            connection.reply(blocking(move || storage?.sound_copies(&ids)).await.map_err(text)).await
        }
        Request::Node => connection.reply(Ok(node.member().broker().status())).await,
        Request::Connections => connection.reply(Ok(node.member().broker().connections())).await,
        Request::Close(ids, reason) => {
            ids.into_iter().for_each(|id| _ = node.member().broker().close_connection(id, &reason));
            connection.reply(Ok(())).await
        }
        Request::Usage(quota, except) => connection.reply(Ok(node.member().usage(&quota, except.as_deref()))).await,
        Request::Audit(question) => connection.reply(node.member().audit_entries(question).await.map_err(text)).await,
        Request::Standing => connection.reply(Ok(None::<Applicant>)).await,
    }
}

async fn reply<T: Format>(
    connection: &mut PeerConnection,
    work: impl Future<Output = Result<T, String>>,
) -> io::Result<()> {
    connection.reply(work.await).await
}

fn text(error: impl Display) -> String {
    error.to_string()
}

async fn take_snapshot(
    node: &ClusterNode,
    connection: &mut PeerConnection,
    group: GroupId,
    vote: Vote,
    applied: Applied,
) -> io::Result<()> {
    let group = node.group(group);
    connection.reply(group.clone().map(drop)).await?;
    let group = group.map_err(io::Error::other)?;
    let outcome = snapshot::receive(connection, &group.raft, group.storage.clone(), vote, applied).await;
    match &outcome {
        Ok(_) => tracing::info!("caught up on {} from a snapshot", group.name),
        Err(error) => tracing::warn!("a snapshot of {} was not received: {error}", group.name),
    }
    let failure = outcome.as_ref().err().map(text);
    connection.reply(outcome.map_err(text)).await?;
    failure.map_or(Ok(()), |why| Err(io::Error::other(why)))
}

async fn take_client(
    node: &ClusterNode,
    from: NodeId,
    mut connection: PeerConnection,
    group: GroupId,
    client: ConnectRequest,
) -> io::Result<()> {
    let can_reconnect = client.can_reconnect;
    let (link, lost) = match node.when_lost(from) {
        Ok(lost) => (Box::pin(node.admit_client(group, client)).await, lost),
        Err(why) => return connection.reply::<()>(Err(why)).await,
    };
    connection.reply(Ok(link.as_ref().map(drop).map_err(Clone::clone))).await?;
    let Ok(link) = link else { return Ok(()) };
    // Once the client's node is silent, what the client holds must go back to its queues.
    lost.run_until_cancelled(forward::attend(connection, link, can_reconnect)).await.unwrap_or(Ok(()))
}
