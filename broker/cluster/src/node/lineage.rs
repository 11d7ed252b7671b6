//! Notices that this node's folder is not the one that its cluster knows: an old copy, or the start of a second cluster.

use super::ClusterNode;
use crate::format::peer::Hello;
use crate::group::{Group, Heard};
use crate::raft::LeaderId;
use crate::storage::blocking;
use std::{io, sync::Arc, time::Duration};

/// How often a busy member's generation rises. What it stored since then, only its leaders remember.
const GENERATION: Duration = Duration::from_secs(1);
const OLD_COPY: &str = "this folder is an old copy, which lacks what this member had stored";
const REMEDY: &str = "With `peers` in its config it joins again at its next start; otherwise run `sluice cluster join`. \
                      Only if that cluster is gone for good, run `sluice cluster init --force`";

impl ClusterNode {
    /// Why the dialler and this node must not talk.
    pub(super) fn check_lineage(&self, hello: &Hello) -> Result<(), String> {
        let Some((theirs, address)) = &hello.from else { return Ok(()) };
        let history = self.peers.history.lock().clone();
        if theirs.cluster != self.identity.cluster {
            if self.registry().members.len() == 1 && !history.forced {
                self.disown(&format!("this node began a new cluster, but is a member of the one that {address} is in"));
            }
            return Err("it belongs to another cluster".into());
        }
        if hello.to.is_some_and(|to| to != self.id()) {
            return Err("another member is at that address now".into());
        }
        match hello.generations {
            Some((_, seen)) if seen > history.generation => self.disown(OLD_COPY),
            Some((own, _)) if own < history.seen(theirs.node) => return Err("it knows this node from later".into()),
            _ => {}
        }
        self.disowned.borrow().clone().map_or(Ok(()), Err)
    }

    /// No entry that a replica has acknowledged leaves its log, unless a later leader replaces it.
    pub(super) fn check_log(&self, group: &Group, heard: &[Heard]) {
        let (vote, stored) = group.storage.position();
        let has_forgotten = heard.iter().any(|(node, report, _)| {
            report.groups.get(&group.id).is_some_and(|theirs| {
                let leader = LeaderId { term: theirs.term, node_id: *node };
                theirs.leader == Some(*node)
                    && vote.is_none_or(|vote| vote.leader_id <= leader)
                    && theirs.matched.get(&self.id()).is_some_and(|&acknowledged| acknowledged > stored)
            })
        });
        if has_forgotten {
            self.disown(OLD_COPY);
        }
    }

    /// From now on it takes no part in any group. It is written down before the node ends.
    fn disown(&self, why: &str) {
        let why = self.peers.history.lock().disowned.get_or_insert_with(|| format!("{why}. {REMEDY}")).clone();
        self.disowned.send_replace(Some(why));
    }

    pub(super) async fn keep_history(self: Arc<Self>) {
        let (mut written, mut promised) = (self.peers.history.lock().clone(), 0);
        loop {
            tokio::time::sleep(GENERATION).await;
            let promises = self.open_groups().iter().map(|group| group.storage.promises()).sum();
            let now = self.peers.history.lock().clone();
            if (promises != promised || now != written) && self.record(promises != promised).await {
                (written, promised) = (now, promises);
                written.generation = self.peers.history.lock().generation;
            }
        }
    }

    /// Writes the history, with the next generation if `advance`. False if that failed.
    pub(super) async fn record(&self, advance: bool) -> bool {
        let (member, peers, recording) = (self.member().clone(), self.peers.clone(), self.recording.clone());
        let writing = blocking(move || {
            let (_recording, mut next) = (recording.lock(), peers.history.lock().clone());
            next.generation += u64::from(advance);
            next.write(member.data_dir()).map_err(io::Error::other)?;
            peers.history.lock().generation = next.generation;
            Ok(())
        });
        writing.await.inspect_err(|error| tracing::debug!("cannot write the member's history: {error}")).is_ok()
    }
}
