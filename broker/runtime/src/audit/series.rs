//! One node's entries of one class: files of JSON lines, named `CLASS-FIRSTID.jsonl`, of which the oldest go first.

use super::entry::{AuditClass, id_of};
use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// A series has about this many files, and so loses this part of its entries at a time.
const SEGMENTS: u64 = 8;
const MAX_SEGMENT_BYTES: u64 = 4 << 20;

pub(super) struct Series {
    folder: PathBuf,
    class: AuditClass,
    /// Oldest first.
    segments: VecDeque<Segment>,
    unsynced: BTreeSet<PathBuf>,
}

#[derive(Clone)]
pub(super) struct Segment {
    pub path: PathBuf,
    pub first_id: u64,
    /// No entry in it has a higher one.
    pub last_id: u64,
    bytes: u64,
}

impl Segment {
    /// Its whole lines, as far as they were written when this value was cloned. It is empty once it has been removed.
    pub(super) fn read(&self) -> io::Result<String> {
        let mut bytes = ignoring_absence(fs::read(&self.path))?;
        bytes.truncate(self.bytes as usize);
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Leaves out what a crash has left of the last line, and finds the last id.
    fn mend(&mut self) -> io::Result<()> {
        let bytes = fs::read(&self.path)?;
        self.bytes = bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end as u64 + 1);
        self.last_id = self.read()?.lines().rev().find_map(id_of).unwrap_or(self.first_id.saturating_sub(1));
        Ok(())
    }

    fn append(&mut self, text: &str, last_id: u64) -> io::Result<()> {
        let mut file = OpenOptions::new().append(true).create(true).mode(0o600).open(&self.path)?;
        // It is longer after a write that was cut short, and shorter if somebody has removed it.
        let length = file.metadata()?.len();
        if length > self.bytes {
            file.set_len(self.bytes)?;
        }
        file.write_all(text.as_bytes())?;
        (self.bytes, self.last_id) = (self.bytes.min(length) + text.len() as u64, last_id);
        Ok(())
    }
}

impl Series {
    /// It writes nothing, and the folder need not exist.
    pub(super) fn open(folder: &Path, class: AuditClass) -> Self {
        let segment = |file: fs::DirEntry| {
            let name = file.file_name().into_string().ok()?;
            let first_id = name.strip_prefix(class.name())?.strip_prefix('-')?.strip_suffix(".jsonl")?.parse().ok()?;
            Some(Segment { path: file.path(), first_id, last_id: first_id, bytes: file.metadata().ok()?.len() })
        };
        let mut segments: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().filter_map(segment).collect();
        segments.sort_by_key(|segment| segment.first_id);
        for index in 1..segments.len() {
            segments[index - 1].last_id = segments[index].first_id.saturating_sub(1);
        }
        if let Some(Err(error)) = segments.last_mut().map(Segment::mend) {
            tracing::error!("cannot read the audit trail in {}: {error}", folder.display());
        }
        Self { folder: folder.into(), class, segments: segments.into(), unsynced: BTreeSet::new() }
    }

    pub(super) fn last_id(&self) -> u64 {
        self.segments.back().map_or(0, |segment| segment.last_id)
    }

    pub(super) fn segments(&self) -> Vec<Segment> {
        self.segments.iter().cloned().collect()
    }

    /// Writes those of the lines that are newer than all it has. `room` is that of the whole trail.
    pub(super) fn append<'a>(&mut self, lines: impl Iterator<Item = &'a str>, room: u64) -> io::Result<()> {
        let (share, known) = (self.class.share_of(room), self.last_id());
        let segment_bytes = MAX_SEGMENT_BYTES.min(share / SEGMENTS);
        let mut lines = lines.filter_map(|line| Some((id_of(line).filter(|id| *id > known)?, line))).peekable();
        while let Some(&(first_id, _)) = lines.peek() {
            if self.segments.back().is_none_or(|segment| segment.bytes >= segment_bytes) {
                self.begin_segment(first_id, share.saturating_sub(segment_bytes))?;
            }
            let Some(segment) = self.segments.back_mut() else { break };
            let (mut text, mut last_id) = (String::new(), first_id);
            while let Some((id, line)) = lines.next_if(|_| segment.bytes + (text.len() as u64) < segment_bytes) {
                text.extend([line, "\n"]);
                last_id = id;
            }
            if let Err(error) = segment.append(&text, last_id) {
                // The next try makes the folder again.
                self.segments.retain(|segment| segment.path.exists());
                return Err(error);
            }
            self.unsynced.insert(segment.path.clone());
        }
        Ok(())
    }

    /// First removes files until the rest take at most `kept_bytes`.
    fn begin_segment(&mut self, first_id: u64, kept_bytes: u64) -> io::Result<()> {
        let mut bytes: u64 = self.segments.iter().map(|segment| segment.bytes).sum();
        while let Some(oldest) = self.segments.front().filter(|_| bytes > kept_bytes && self.segments.len() > 1) {
            ignoring_absence(fs::remove_file(&oldest.path))?;
            bytes -= oldest.bytes;
            self.segments.pop_front();
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let path = self.folder.join(format!("{}-{first_id}.jsonl", self.class.name()));
        self.segments.push_back(Segment { path, first_id, last_id: first_id - 1, bytes: 0 });
        self.unsynced.extend(self.folder.ancestors().take(2).map(PathBuf::from));
        Ok(())
    }

    /// The files and folders to give to [`sync`], which can then run while others append.
    pub(super) fn take_unsynced(&mut self) -> BTreeSet<PathBuf> {
        std::mem::take(&mut self.unsynced)
    }
}

pub(super) fn sync(paths: BTreeSet<PathBuf>) -> io::Result<()> {
    paths.iter().try_for_each(|path| ignoring_absence(File::open(path).and_then(|file| file.sync_data())))
}

pub(super) fn ignoring_absence<T: Default>(outcome: io::Result<T>) -> io::Result<T> {
    outcome.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(T::default()) } else { Err(error) })
}
