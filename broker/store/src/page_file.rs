//! A file without a name, beside a store, for the pages that its engine does not keep in memory.

use crate::file::punch;
use parking_lot::Mutex;
use sluice_engine::{PAGE_BYTES, PageFile, PageRef};
use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// It grows only while the disk has this much free, so it never takes what commits need.
const SPARED_BYTES: u64 = 256 << 20;
/// It asks the disk that, and gives space back to it, in steps of so many pages.
const STEP_PAGES: u32 = 64;

/// The file is made with its first page, and goes with the process. Nothing in it is synced.
#[derive(Debug)]
pub struct TempPageFile {
    folder: PathBuf,
    file: OnceLock<File>,
    places: Mutex<Places>,
}

#[derive(Debug, Default)]
struct Places {
    end: u32,
    free: BTreeSet<u32>,
}

fn offset(place: u32) -> u64 {
    u64::from(place) * PAGE_BYTES as u64
}

impl TempPageFile {
    pub fn beside(store: &Path) -> Self {
        Self { folder: store.with_file_name("."), file: OnceLock::new(), places: Mutex::default() }
    }

    fn take_place(&self) -> Option<(&File, u32)> {
        let mut places = self.places.lock();
        if self.file.get().is_none() {
            self.file.set(tempfile::tempfile_in(&self.folder).ok()?).ok()?;
        }
        let file = self.file.get()?;
        let place = places.free.first().copied().unwrap_or(places.end);
        if place.is_multiple_of(STEP_PAGES) {
            rustix::fs::fstatvfs(file).ok().filter(|disk| disk.f_bavail * disk.f_frsize >= SPARED_BYTES)?;
        }
        places.end = places.end.max(place.checked_add(1)?);
        places.free.remove(&place);
        Some((file, place))
    }
}

impl PageFile for TempPageFile {
    fn write(&self, page: &[u8; PAGE_BYTES]) -> Option<PageRef> {
        let (file, place) = self.take_place()?;
        let at = PageRef { place, checksum: crc32fast::hash(page) };
        file.write_all_at(page, offset(place)).inspect_err(|_| self.free(at)).ok().map(|()| at)
    }

    fn read(&self, at: PageRef) -> io::Result<[u8; PAGE_BYTES]> {
        let mut page = [0; PAGE_BYTES];
        self.file.get().ok_or(io::ErrorKind::NotFound)?.read_exact_at(&mut page, offset(at.place))?;
        if crc32fast::hash(&page) == at.checksum { Ok(page) } else { Err(io::Error::other("it is damaged")) }
    }

    fn free(&self, at: PageRef) {
        let places = &mut *self.places.lock();
        let steps = places.end.div_ceil(STEP_PAGES);
        places.free.insert(at.place);
        while places.end > 0 && places.free.remove(&(places.end - 1)) {
            places.end -= 1;
        }
        let Some(file) = self.file.get() else { return };
        let step = at.place - at.place % STEP_PAGES;
        // If either fails, the space is only kept for later pages.
        if places.end.div_ceil(STEP_PAGES) < steps {
            file.set_len(offset(places.end)).ok();
        } else if places.free.range(step..step.saturating_add(STEP_PAGES)).count() == STEP_PAGES as usize {
            punch(file, offset(step), STEP_PAGES as usize * PAGE_BYTES).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(number: u32) -> [u8; PAGE_BYTES] {
        std::array::from_fn(|at| number.to_le_bytes()[at % 4])
    }

    #[test]
    fn pages_come_back_their_places_are_used_again_and_the_file_shrinks() {
        let folder = tempfile::tempdir().unwrap();
        let pages = TempPageFile::beside(&folder.path().join("1.redb"));
        let mut written = Vec::from_iter((0..600).map(|number| pages.write(&page(number)).unwrap()));
        let length = || pages.file.get().unwrap().metadata().unwrap().len();
        pages.free(written[7]);
        written[7] = pages.write(&page(7)).unwrap();
        assert_eq!((length(), folder.path().read_dir().unwrap().count()), (offset(600), 0));
        assert!(written.iter().zip(0..).all(|(at, number)| pages.read(*at).unwrap() == page(number)));
        written.into_iter().for_each(|at| pages.free(at));
        assert_eq!(length(), 0);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_page_at_the_end_keeps_little_of_the_disk() {
        use std::os::unix::fs::MetadataExt;
        let folder = tempfile::tempdir().unwrap();
        let pages = TempPageFile::beside(&folder.path().join("1.redb"));
        let written = Vec::from_iter((0..600).map(|number| pages.write(&page(number)).unwrap()));
        written[1..599].iter().for_each(|at| pages.free(*at));
        assert!(pages.file.get().unwrap().metadata().unwrap().blocks() * 512 <= offset(3 * STEP_PAGES));
        assert!(pages.read(written[0]).unwrap() == page(0) && pages.read(written[599]).unwrap() == page(599));
    }

    #[test]
    fn a_damaged_page_is_an_error_and_a_folder_that_takes_no_file_has_no_room() {
        let folder = tempfile::tempdir().unwrap();
        let pages = TempPageFile::beside(&folder.path().join("1.redb"));
        let at = pages.write(&page(1)).unwrap();
        pages.file.get().unwrap().write_all_at(b"x", 100).unwrap();
        assert!(pages.read(at).is_err());
        assert!(TempPageFile::beside(&folder.path().join("absent/1.redb")).write(&page(1)).is_none());
    }
}
