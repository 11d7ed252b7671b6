//! A damaged file gives errors and gaps, never wrong data or a panic, and what is good can be copied out.

use crate::*;
use sluice_store::{Error, Finding, Findings, Inspection, Tuning};
use std::path::Path;

const MESSAGES: u64 = 200;

/// A closed store, with a small journal so that most of the file is data.
fn stored(path: &Path) -> Vec<u8> {
    let file = std::fs::File::create_new(path).unwrap();
    let tuning = Tuning { journal_bytes: 64 << 10, ..Tuning::default() };
    let mut store = Store::open_tuned(redb::backends::FileBackend::new(file), tuning).unwrap();
    for first in (0..MESSAGES).step_by(20) {
        store.commit(&batch(first..first + 20, 1024)).unwrap();
    }
    drop(store);
    std::fs::read(path).unwrap()
}

fn salvage(path: &Path, to: &Path) -> Result<(Findings, Vec<Message>), Error> {
    let (mut inspection, mut unplaced) = (Inspection::open(path)?, Vec::new());
    inspection.copy_to(to)?;
    let mut live = Vec::new();
    inspection.read_log(|piece| {
        live.extend((0..MESSAGES).filter(|id| records(&(id / 20 * 20..id / 20 * 20 + 20)) == *piece));
        Ok(())
    })?;
    inspection.read_contents(|visit| live.into_iter().for_each(|id| visit(ContentId(id))), |_| {})?;
    inspection.unplaced(|message| {
        unplaced.push(message);
        Ok(())
    })?;
    Ok((inspection.finish()?, unplaced))
}

/// How many messages the store gives. None may be wrong.
fn served(path: &Path) -> Result<usize, Error> {
    let mut store = Store::open(path)?;
    assert_eq!(log(&mut store)?, Vec::from_iter((0..MESSAGES).step_by(20).map(|first| records(&(first..first + 20)))));
    let found = read(&store, 0..MESSAGES);
    assert!((0..).zip(&found).all(|(id, found)| found.as_ref().is_none_or(|found| *found == message(id, 1024))));
    Ok(found.iter().flatten().count())
}

fn flip_each(bytes: &mut [u8], text: &[u8]) {
    for at in 0..bytes.len() - text.len() {
        if bytes[at..].starts_with(text) {
            bytes[at] ^= 1;
        }
    }
}

#[test]
fn a_flipped_bit_in_a_body_costs_that_message_alone() {
    let ((_folder, path), (_other, copy)) = (place(), place());
    let mut bytes = stored(&path);
    flip_each(&mut bytes, b"\0<000077>");
    std::fs::write(&path, &bytes).unwrap();
    assert_eq!(salvage(&path, &copy).unwrap().0.damage, [Finding::LostContents(77..=77)]);
    assert!(std::fs::read(&path).unwrap() == bytes, "an inspection changes nothing");
    assert_eq!([served(&path).unwrap(), served(&copy).unwrap()], [199, 199]);
}

#[test]
fn the_messages_of_a_damaged_piece_of_log_are_handed_over() {
    let ((_folder, path), (_other, copy)) = (place(), place());
    let mut bytes = stored(&path);
    flip_each(&mut bytes, &records(&(40..60)));
    std::fs::write(&path, &bytes).unwrap();
    let (findings, unplaced) = salvage(&path, &copy).unwrap();
    assert!(findings.damage.contains(&Finding::LostLog(2..=2)), "{findings:?}");
    assert_eq!((findings.good_contents, unplaced), (180, (40..60).map(|id| message(id, 1024)).collect()));
    assert!(matches!(served(&path), Err(Error::Damaged(_))));
}

#[test]
fn a_hole_in_the_journal_is_not_taken_for_its_end() {
    let ((_folder, path), (_other, copy)) = (place(), place());
    let mut store = Store::open(&path).unwrap();
    (0..3).for_each(|id| store.commit(&batch(id..id + 1, 64)).unwrap());
    let mut bytes = std::fs::read(&path).unwrap();
    flip_each(&mut bytes[..20_000], b"<000001>");
    std::fs::write(&copy, bytes).unwrap();
    assert!(matches!(Store::open(&copy), Err(Error::Damaged(text)) if text.contains("journal")));
}

#[test]
fn no_flipped_bit_is_served_or_goes_unnoticed() {
    let ((_folder, path), (_other, copy)) = (place(), place());
    let (sound, mut random) = (stored(&path), fastrand::Rng::with_seed(1));
    let used: Vec<_> = (0..sound.len()).step_by(4096).filter(|&page| sound[page] < 3 && sound[page + 2] != 0).collect();
    for _ in 0..std::env::var("SLUICE_SEEDS").map_or(80, |seeds| seeds.parse().unwrap()) {
        // The start of a page is where redb's own structure is; its header follows the journal.
        let at = if random.u8(..8) == 0 { 68 << 10 } else { used[random.usize(..used.len())] } + random.usize(..200);
        let mut bytes = sound.clone();
        bytes[at] ^= 1 << random.u8(..8);
        std::fs::write(&path, &bytes).unwrap();
        let (findings, unplaced) = salvage(&path, &copy).unwrap_or_else(|error| panic!("byte {at}: {error}"));
        assert!(findings.good_contents + unplaced.len() as u64 >= 130, "byte {at}: {findings:?}");
        match served(&path) {
            Ok(200) => {}
            Ok(_) | Err(Error::Damaged(_)) => assert!(!findings.damage.is_empty(), "byte {at}"),
            Err(error) => panic!("byte {at}: {error}"),
        }
    }
}

#[test]
fn a_truncated_file_is_refused_and_what_is_left_is_salvaged() {
    let ((_folder, path), (_other, copy)) = (place(), place());
    let sound = stored(&path);
    let mut most = 0;
    for length in (0..sound.len()).step_by(sound.len() / 13).chain([68 << 10, sound.len() - 1]) {
        std::fs::write(&path, &sound[..length]).unwrap();
        if length > 0 {
            let (findings, unplaced) = salvage(&path, &copy).unwrap();
            assert!(!findings.damage.is_empty(), "{length} bytes");
            most = most.max(findings.good_contents + unplaced.len() as u64);
        }
        assert!(matches!(served(&path), Err(Error::Damaged(_))), "{length} bytes");
    }
    assert!(most >= MESSAGES - 1);
}

fn left_out(store: &Store) -> Vec<u64> {
    let mut snapshot = store.reader().snapshot().unwrap();
    std::io::copy(&mut snapshot, &mut std::io::sink()).unwrap();
    snapshot.left_out().iter().map(|id| id.0).collect()
}

#[test]
fn a_damaged_or_absent_body_is_named_and_a_sound_copy_takes_its_place() {
    let (_folder, path) = place();
    let mut bytes = stored(&path);
    flip_each(&mut bytes, b"\0<000077>");
    std::fs::write(&path, &bytes).unwrap();
    let (mut store, absent, freed) = (Store::open(&path).unwrap(), MESSAGES + 5, MESSAGES + 6);
    store.retain(|visit| (0..MESSAGES).chain([absent]).map(ContentId).for_each(visit)).unwrap();
    assert_eq!(left_out(&store), [absent, 77]);
    assert_eq!(store.reader().wanted(&[77, absent, freed].map(ContentId)).unwrap(), [77, absent].map(ContentId));

    store.repair([77, absent, freed].map(|id| (ContentId(id), message(id, 1024))).into()).unwrap();
    assert_eq!(left_out(&store), [0; 0]);
    drop(store);
    assert_eq!(served(&path).unwrap(), MESSAGES as usize);
    assert_eq!(read(&Store::open(&path).unwrap(), [absent, freed]), [Some(message(absent, 1024)), None]);
}
