use super::pages::RESIDENT_PAGES;
use super::*;
use crate::api::{PAGE_BYTES, PageRef};
use crate::model::digest;
use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

#[derive(Debug, Default)]
struct Disk {
    pages: HashMap<u32, [u8; PAGE_BYTES]>,
    writes: u32,
    reads: u32,
    is_full: bool,
}

impl PageFile for Mutex<Disk> {
    fn write(&self, page: &[u8; PAGE_BYTES]) -> Option<PageRef> {
        let disk = &mut *self.lock().unwrap();
        disk.writes += 1;
        let at = (!disk.is_full).then_some(PageRef { place: disk.writes, checksum: 0 })?;
        disk.pages.insert(at.place, *page);
        Some(at)
    }

    fn read(&self, at: PageRef) -> std::io::Result<[u8; PAGE_BYTES]> {
        let mut disk = self.lock().unwrap();
        disk.reads += 1;
        Ok(disk.pages[&at.place])
    }

    fn free(&self, at: PageRef) {
        self.lock().unwrap().pages.remove(&at.place).unwrap();
    }
}

fn disk() -> (Arc<Mutex<Disk>>, Option<Arc<dyn PageFile>>) {
    let disk = Arc::<Mutex<Disk>>::default();
    (disk.clone(), Some(disk))
}

fn key(name: u64) -> Digest {
    digest(&[0; 16], &name.to_le_bytes())
}

fn filled(stamps: impl Iterator<Item = u64>, file: &Option<Arc<dyn PageFile>>) -> Windows {
    let mut windows = Windows::default();
    for stamp in stamps {
        windows.put(stamp, Some((key(stamp), Window(stamp))));
        windows.page_out(file);
    }
    windows
}

#[test]
fn it_agrees_with_a_map_while_pages_come_and_go_and_the_disk_fills() {
    const STEPS: u64 = 12_000;
    for (seed, spread) in [1, 300, STEPS].into_iter().enumerate() {
        let (mut random, (disk, file)) = (fastrand::Rng::with_seed(seed as u64), disk());
        let (mut windows, mut model, mut stamps) = (Windows::default(), BTreeMap::<u64, Row>::new(), HashMap::new());
        for step in 0..STEPS {
            disk.lock().unwrap().is_full = step / 500 % 4 == 3;
            // Some digests differ only where no fingerprint looks.
            let name = random.u64(..20_000);
            let (digest, near) = (Digest(key(name / 2).0, name), step + random.u64(..spread));
            assert_eq!(windows.find(digest), stamps.get(&digest).map(|stamp| model[stamp]));
            let adds = random.u64(..STEPS * 3 / 4) + STEPS / 4 > step && !stamps.contains_key(&digest);
            let oldest = model.keys().next().filter(|_| !adds && random.bool());
            let (stamp, window) =
                (oldest.map_or(near - random.u64(..=step) * u64::from(!adds), |it| *it), Window(step));
            let old = model.remove(&stamp).inspect(|old| _ = stamps.remove(&old.digest));
            assert_eq!(windows.put(stamp, adds.then_some((digest, window))), old.map(|it| (it.digest, it.window)));
            if adds {
                model.insert(stamp, Row { stamp, digest, window });
                stamps.insert(digest, stamp);
            }
            windows.page_out(&file);
            let probe = random.u64(..=near);
            assert_eq!(windows.below(probe).as_ref(), model.range(..probe).next_back().map(|it| it.1));
            assert!(windows.starting_at(probe).take(3).eq(model.range(probe..).take(3).map(|it| *it.1)));
            assert_eq!((windows.first().as_ref(), windows.len()), (model.values().next(), model.len()));
        }
        assert_eq!(windows.last().as_ref(), model.values().next_back());
        assert!(windows.starting_at(0).eq(model.into_values()) && disk.lock().unwrap().reads > 0);
        drop(windows);
        assert!(disk.lock().unwrap().pages.is_empty());
    }
}

#[test]
fn a_new_key_reads_no_page_a_held_one_reads_one_and_the_sweep_reads_each_once() {
    let ((disk, file), count) = (disk(), 100 * PAGE_ROWS as u64);
    let mut windows = filled(0..count, &file);
    let reads = || std::mem::take(&mut disk.lock().unwrap().reads) as usize;
    assert_eq!(disk.lock().unwrap().pages.len(), 100 - RESIDENT_PAGES);
    assert!((count..2 * count).all(|name| windows.find(key(name)).is_none()));
    assert_eq!(reads(), 0);
    assert_eq!((windows.find(key(count / 2)).map(|row| row.stamp), reads()), (Some(count / 2), 1));
    while let Some(row) = windows.first() {
        windows.remove(row.stamp);
    }
    assert_eq!((reads(), disk.lock().unwrap().pages.len()), (100 - RESIDENT_PAGES, 0));
}

#[test]
fn a_full_disk_is_asked_once_for_each_page_and_gets_them_all_when_it_has_room() {
    let (disk, file) = disk();
    disk.lock().unwrap().is_full = true;
    let mut windows = filled(0..20 * PAGE_ROWS as u64, &file);
    assert_eq!(disk.lock().unwrap().writes as usize, 20 - RESIDENT_PAGES);
    disk.lock().unwrap().is_full = false;
    windows.put(u64::MAX >> 1, Some((key(u64::MAX), Window(0))));
    windows.page_out(&file);
    assert_eq!(disk.lock().unwrap().pages.len(), 21 - RESIDENT_PAGES);
}

#[test]
fn stamps_that_descend_leave_pages_half_full_at_least() {
    let windows = filled((0..PAGE_ROWS as u64).chain((1_000..6_000).rev()), &None);
    assert!(windows.order.len() <= 2 + windows.len() / (PAGE_ROWS / 2));
}
