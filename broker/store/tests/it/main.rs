//! The store on real files. Crashes and I/O errors are the simulator's part.

mod damage;
mod files;
mod full;
mod scattered;
mod space;

use sluice_engine::{Batch, ContentId};
use sluice_message::Message;
use sluice_store::Store;
use std::ops::Range;
use std::path::PathBuf;

/// A folder that lasts as long as the first value, and a store's path in it.
fn place() -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.redb");
    (folder, path)
}

fn message(id: u64, bytes: usize) -> Message {
    Message::new("", "queue", format!("<{id:06}>").repeat(bytes / 8)).unwrap()
}

fn records(ids: &Range<u64>) -> Vec<u8> {
    format!("records of {ids:?}").into()
}

fn batch(ids: Range<u64>, bytes: usize) -> Batch {
    let contents = ids.clone().map(|id| (ContentId(id), message(id, bytes))).collect();
    Batch { records: records(&ids), contents, ..Batch::default() }
}

fn freeing(ids: impl Iterator<Item = u64>) -> Batch {
    Batch { records: b"freed".into(), freed: ids.map(ContentId).collect(), ..Batch::default() }
}

fn read(store: &Store, ids: impl IntoIterator<Item = u64>) -> Vec<Option<Message>> {
    store.reader().read(&ids.into_iter().map(ContentId).collect::<Vec<_>>()).unwrap()
}

fn log(store: &mut Store) -> sluice_store::Result<Vec<Vec<u8>>> {
    let mut log = Vec::new();
    store.replay(|records| {
        log.push(records.to_vec());
        Ok(())
    })?;
    Ok(log)
}

fn idle(store: &mut Store) {
    while store.maintain().unwrap() {}
}
