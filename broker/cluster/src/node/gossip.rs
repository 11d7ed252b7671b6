//! Asks each other member how it is doing, and so knows who can be reached.

use super::{ALL_UPGRADED, ClusterNode};
use crate::chains::Chains;
use crate::format::peer::{Report, Request};
use crate::group::Group;
use crate::ids::{GroupId, NodeId, REGISTRY};
use crate::peer::{PeerConnection, within};
use futures_util::future::join;
use sluice_engine::FeatureLevel;
use sluice_runtime::Alarm;
use std::time::{Duration, Instant};
use std::{collections::HashMap, io, sync::Arc};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

const INTERVAL: Duration = Duration::from_millis(200);
/// A member is lost after this many election timeouts without an answer.
const SILENCE: u32 = 3;
/// So many entries are quicker to fetch than a whole log is to read.
const CLOSE_BEHIND: u64 = 64;

pub(super) struct Heard {
    pub report: Arc<Report>,
    asked: Instant,
    /// Cancelled when the member is lost, or has started again.
    lost: CancellationToken,
}

impl ClusterNode {
    pub fn report(&self) -> Report {
        let (broker, registry) = (self.member().broker(), self.registry());
        let (groups, generation) = (self.open_groups(), self.peers.history.lock().generation);
        Report {
            run: self.run,
            version: env!("CARGO_PKG_VERSION").into(),
            chains: self.own_chains().1.as_ref().clone(),
            low_on_disk: self.member().alarms().contains(&Alarm::Disk),
            directory_version: broker.directory().version(),
            members: registry.members.keys().copied().collect(),
            last_node: registry.last_node,
            groups: groups.iter().map(|group| (group.id, group.report())).collect(),
            feature_level: FeatureLevel::NEWEST,
            requested: self.member().requested_interceptors(),
            generation,
        }
    }

    /// The latest report of another member that can be reached.
    pub fn heard_from(&self, node: NodeId) -> Option<Arc<Report>> {
        self.heard.lock().get(&node).filter(|heard| !heard.lost.is_cancelled()).map(|heard| heard.report.clone())
    }

    /// Those of all the other members that can be reached.
    pub(super) fn reports(&self) -> Vec<(NodeId, Arc<Report>)> {
        let heard = self.heard.lock();
        let reachable = heard.iter().filter(|(_, heard)| !heard.lost.is_cancelled());
        reachable.map(|(node, heard)| (*node, heard.report.clone())).collect()
    }

    pub fn is_reachable(&self, node: NodeId) -> bool {
        node == self.id() || self.heard_from(node).is_some()
    }

    /// Whether another member has answered within the election timeout, long before it would count as lost.
    pub fn is_responsive(&self, node: NodeId) -> bool {
        let is_fresh = |heard: &Heard| heard.asked.elapsed() < self.settings.election_timeout;
        self.heard.lock().get(&node).is_some_and(|heard| is_fresh(heard) && !heard.lost.is_cancelled())
    }

    /// A token that is cancelled when the member is lost.
    pub fn when_lost(&self, node: NodeId) -> Result<CancellationToken, String> {
        let lost = self.heard.lock().get(&node).map(|heard| heard.lost.clone()).filter(|lost| !lost.is_cancelled());
        lost.ok_or_else(|| format!("the member {:?} cannot be reached", self.registry().name_of(node)))
    }

    /// Why a member should not be given the vhost to lead; for the registry's group, vhosts in general.
    pub fn cannot_lead(&self, group: GroupId, node: NodeId) -> Option<String> {
        match self.last_chains(node).filter(|_| self.is_reachable(node)) {
            Some(chains) => self.check_chains(group, &chains).err(),
            None => Some("it cannot be reached".into()),
        }
    }

    /// Also of a member that has been lost since.
    pub(super) fn last_chains(&self, node: NodeId) -> Option<Chains> {
        match node == self.id() {
            true => Some(self.own_chains().1.as_ref().clone()),
            false => self.heard.lock().get(&node).map(|heard| heard.report.chains.clone()),
        }
    }

    /// Whether a member would have to read the group's log before it could lead.
    pub(super) fn is_cold(&self, node: NodeId, group: GroupId) -> bool {
        match node == self.id() {
            true => self.group(group).ok().is_none_or(|group| group.is_cold()),
            false => self.heard_from(node).is_none_or(|report| report.groups.get(&group).is_none_or(|it| it.cold)),
        }
    }

    /// The best voter to take a group over from this node: one that has caught up, and leads few others.
    pub fn successor(&self, group: &Group) -> Option<NodeId> {
        let (own, registry) = (group.report(), self.registry());
        let placed = registry.placed(group.id);
        let fit = |(node, report): &(NodeId, Arc<Report>)| {
            let may_lead = group.id == REGISTRY || self.check_chains(group.id, &report.chains).is_ok();
            may_lead
                && own.voters.contains(node)
                && registry.members.contains_key(node)
                && report.groups.contains_key(&group.id)
        };
        let burden = |(node, report): &(NodeId, Arc<Report>)| {
            let lag = own.committed.saturating_sub(own.matched.get(node).copied().unwrap_or(0));
            let led = report.groups.values().filter(|group| group.serving).count();
            let is_unready = (lag > CLOSE_BEHIND, self.is_cold(*node, group.id));
            (is_unready, !placed.contains(node), lag, led, node.wrapping_add(group.id) % 7)
        };
        self.reports().into_iter().filter(fit).min_by_key(burden).map(|(node, _)| node)
    }

    pub(super) async fn gossip(self: Arc<Self>) {
        let (mut watched, mut changes) = (HashMap::new(), self.registry.subscribe());
        let (mut followed, mut settings) = (self.registry(), self.member().broker().settings());
        loop {
            let registry = changes.borrow_and_update().clone();
            registry.members.iter().for_each(|(&node, member)| self.peers.learn(node, &member.address, false));
            // A removed member counts for as long as it votes or leads.
            let groups = self.open_groups();
            let voters = groups.iter().flat_map(|group| group.raft.voter_ids());
            let voters = voters.filter(|&voter| self.peers.knows(voter));
            let others: Vec<_> =
                registry.members.keys().copied().chain(voters).filter(|&node| node != self.id()).collect();
            watched.retain(|node, _| others.contains(node));
            for node in others {
                watched.entry(node).or_insert_with(|| {
                    let unwatched = CancellationToken::new();
                    self.spawn(self.clone().watch(node, unwatched.clone()));
                    unwatched.drop_guard()
                });
            }
            self.member().set_peer_low_on_disk(self.reports().iter().any(|(_, report)| report.low_on_disk));
            let latest = self.member().broker().settings();
            let has_news = !Arc::ptr_eq(&settings, &latest) || !Arc::ptr_eq(&followed, &registry);
            (followed, settings) = (registry, latest);
            self.review(&groups, has_news).await;
            self.review_leaders();
            timeout(self.interval(), changes.changed()).await.ok();
        }
    }

    fn interval(&self) -> Duration {
        INTERVAL.min(self.settings.election_timeout / 5)
    }

    /// With `has_news`, an engine may have to take up new settings or a new registry.
    async fn review(&self, groups: &[Arc<Group>], has_news: bool) {
        let reachable = |(node, heard): (&NodeId, &Heard)| {
            (!heard.lost.is_cancelled()).then(|| (*node, heard.report.clone(), heard.asked))
        };
        let heard: Vec<_> = self.heard.lock().iter().filter_map(reachable).collect();
        for group in groups {
            if has_news && group.leader() == Some(self.id()) {
                group.wake().await;
            }
            self.check_log(group, &heard);
            group.review(&heard).await;
        }
    }

    /// It keeps a connection of its own, whose closing is the first sign of the member's end.
    async fn watch(self: Arc<Self>, node: NodeId, unwatched: CancellationToken) {
        let (patience, mut answered, mut reported) = (self.settings.election_timeout, Instant::now(), String::new());
        let (mut kept, mut suspected) = (None, None);
        while !unwatched.is_cancelled() {
            let (asked, was_open) = (Instant::now(), kept.is_some());
            match within(patience, self.ask_on(node, kept.take())).await {
                Ok((report, connection)) => {
                    self.member().compile_requested(&report.requested);
                    self.hear(node, report, asked);
                    (answered, reported, suspected) = (Instant::now(), String::new(), None);
                    let sought = join(self.when_sought(node), sleep(self.interval() / 5));
                    tokio::select! {
                        _ = timeout(self.interval(), kept.insert(connection).has_more()) => {}
                        _ = sought => {}
                    }
                }
                Err(error) if was_open && error.kind() != io::ErrorKind::TimedOut => {}
                Err(error) => {
                    self.peers.hang_up(node);
                    use io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, UnexpectedEof};
                    let is_gone =
                        [ConnectionRefused, ConnectionReset, BrokenPipe, UnexpectedEof].contains(&error.kind());
                    if (is_gone || answered.elapsed() >= SILENCE * patience) && reported != error.to_string() {
                        reported = error.to_string();
                        tracing::warn!("the member {:?} cannot be reached: {error}", self.registry().name_of(node));
                        self.heard.lock().get(&node).inspect(|heard| heard.lost.cancel());
                    }
                    if (is_gone || answered.elapsed() >= patience) && suspected < Some(is_gone) {
                        suspected = Some(is_gone);
                        self.replace(node, is_gone);
                    }
                    sleep(self.interval()).await;
                }
            }
        }
        self.heard.lock().remove(&node).inspect(|heard| heard.lost.cancel());
    }

    /// Seeks other leaders for the groups that the member leads.
    fn replace(&self, node: NodeId, is_gone: bool) {
        // A leader of the first release answers for as long as its lease lasts.
        let is_gone = is_gone && self.registry().feature_level >= ALL_UPGRADED;
        for group in self.open_groups().into_iter().filter(|group| group.leader() == Some(node)) {
            self.spawn(async move { group.replace(node, is_gone).await });
        }
    }

    async fn ask_on(&self, node: NodeId, open: Option<PeerConnection>) -> io::Result<(Report, PeerConnection)> {
        let mut connection = match open {
            Some(connection) => connection,
            None => self.peers.dial(node).await?,
        };
        Ok((self.check_report(connection.call(&Request::Report).await?)?, connection))
    }

    pub(super) async fn ask_for_report(&self, node: NodeId) -> io::Result<Report> {
        self.check_report(self.peers.call(node, &Request::Report, self.settings.election_timeout).await?)
    }

    /// A member that went back to an older Sluice than the cluster needs counts as lost.
    fn check_report(&self, report: Report) -> io::Result<Report> {
        self.registry().check_feature_level(report.feature_level).map(|()| report).map_err(io::Error::other)
    }

    fn hear(&self, node: NodeId, report: Report, asked: Instant) {
        let mut history = self.peers.history.lock();
        let seen = history.seen(node).max(report.generation);
        history.seen.insert(node, seen);
        drop(history);
        let mut heard = self.heard.lock();
        let before = heard.remove(&node);
        let lost = match before {
            Some(before) if before.report.run == report.run && !before.lost.is_cancelled() => before.lost,
            before => {
                before.inspect(|before| before.lost.cancel());
                tracing::info!("in touch with the member {:?}", self.registry().name_of(node));
                CancellationToken::new()
            }
        };
        heard.insert(node, Heard { report: Arc::new(report), asked, lost });
    }
}
