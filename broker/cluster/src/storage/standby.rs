//! Keeps a follower's standby level with its store, and the store's contents level with the standby. Each method
//! blocks, but holds appends up only for a moment.

use super::writer::Writer;
use super::{Storage, codec};
use crate::simulation::{Bug, is_planted};
use sluice_engine::{Batch, ContentId, Options, Recovery, Standby};
use std::{io, mem};

/// A standby that falls further behind starts again from the store.
const MAX_WAITING_BYTES: usize = 64 << 20;
/// How many new contents may wait for a look at whether the store has them.
const UNCHECKED_CONTENTS: u64 = 1 << 14;

/// What has been stored since the standby last looked. It changes its kind only while the writer is locked, or to `Off`.
#[derive(Default)]
pub(super) enum Feed {
    /// The standby has missed some, or there is none.
    #[default]
    Off,
    On {
        batches: Vec<Batch>,
        bytes: usize,
        /// The standby has read all that came before.
        is_warm: bool,
    },
    /// An engine runs here.
    Leading,
}

pub(super) struct Following {
    standby: Standby,
    /// The store has been asked for the contents below this one.
    checked_below: ContentId,
}

impl Following {
    fn apply(&mut self, batch: &Batch) -> io::Result<()> {
        // No damage: its checksum was right, so every replica has the same.
        self.standby.apply(batch).map_err(io::Error::other)
    }

    /// An entry comes without a body that is damaged on its leader. The store must know that it lacks one.
    fn check_contents(&mut self, writer: &mut Writer) -> io::Result<()> {
        let first = mem::replace(&mut self.checked_below, self.standby.next_content());
        writer.store()?.expect(self.standby.contents_from(first)).map_err(io::Error::other)
    }
}

impl Storage {
    /// Whether this replica could lead without reading its log.
    pub fn is_warm(&self) -> bool {
        matches!(*self.feed.lock(), Feed::On { is_warm: true, .. })
    }

    /// Brings the standby up to date, or makes one with these options. It does nothing while an engine runs here.
    pub fn stand_by(&self, options: Options) -> io::Result<()> {
        let mut slot = self.standby.lock();
        if matches!(*self.feed.lock(), Feed::Leading) {
            *slot = None;
            return Ok(());
        }
        let outcome = self.follow(slot.take(), options).and_then(|mut following| {
            if following.standby.next_content().0 > following.checked_below.0 + UNCHECKED_CONTENTS {
                let mut writer = self.writer.lock();
                self.catch_up(&mut following)?;
                following.check_contents(&mut writer)?;
            }
            *slot = Some(following);
            Ok(())
        });
        match outcome {
            // The next call starts again.
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(()),
            outcome => outcome.inspect_err(|_| *self.feed.lock() = Feed::Off),
        }
    }

    /// For a leader that has applied all of its entries. Call [`Self::step_down`] when its engine has ended.
    pub fn take_over(&self, options: Options) -> io::Result<Recovery> {
        let (mut slot, level) = (self.standby.lock(), options.feature_level);
        let mut following = self.follow(slot.take(), options)?;
        let mut writer = self.writer.lock();
        let applied = self.state.lock().applied.last;
        self.flush(&mut writer);
        self.catch_up(&mut following)?;
        if self.state.lock().last_batch > applied {
            *slot = Some(following);
            return Err(io::Error::other("batches came in during the change of leader"));
        }
        following.check_contents(&mut writer)?;
        *self.feed.lock() = Feed::Leading;
        let recovery = slot.insert(following).standby.take_over(level);
        self.fed.notify_one();
        Ok(recovery)
    }

    pub fn step_down(&self) {
        let mut feed = self.feed.lock();
        if matches!(*feed, Feed::Leading) {
            *feed = Feed::Off;
            self.fed.notify_one();
        }
    }

    /// With the writer locked: these batches have just been stored.
    pub(super) fn feed(&self, stored: Vec<Batch>) {
        let mut feed = self.feed.lock();
        let Feed::On { batches, bytes, .. } = &mut *feed else { return };
        if is_planted(Bug::StandbyMissesBatches) {
            return;
        }
        // An entry of this node's last engine may come late, with scratch contents that only a sweep drops.
        let (needs_sweep, before) = (stored.iter().any(|batch| !batch.spilled.is_empty()), batches.len());
        for batch in
            stored.into_iter().filter(|it| !it.records.is_empty() || !it.freed.is_empty() || it.ends_checkpoint)
        {
            *bytes += size_of::<Batch>() + batch.records.len() + size_of_val(&batch.freed[..]);
            batches.push(batch);
        }
        let has_news = batches.len() > before || needs_sweep;
        if needs_sweep || *bytes > MAX_WAITING_BYTES {
            *feed = Feed::Off;
        }
        if has_news {
            self.fed.notify_one();
        }
    }

    /// With the writer locked: the store is closed, or another has taken its place.
    pub(super) fn cut_feed(&self) {
        let mut feed = self.feed.lock();
        if !matches!(*feed, Feed::Leading) {
            *feed = Feed::Off;
        }
        self.fed.notify_one();
    }

    fn follow(&self, following: Option<Following>, options: Options) -> io::Result<Following> {
        match following.filter(|_| self.is_warm()) {
            Some(mut following) => self.catch_up(&mut following).map(|()| following),
            None => self.load(options),
        }
    }

    fn load(&self, options: Options) -> io::Result<Following> {
        let mut following = Following { standby: Standby::new(options), checked_below: ContentId(0) };
        let mut writer = self.writer.lock();
        let log = writer.store()?.reader().log().map_err(|error| self.noting_damage(error))?;
        *self.feed.lock() = Feed::On { batches: Vec::new(), bytes: 0, is_warm: false };
        drop(writer);
        for batch in log {
            if matches!(*self.feed.lock(), Feed::Off) {
                return Err(interrupted());
            }
            following.apply(&batch.map_err(|error| self.noting_damage(error))?)?;
        }
        self.catch_up(&mut following)?;
        let mut writer = self.writer.lock();
        self.catch_up(&mut following)?;
        self.retain(&mut writer, &mut following)?;
        if let Feed::On { is_warm, .. } = &mut *self.feed.lock() {
            *is_warm = true;
        }
        self.damage.send_replace(None);
        Ok(following)
    }

    fn catch_up(&self, following: &mut Following) -> io::Result<()> {
        let batches = match &mut *self.feed.lock() {
            Feed::On { batches, bytes, .. } => {
                *bytes = 0;
                mem::take(batches)
            }
            Feed::Off | Feed::Leading => return Err(interrupted()),
        };
        batches.iter().try_for_each(|batch| following.apply(batch))
    }

    /// Drops the contents that neither a queue nor an entry that is yet to be applied refers to.
    fn retain(&self, writer: &mut Writer, following: &mut Following) -> io::Result<()> {
        let (store, standby) = (writer.store()?, &mut following.standby);
        let (_, pending) = codec::read_unapplied(&store.reader()).inspect_err(|error| self.note_damage(error))?;
        let pending = pending.into_iter().flat_map(|stored| stored.contents);
        let live = standby.contents_from(ContentId(0)).chain(pending);
        store.retain(|visit| live.for_each(visit)).map_err(io::Error::other)?;
        standby.mark_swept();
        (writer.swept, following.checked_below) = (true, standby.next_content());
        Ok(())
    }

    /// A store that was opened again has forgotten which contents were freed, until its standby has read the log. This
    /// waits for that, or reads the log itself.
    pub(super) fn sweep(&self) -> io::Result<()> {
        if self.writer.lock().swept {
            return Ok(());
        }
        let _loading = self.standby.lock();
        if self.writer.lock().swept {
            return Ok(());
        }
        let outcome = self.load(Options::default()).map(drop);
        self.cut_feed();
        outcome
    }
}

fn interrupted() -> io::Error {
    io::Error::new(io::ErrorKind::Interrupted, "the store changed while its log was read")
}
