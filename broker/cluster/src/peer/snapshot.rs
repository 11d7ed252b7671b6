//! Streams a snapshot from one store into a file beside another, a chunk at a time.

use super::connection::{PeerConnection, within};
use super::repair::Mender;
use crate::format::peer::Request;
use crate::ids::NodeId;
use crate::raft::{Applied, Types, Vote};
use crate::storage::{Image, Raft, Storage, blocking};
use bytes::{Buf, Bytes};
use openraft::raft::SnapshotResponse;
use std::io::{self, Read};
use std::{sync::Arc, time::Duration};
use tokio::sync::mpsc;

const CHUNK_BYTES: usize = 1 << 20;
/// For one chunk.
const PATIENCE: Duration = Duration::from_secs(15);
/// The receiver syncs the whole file before it answers, for which it gets a further second for each this many bytes.
/// One that lost its power meanwhile gets no other snapshot until that time is up.
const SLOWEST_SYNC_BYTES_PER_SECOND: u64 = 16 << 20;

pub(super) async fn send(
    mender: &Mender,
    to: NodeId,
    patience: Duration,
    vote: Vote,
    image: Image,
) -> io::Result<SnapshotResponse<Types>> {
    let mut connection = within(patience, mender.peers.connect(to)).await?;
    within(patience, connection.call::<()>(&Request::Snapshot(mender.group, vote, image.applied.clone()))).await?;
    let bytes = write_chunks(mender, &mut connection, image).await?;
    within(PATIENCE + Duration::from_secs(bytes / SLOWEST_SYNC_BYTES_PER_SECOND), connection.answer()).await
}

/// Returns how many bytes there were.
pub async fn write_chunks(mender: &Mender, connection: &mut PeerConnection, mut image: Image) -> io::Result<u64> {
    let mut bytes = 0;
    loop {
        let storage = mender.storage.clone();
        let chunk;
        (chunk, image) =
            blocking(move || Ok((Bytes::from(storage.read_chunk(&mut image, CHUNK_BYTES)?), image))).await?;
        if chunk.is_empty() {
            // Without the empty chunk, the receiver installs nothing.
            mender.check_whole(image.left_out().into()).await?;
            return within(PATIENCE, connection.send(&chunk)).await.map(|()| bytes);
        }
        bytes += chunk.len() as u64;
        within(PATIENCE, connection.send(&chunk)).await?;
    }
}

pub async fn receive(
    connection: &mut PeerConnection,
    raft: &Raft,
    storage: Arc<Storage>,
    vote: Vote,
    applied: Applied,
) -> io::Result<SnapshotResponse<Types>> {
    let snapshot = read_chunks(connection, move |bytes| storage.receive(applied, bytes)).await?;
    raft.install_full_snapshot(vote, snapshot).await.map_err(io::Error::other)
}

/// `write` may block. What it makes counts only if the sender ends the snapshot.
pub async fn read_chunks<T: Send + 'static>(
    connection: &mut PeerConnection,
    write: impl FnOnce(Chunks) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let (chunks, arriving) = mpsc::channel(2);
    let writing = blocking(move || write(Chunks { arriving, current: Bytes::new() }));
    let reading = async move {
        loop {
            let chunk: Bytes = within(PATIENCE, connection.receive()).await?;
            if chunk.is_empty() || chunks.send(chunk).await.is_err() {
                return Ok::<_, io::Error>(());
            }
        }
    };
    let (read, written) = tokio::join!(reading, writing);
    read.and(written)
}

pub struct Chunks {
    arriving: mpsc::Receiver<Bytes>,
    current: Bytes,
}

impl Read for Chunks {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.current.is_empty() {
            self.current = self.arriving.blocking_recv().unwrap_or_default();
        }
        (&mut self.current).reader().read(out)
    }
}
