//! A member's part in deployed interceptors: their modules travel apart from the directory that names them.

use super::ClusterNode;
use crate::format::{Format, fingerprint, peer::Request};
use crate::ids::{GroupId, NodeId};
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::{future::join_all, stream::FuturesUnordered};
use sluice_engine::{ErrorKind, FeatureLevel, InterceptorSpec};
use sluice_runtime::{Directory, Error, member::Candidate};
use std::{collections::BTreeSet, sync::Arc, time::Duration};
use tokio::time::{sleep, timeout};

/// The first level at which members can read a directory with deployed interceptors.
const DEPLOYS: FeatureLevel = FeatureLevel(2);
/// For a member to receive a module, and to compile it.
const PATIENCE: Duration = Duration::from_secs(300);
const RETRY: Duration = Duration::from_millis(20);

/// The hash of the settings that a member made of a candidate, or why it refused.
type Taken = Result<String, String>;

impl ClusterNode {
    pub(super) fn check_can_deploy(&self) -> Result<(), Error> {
        let registry = self.registry();
        if registry.feature_level >= DEPLOYS {
            return Ok(());
        }
        let may_be_old = |node: &&NodeId| self.heard_from(**node).is_none_or(|report| report.feature_level < DEPLOYS);
        let old = registry.members.keys().filter(|&&node| node != self.id()).filter(may_be_old);
        let old: Vec<_> = old.map(|&node| registry.name_of(node)).collect();
        Err(Error::Unavailable(format!(
            "a deploy needs a newer Sluice on every member: finish upgrading the cluster (not yet upgraded: {old:?})"
        )))
    }

    pub(super) async fn offer(&self, candidate: Candidate, spec: &InterceptorSpec) -> Result<(), Error> {
        let (registry, own, request) = (self.registry(), fingerprint::of_settings(spec), Request::Offer(candidate));
        let others: Vec<_> = registry.members.keys().copied().filter(|&node| node != self.id()).collect();
        let answers = join_all(others.iter().map(|&node| self.while_reachable::<Taken>(node, &request))).await;
        let mut stored = 1;
        for (&node, answer) in others.iter().zip(answers) {
            let why = match answer {
                None => continue,
                Some(Ok(theirs)) if theirs == own => {
                    stored += 1;
                    continue;
                }
                Some(Ok(_)) => "a secret that it names has another value there".into(),
                Some(Err(why)) => why,
            };
            let text = format!("the member {:?} cannot run it: {why}", registry.name_of(node));
            return Err(ErrorKind::PreconditionFailed.with(text).into());
        }
        let all = registry.members.len();
        match 2 * stored > all {
            true => Ok(()),
            false => Err(Error::Unavailable(format!("only {stored} of {all} members took the module: no majority"))),
        }
    }

    pub(super) async fn take_offer(&self, candidate: Candidate) -> Taken {
        let spec = self.member().take_candidate(candidate).await;
        spec.map(|spec| fingerprint::of_settings(&spec)).map_err(|error| error.to_string())
    }

    pub(super) async fn fetch_module(&self, digest: String) -> Option<Bytes> {
        let request = Request::Module(digest);
        for (node, _) in self.reports() {
            if let Some(Some(wasm)) = self.while_reachable(node, &request).await {
                return Some(wasm);
            }
        }
        None
    }

    async fn while_reachable<T: Format>(&self, node: NodeId, request: &Request) -> Option<T> {
        self.when_lost(node).ok()?.run_until_cancelled(self.peers.call(node, request, PATIENCE)).await?.ok()
    }

    /// Waits until a majority of the group's voters say that they have this node's directory.
    ///
    /// Any two majorities share a member. So no leader acts on an older directory than an earlier leader did, which
    /// would let messages past an interceptor, or give one state that a later version has migrated.
    pub(super) async fn agreed_directory(&self, group: GroupId) -> Arc<Directory> {
        loop {
            let directory = self.member().broker().directory();
            let voters = self.group(group).map(|group| group.report().voters).unwrap_or_default();
            if timeout(self.settings.election_timeout, self.have_directory(&voters, directory.version())).await
                == Ok(true)
            {
                return directory;
            }
            sleep(RETRY).await;
        }
    }

    /// Whether most of them do.
    async fn have_directory(&self, voters: &BTreeSet<NodeId>, version: u64) -> bool {
        let mut answers = FuturesUnordered::new();
        for &node in voters {
            answers.push(async move {
                node == self.id() || self.ask_for_report(node).await.is_ok_and(|it| it.directory_version == version)
            });
        }
        let mut agreeing = 0;
        while 2 * agreeing <= voters.len() {
            let Some(agrees) = answers.next().await else { return false };
            agreeing += usize::from(agrees);
        }
        true
    }
}
