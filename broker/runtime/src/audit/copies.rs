//! The entries of other nodes, and how members pass them on.
//!
//! An origin is one node's data folder, known by a random name. Members ask each other for what they lack of any
//! origin, so the entries of a node that is gone reach one that joins later.

use super::entry::{AuditClass, id_of};
use super::series::{Segment, Series, ignoring_absence};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{cmp::Reverse, fs, io};

/// Those that have been silent for longest go first.
const MAX_ORIGINS: usize = 32;
/// An answer ends with the line that takes it past this size.
const ANSWER_BYTES: usize = 1 << 20;
const ORIGIN_DIGITS: usize = 16;

/// By origin: the last id that a node has of each class.
pub(super) type Cursors = BTreeMap<String, [u64; 4]>;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Answer {
    pieces: Vec<(String, AuditClass, String)>,
    pub has_more: bool,
}

pub(super) struct Copies {
    folder: PathBuf,
    origins: BTreeMap<String, [Series; 4]>,
}

pub(super) fn new_origin() -> String {
    format!("{:0ORIGIN_DIGITS$x}", u64::from_le_bytes(crate::random()))
}

pub(super) fn is_origin(name: &str) -> bool {
    name.len() == ORIGIN_DIGITS && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(super) fn open_origin(folder: &Path, origin: &str) -> [Series; 4] {
    AuditClass::ALL.map(|class| Series::open(&folder.join(origin), class))
}

impl Copies {
    pub(super) fn open(folder: &Path, own: &str) -> Self {
        let names = fs::read_dir(folder).into_iter().flatten().flatten().flat_map(|it| it.file_name().into_string());
        let names = names.filter(|name| is_origin(name) && name != own);
        Self { folder: folder.into(), origins: names.map(|name| (name.clone(), open_origin(folder, &name))).collect() }
    }

    pub(super) fn cursors(&self) -> Cursors {
        self.origins.iter().map(|(name, series)| (name.clone(), series.each_ref().map(Series::last_id))).collect()
    }

    pub(super) fn segments(&self) -> impl Iterator<Item = (String, [Vec<Segment>; 4])> {
        self.origins.iter().map(|(name, series)| (name.clone(), series.each_ref().map(Series::segments)))
    }

    /// They are not synced: after a crash, what is missing is fetched again.
    pub(super) fn store(&mut self, answer: Answer, own: &str, room: u64) -> io::Result<()> {
        for (origin, class, lines) in answer.pieces.into_iter().filter(|it| is_origin(&it.0) && it.0 != own) {
            let all = self.origins.entry(origin).or_insert_with_key(|origin| open_origin(&self.folder, origin));
            all[class as usize].append(lines.lines(), room)?;
            all[class as usize].take_unsynced();
        }
        let mut cursors = Vec::from_iter(self.cursors());
        cursors.sort_by_key(|(_, ids)| Reverse(ids.iter().copied().max()));
        for (origin, _) in cursors.iter().skip(MAX_ORIGINS) {
            self.origins.remove(origin);
            ignoring_absence(fs::remove_dir_all(self.folder.join(origin)))?;
        }
        Ok(())
    }
}

/// What a node with these cursors lacks.
pub(super) fn answer(mut origins: Vec<(String, [Vec<Segment>; 4])>, cursors: &Cursors) -> io::Result<Answer> {
    origins.sort_by_key(|(_, all)| Reverse(all.iter().flatten().map(|segment| segment.last_id).max()));
    origins.truncate(MAX_ORIGINS);
    let (mut answer, mut bytes) = (Answer::default(), 0);
    // By class first, so that changes never wait behind a flood.
    for class in AuditClass::ALL {
        for (origin, all) in &origins {
            let (known, mut lines) = (cursors.get(origin).map_or(0, |ids| ids[class as usize]), String::new());
            for segment in all[class as usize].iter().filter(|segment| segment.last_id > known) {
                if answer.has_more {
                    break;
                }
                for line in segment.read()?.lines().filter(|line| id_of(line).is_some_and(|id| id > known)) {
                    lines.extend([line, "\n"]);
                    bytes += line.len();
                    if bytes > ANSWER_BYTES {
                        answer.has_more = true;
                        break;
                    }
                }
            }
            answer.pieces.extend((!lines.is_empty()).then(|| (origin.clone(), class, lines)));
        }
    }
    Ok(answer)
}
