//! Asks the other members what only they know: their alarms, their connections and their audit trails.

use super::ClusterNode;
use crate::format::{Format, peer::Request};
use crate::{ids::NodeId, registry::MemberAddress};
use bytes::Bytes;
use futures_util::future::join_all;
use sluice_engine::ClientId;
use sluice_runtime::member::{Quota, Usage};
use sluice_runtime::{ConnectionInfo, Error, NodeStatus};
use std::{io, time::Duration};

const PATIENCE: Duration = Duration::from_secs(10);
/// A search waits this long for a member.
const AUDIT_PATIENCE: Duration = Duration::from_secs(2);

impl ClusterNode {
    pub(super) async fn node_statuses(&self) -> Vec<(String, NodeStatus)> {
        let answers = self.survey(&Request::Node, self.settings.election_timeout).await;
        answers.into_iter().filter_map(|(name, answer)| Some((name, answer.ok()?))).collect()
    }

    pub(super) async fn connections(&self) -> Result<Vec<ConnectionInfo>, Error> {
        let mut all = Vec::new();
        for (name, answer) in self.survey::<Vec<ConnectionInfo>>(&Request::Connections, PATIENCE).await {
            all.extend(answer?.into_iter().map(|info| ConnectionInfo { node: Some(name.clone()), ..info }));
        }
        Ok(all)
    }

    pub(super) async fn usages(&self, quota: Quota, except: Option<String>) -> Vec<Usage> {
        let answers = self.survey(&Request::Usage(quota, except), self.settings.election_timeout).await;
        answers.into_iter().filter_map(|(_, answer)| answer.ok()).collect()
    }

    pub(super) async fn close_connections(&self, ids: Vec<ClientId>, reason: String) -> Result<(), Error> {
        self.survey(&Request::Close(ids, reason), PATIENCE).await.into_iter().try_for_each(|(_, answer)| answer)
    }

    pub(super) async fn audit_entries(&self, question: Bytes) -> Vec<(String, Bytes)> {
        let answers = self.survey(&Request::Audit(question), AUDIT_PATIENCE).await;
        answers.into_iter().filter_map(|(name, answer)| Some((name, answer.ok()?))).collect()
    }

    /// By name. It leaves out a member that is lost, even meanwhile, and one whose release lacks the request.
    async fn survey<T: Format>(&self, request: &Request, patience: Duration) -> Vec<(String, Result<T, Error>)> {
        let registry = self.registry();
        let ask = |(&node, member): (&NodeId, &MemberAddress)| {
            let name = member.name.clone();
            async move {
                let lost = self.when_lost(node).ok()?;
                match lost.run_until_cancelled(self.peers.call(node, request, patience)).await? {
                    Ok(answer) => Some((name, Ok(answer))),
                    Err(error) if error.kind() == io::ErrorKind::Unsupported => None,
                    Err(error) => {
                        let error = Error::Unavailable(format!("the member {name:?} did not answer: {error}"));
                        Some((name, Err(error)))
                    }
                }
            }
        };
        let asking: Vec<_> = registry.members.iter().map(ask).collect();
        let mut answers: Vec<_> = join_all(asking).await.into_iter().flatten().collect();
        answers.sort_by(|one, other| one.0.cmp(&other.0));
        answers
    }
}
