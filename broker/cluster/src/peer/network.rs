//! openraft's network, over the peer protocol.

use super::{repair::Mender, snapshot};
use crate::format::Format;
use crate::format::peer::Request;
use crate::ids::NodeId;
use crate::raft::{RaftEntry, Types, Vote, changes_of, size_of_entry};
use crate::storage::{Image, blocking};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse};
use openraft::raft::{TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse};
use openraft::type_config::alias::SnapshotOf;
use openraft::{EmptyNode, RaftNetworkFactory, RaftNetworkV2};
use std::{io, time::Duration};

/// Entries get a further second for each this many bytes.
const SLOWEST_BYTES_PER_SECOND: usize = 1 << 20;

#[derive(Clone)]
pub struct Network {
    pub mender: Mender,
    pub patience: Duration,
}

pub struct Route {
    network: Network,
    to: NodeId,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Route;

    async fn new_client(&mut self, to: NodeId, _: &EmptyNode) -> Route {
        Route { network: self.clone(), to }
    }
}

impl Route {
    /// A new leader's openraft finds each follower's place by halving the log, and offers old entries at every step.
    /// The follower nearly always has them, so it is asked that before their bodies are read and sent. `None` if not.
    async fn ask_first(
        &self,
        request: &AppendEntriesRequest<Types>,
    ) -> Result<Option<AppendEntriesResponse<Types>>, RPCError<Types>> {
        let &AppendEntriesRequest { vote, leader_commit, .. } = request;
        let mut inherited = request.entries.iter().map(|entry| entry.log_id).filter(|id| id.leader_id < vote.leader_id);
        let Some(last) = inherited.next_back() else { return Ok(None) };
        let question = AppendEntriesRequest { vote, prev_log_id: Some(last), entries: Vec::new(), leader_commit };
        Ok(match self.call(Request::Append(self.network.mender.group, question), 0).await? {
            AppendEntriesResponse::Conflict => None,
            AppendEntriesResponse::Success => Some(AppendEntriesResponse::PartialSuccess(Some(last))),
            answer => Some(answer),
        })
    }

    async fn with_bodies(&self, vote: Vote, entries: Vec<RaftEntry>) -> io::Result<Vec<RaftEntry>> {
        let unread = |entries: &[RaftEntry]| -> Vec<_> {
            entries.iter().filter_map(changes_of).flat_map(|changes| changes.unread.iter().copied()).collect()
        };
        if unread(&entries).is_empty() {
            return Ok(entries);
        }
        let storage = self.network.mender.storage.clone();
        let entries = blocking(move || storage.add_bodies(vote.leader_id, entries)).await?;
        self.network.mender.check_whole(unread(&entries)).await.map(|()| entries)
    }

    async fn call<T: Format>(&self, request: Request, bytes: usize) -> Result<T, RPCError<Types>> {
        let patience = self.network.patience + Duration::from_secs((bytes / SLOWEST_BYTES_PER_SECOND) as u64);
        self.network
            .mender
            .peers
            .call(self.to, &request, patience)
            .await
            .map_err(|error| Unreachable::new(&error).into())
    }
}

impl RaftNetworkV2<Types> for Route {
    type SnapshotData = Image;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        if let Some(answer) = self.ask_first(&request).await? {
            return Ok(answer);
        }
        let offered = request.entries.len();
        let entries =
            self.with_bodies(request.vote, request.entries).await.map_err(|error| Unreachable::new(&error))?;
        let (bytes, last) = (entries.iter().map(size_of_entry).sum(), entries.last().map(|entry| entry.log_id));
        let (is_part, request) = (entries.len() < offered, AppendEntriesRequest { entries, ..request });
        Ok(match self.call(Request::Append(self.network.mender.group, request), bytes).await? {
            AppendEntriesResponse::Success if is_part => AppendEntriesResponse::PartialSuccess(last),
            answer => answer,
        })
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.call(Request::Vote(self.network.mender.group, request), 0).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.call(Request::PreVote(self.network.mender.group, request), 0).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        self.call(Request::TakeOver(self.network.mender.group, request), 0).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: SnapshotOf<Types, Image>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let Network { mender, patience } = &self.network;
        tokio::select! {
            closed = cancel => Err(closed.into()),
            sent = snapshot::send(mender, self.to, *patience, vote, snapshot.snapshot) => {
                sent.map_err(|error| Unreachable::new(&error).into())
            }
        }
    }
}
