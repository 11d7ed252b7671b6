//! openraft's own suite, and what it cannot know about: bodies.

use super::{Log, Machine, Storage};
use crate::raft::{Applied, Changes, LeaderId, LogId, Proposal, RaftEntry, Types, Vote, changes_of};
use futures_util::stream;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt, RaftStateMachine};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{EntryPayload, RaftLogReader, StorageError};
use sluice_engine::{ContentId, FeatureLevel, Options};
use sluice_message::Message;
use std::sync::Arc;
use tempfile::TempDir;
use tokio::sync::watch;

struct Replica {
    storage: Arc<Storage>,
    folder: TempDir,
}

impl Replica {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { storage: Self::open(&folder), folder }
    }

    fn open(folder: &TempDir) -> Arc<Storage> {
        Storage::open(&folder.path().join("1.redb"), watch::Sender::default()).unwrap()
    }

    fn reopen(&mut self) {
        self.storage.close();
        self.storage = Self::open(&self.folder);
    }

    fn log(&self) -> Log {
        Log(self.storage.clone())
    }

    fn machine(&self) -> Machine {
        Machine(self.storage.clone())
    }

    async fn append(&self, entries: &[RaftEntry]) {
        self.log().blocking_append(entries.to_vec()).await.unwrap();
    }

    async fn apply(&self, entries: &[RaftEntry]) {
        self.machine().apply(stream::iter(entries.iter().map(|entry| Ok((entry.clone(), None))))).await.unwrap();
    }

    async fn bodies_in_log(&self) -> Vec<String> {
        let entries = self.log().try_get_log_entries(..).await.unwrap();
        let contents = entries.iter().filter_map(changes_of).flat_map(|changes| &changes.contents);
        contents.map(|(_, message)| String::from_utf8_lossy(message.body()).into()).collect()
    }

    fn stored(&self, id: u64) -> Option<String> {
        let message = self.storage.reader.borrow().read(&[ContentId(id)]).unwrap().pop().flatten();
        message.map(|message| String::from_utf8_lossy(message.body()).into())
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.storage.close();
    }
}

fn entry(term: u64, index: u64, contents: &[(u64, &str)], freed: &[u64]) -> RaftEntry {
    let content = |&(id, body): &(u64, &str)| (ContentId(id), Message::new("", "", body.to_owned()).unwrap());
    let changes = Changes {
        records: format!("records {index}").into(),
        contents: contents.iter().map(content).collect(),
        freed: freed.iter().copied().map(ContentId).collect(),
        ..Changes::default()
    };
    let log_id = LogId::new(LeaderId { term, node_id: 1 }, index);
    RaftEntry { log_id, payload: EntryPayload::Normal(Proposal::Changes(Arc::new(changes))) }
}

struct Fresh;

impl StoreBuilder<Types, Log, Machine, Replica> for Fresh {
    async fn build(&self) -> Result<(Replica, Log, Machine), StorageError<Types>> {
        let replica = Replica::new();
        let (log, machine) = (replica.log(), replica.machine());
        Ok((replica, log, machine))
    }
}

#[tokio::test]
async fn the_store_passes_openrafts_suite() {
    Suite::test_all(Fresh).await.unwrap();
}

#[tokio::test]
async fn a_body_is_stored_once_and_read_back_with_its_entry() {
    let (mut replica, large) = (Replica::new(), "x".repeat(1000));
    let entries = [entry(1, 0, &[(1, &large), (2, "b")], &[]), entry(1, 1, &[(3, "c")], &[2])];
    replica.append(&entries).await;
    replica.reopen();
    assert_eq!(replica.bodies_in_log().await, [&large, "b", "c"]);
    assert!(replica.storage.state.lock().sizes.iter().all(|&(_, size)| size < 100));

    replica.apply(&entries).await;
    drop(replica.storage.drained());
    assert_eq!(replica.storage.reader.borrow().sizes().contents, 2);
}

#[tokio::test]
async fn a_follower_that_restarts_learns_again_which_bodies_are_wanted() {
    let mut replica = Replica::new();
    // No record refers to the first body, so no queue holds it.
    let applied = RaftEntry {
        payload: EntryPayload::Normal(Proposal::Changes(Arc::new(Changes {
            contents: vec![(ContentId(1), Message::new("", "", "dead").unwrap())],
            ..Changes::default()
        }))),
        ..entry(1, 0, &[], &[])
    };
    replica.append(&[applied.clone(), entry(1, 1, &[(2, "pending")], &[])]).await;
    replica.apply(&[applied]).await;
    replica.reopen();
    assert_eq!(replica.storage.reader.borrow().sizes().contents, 2);
    replica.storage.stand_by(Options::default()).unwrap();
    assert_eq!((replica.storage.reader.borrow().sizes().contents, replica.stored(2)), (1, Some("pending".into())));
}

#[tokio::test]
async fn a_new_leader_may_use_the_ids_of_a_truncated_tail() {
    let mut replica = Replica::new();
    let kept = entry(1, 0, &[(1, "kept")], &[]);
    replica.append(&[kept.clone(), entry(1, 1, &[(2, "lost"), (3, "lost"), (4, "lost")], &[1])]).await;
    replica.reopen();
    replica.log().truncate_after(Some(kept.log_id)).await.unwrap();
    replica.append(&[entry(2, 1, &[(3, "new")], &[])]).await;
    replica.reopen();
    assert_eq!([1, 2, 3, 4].map(|id| replica.stored(id)), [Some("kept".into()), None, Some("new".into()), None]);
}

#[tokio::test]
async fn a_snapshot_keeps_the_receivers_vote_and_later_entries() {
    let (leader, mut follower) = (Replica::new(), Replica::new());
    let entries = [entry(1, 0, &[(1, "a")], &[]), entry(1, 1, &[(2, "b")], &[]), entry(1, 2, &[(3, "c")], &[])];
    leader.append(&entries[..2]).await;
    leader.apply(&entries[..1]).await;
    follower.log().save_vote(&Vote::new(7, 2)).await.unwrap();
    follower.append(&entries).await;

    let snapshot = leader.machine().get_current_snapshot().await.unwrap().unwrap();
    follower.machine().install_snapshot(&snapshot.meta, snapshot.snapshot).await.unwrap();
    follower.reopen();
    assert_eq!(follower.log().read_vote().await.unwrap(), Some(Vote::new(7, 2)));
    assert_eq!(follower.storage.applied().last, Some(entries[0].log_id));
    assert_eq!(follower.stored(1).as_deref(), Some("a"));
    assert_eq!(follower.bodies_in_log().await, ["b", "c"]);
}

#[tokio::test]
async fn a_snapshot_that_a_released_leader_sent_is_installed() {
    let (mut follower, last) = (Replica::new(), Some(entry(1, 0, &[], &[]).log_id));
    let sent = std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/golden/1.snapshot")).unwrap();
    let snapshot = follower.storage.receive(Applied { last, ..Applied::default() }, &sent[..]).unwrap();
    follower.machine().install_snapshot(&snapshot.meta, snapshot.snapshot).await.unwrap();
    follower.reopen();
    assert_eq!((follower.storage.applied().last, follower.stored(1).as_deref()), (last, Some("released")));
}

#[tokio::test]
async fn a_replica_remembers_the_highest_feature_level_of_its_batches() {
    let mut replica = Replica::new();
    let entries = [(0, FeatureLevel::NEWEST), (1, FeatureLevel::FIRST)].map(|(index, feature_level)| {
        let changes = Arc::new(Changes { feature_level, ..Changes::default() });
        RaftEntry { payload: EntryPayload::Normal(Proposal::Changes(changes)), ..entry(1, index, &[], &[]) }
    });
    replica.append(&entries).await;
    replica.apply(&entries).await;
    replica.reopen();
    assert_eq!(replica.storage.applied().feature_level, FeatureLevel::NEWEST);
}

#[tokio::test]
async fn a_long_log_is_trimmed_but_not_while_a_snapshot_is_sent() {
    let replica = Replica::new();
    let entries: Vec<_> = (0..super::KEPT_ENTRIES as u64 + 10).map(|index| entry(1, index, &[], &[])).collect();
    replica.append(&entries).await;
    replica.apply(&entries[..5]).await;
    assert_eq!(replica.storage.surplus(), Some(4));
    replica.apply(&entries[5..]).await;
    assert_eq!(replica.storage.surplus(), Some(9));

    let _sending = replica.machine().get_current_snapshot().await.unwrap();
    assert_eq!(replica.storage.surplus(), None);
}

#[tokio::test]
async fn recovery_leaves_the_bodies_of_a_batch_that_is_not_applied_yet() {
    let replica = Replica::new();
    let recover = || replica.storage.take_over(Options::default()).map(|_| replica.storage.step_down());
    let [blank, batch] = [0, 1].map(|index| entry(1, index, &[(1, "pending")], &[]));
    replica.append(&[RaftEntry { payload: EntryPayload::Blank, ..blank }]).await;
    recover().unwrap();
    replica.append(&[batch]).await;
    assert!(recover().is_err());
    assert_eq!(replica.stored(1).as_deref(), Some("pending"));
}

/// An engine's batches as entries: those that declare a queue, and then one for each of these messages.
fn published(bodies: &[&str]) -> Vec<RaftEntry> {
    use sluice_engine::{Access, ClientId, Command, Peer, Publish, QueueSpec, Recovery, Request, SessionId};
    let mut engine = Recovery::new(Options::default()).finish(Vec::new(), 1).unwrap();
    let declare = Request::DeclareQueue(QueueSpec { name: "q".into(), durable: true, ..QueueSpec::default() }.into());
    let publish = |body: &&str| {
        let mut message = Message::new("", "q", body.to_string()).unwrap();
        message.set_persistent(true);
        Request::Publish(Publish { message, mandatory: false, confirm: true })
    };
    let requests = [declare].into_iter().chain(bodies.iter().map(publish));
    let connect = Command::Connect(Peer { access: Access::full(), ..Peer::default() }.into());
    let commands = [connect].into_iter().chain(requests.map(|request| Command::Session(SessionId(1), request)));
    let store = |(command, index)| {
        assert!(engine.execute(ClientId(1), command).is_none());
        let batch = engine.take_batch().unwrap();
        engine.synced(batch.number);
        let changes = Arc::new(Changes::new(batch, 0, FeatureLevel::FIRST));
        RaftEntry { payload: EntryPayload::Normal(Proposal::Changes(changes)), ..entry(1, index, &[], &[]) }
    };
    commands.zip(0..).map(store).collect()
}

fn contents_at_takeover(replica: &Replica) -> Vec<u64> {
    let mut contents = Vec::new();
    replica.storage.take_over(Options::default()).unwrap().live_contents(|id| contents.push(id.0));
    contents
}

#[tokio::test]
async fn a_standby_takes_over_without_its_log_and_is_made_again_afterwards() {
    let (replica, entries) = (Replica::new(), published(&["a", "b"]));
    replica.storage.stand_by(Options::default()).unwrap();
    replica.append(&entries).await;
    replica.apply(&entries).await;
    // Behind its back, the log gets a piece that no recovery could read.
    let junk = sluice_engine::Batch { records: vec![0xff], ..Default::default() };
    replica.storage.drained().store().unwrap().commit(&junk).unwrap();
    assert!(replica.storage.is_warm());
    assert_eq!(contents_at_takeover(&replica), [1, 2]);

    replica.storage.stand_by(Options::default()).unwrap();
    assert!(!replica.storage.is_warm());
    replica.storage.step_down();
    assert!(replica.storage.stand_by(Options::default()).is_err());
    assert_eq!(*replica.storage.damage.borrow(), None, "its checksum is right");
}

#[tokio::test]
async fn a_snapshot_resets_the_standby() {
    let (leader, follower, entries) = (Replica::new(), Replica::new(), published(&["a", "b"]));
    leader.append(&entries).await;
    leader.apply(&entries).await;
    follower.storage.stand_by(Options::default()).unwrap();
    let snapshot = leader.machine().get_current_snapshot().await.unwrap().unwrap();
    follower.machine().install_snapshot(&snapshot.meta, snapshot.snapshot).await.unwrap();
    assert!(!follower.storage.is_warm());
    follower.storage.stand_by(Options::default()).unwrap();
    assert!(follower.storage.is_warm());
    assert_eq!(contents_at_takeover(&follower), [1, 2]);
}

#[tokio::test]
async fn a_new_leader_knows_of_a_body_that_its_entry_came_without() {
    let (replica, mut entries) = (Replica::new(), published(&["a", "b"]));
    let bare = changes_of(&entries[2]).unwrap().with_contents(Vec::new());
    entries[2].payload = EntryPayload::Normal(Proposal::Changes(Arc::new(bare)));
    replica.storage.stand_by(Options::default()).unwrap();
    replica.append(&entries).await;
    replica.apply(&entries).await;
    assert_eq!(contents_at_takeover(&replica), [1, 2]);
    assert_eq!(replica.storage.damaged(&[ContentId(1), ContentId(3)]).unwrap(), [ContentId(1)]);
    let mut snapshot = replica.machine().get_current_snapshot().await.unwrap().unwrap().snapshot;
    replica.storage.read_chunk(&mut snapshot, 1 << 20).unwrap();
    assert_eq!(snapshot.left_out(), [ContentId(1)]);
}

#[tokio::test]
async fn trimmed_entries_stay_gone_after_a_restart() {
    let (mut replica, entries) = (Replica::new(), [0, 1, 2].map(|index| entry(1, index, &[], &[])));
    replica.append(&entries).await;
    replica.reopen();
    for purged in &entries[..2] {
        replica.log().purge(purged.log_id).await.unwrap();
    }
    replica.reopen();
    let state = replica.storage.state.lock();
    assert_eq!((state.purged, Vec::from_iter(state.sizes.iter().map(|it| it.0))), (Some(entries[1].log_id), vec![2]));
}

#[tokio::test]
async fn bodies_are_read_only_when_their_entries_are_sent_and_only_in_that_term() {
    let (mut replica, leader) = (Replica::new(), Vote::new(2, 1));
    replica.append(&[entry(1, 0, &[(1, "a")], &[])]).await;
    replica.log().save_vote(&leader).await.unwrap();
    replica.reopen();
    let sizes = |entries: &[RaftEntry]| changes_of(&entries[0]).map(|it| (it.contents.len(), it.unread.len()));
    let bare = replica.log().limited_get_log_entries(0, 1).await.unwrap();
    assert_eq!(sizes(&bare), Some((0, 1)));
    assert_eq!(sizes(&replica.storage.add_bodies(leader.leader_id, bare.clone()).unwrap()), Some((1, 0)));
    replica.log().save_vote(&Vote::new(3, 2)).await.unwrap();
    assert!(replica.storage.add_bodies(leader.leader_id, bare).is_err());
}

#[tokio::test]
async fn a_damaged_key_is_not_taken_for_a_value_that_was_never_written() {
    let mut replica = Replica::new();
    replica.log().save_vote(&Vote::new(7, 1)).await.unwrap();
    while replica.storage.drained().store().unwrap().maintain().unwrap() {}
    replica.reopen();
    replica.storage.close();
    let (path, key) = (replica.folder.path().join("1.redb"), super::codec::VOTE);
    let mut bytes = std::fs::read(&path).unwrap();
    for at in Vec::from_iter((0..bytes.len()).filter(|&at| bytes[at] == key[0] && bytes[at..].starts_with(key))) {
        bytes[at + key.len() - 1] ^= 1;
    }
    std::fs::write(&path, bytes).unwrap();
    assert!(Storage::open(&path, watch::Sender::default()).is_err_and(|error| super::is_damage(&error)));
}
