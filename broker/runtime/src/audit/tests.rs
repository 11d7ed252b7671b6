use super::{AuditClass, AuditEntry, AuditQuery, Trail};
use std::{fs, io::Write, path::Path};
use tempfile::TempDir;

const ROOM: u64 = 256 << 10;

fn open(folder: &TempDir) -> Trail {
    Trail::open(folder.path(), "node".into(), ROOM)
}

fn names(trail: &Trail, query: AuditQuery) -> Vec<String> {
    trail.search(AuditQuery { limit: 1000, ..query }).unwrap().entries.into_iter().map(|entry| entry.name).collect()
}

fn all(trail: &Trail) -> Vec<String> {
    names(trail, AuditQuery::default())
}

fn files(folder: &Path) -> Vec<std::path::PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

fn fetch(to: &Trail, from: &Trail) {
    while to.learn(&from.answer(&to.question().unwrap()).unwrap()).unwrap() {}
}

#[test]
fn a_flood_is_counted_stays_within_its_share_and_pushes_out_no_change() {
    let folder = TempDir::new().unwrap();
    let trail = open(&folder);
    trail.record(AuditEntry::new("user.created", "ann"));
    trail.record(AuditEntry::new("queue.deleted", "jobs").of_class(AuditClass::Topology));
    for class in [AuditClass::Login, AuditClass::Temporary] {
        (0..6_000).for_each(|number| trail.record(AuditEntry::new("noise", &number.to_string()).of_class(class)));
    }
    let classes = vec![AuditClass::Administration, AuditClass::Topology];
    assert_eq!(names(&trail, AuditQuery { classes, ..AuditQuery::default() }), ["jobs", "ann"]);
    let bytes: u64 = files(folder.path()).iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!((ROOM / 8..ROOM / 4 + 1024).contains(&bytes), "{bytes}");
    let omissions = trail.search(AuditQuery { event: Some("audit".into()), limit: 9, ..AuditQuery::default() });
    assert_eq!(Vec::from_iter(omissions.unwrap().entries.iter().map(|it| it.details["count"].clone())), [1000, 1000]);
}

#[test]
fn a_line_that_a_crash_cut_short_costs_no_other() {
    let folder = TempDir::new().unwrap();
    let trail = open(&folder);
    trail.record(AuditEntry::new("user.created", "ann"));
    trail.flush(&AuditClass::ALL).unwrap();
    let file = files(folder.path()).into_iter().find(|file| file.extension().is_some()).unwrap();
    fs::OpenOptions::new().append(true).open(file).unwrap().write_all(b"{\"id\":9999999999999999,\"at\xff").unwrap();
    let trail = open(&folder);
    trail.record(AuditEntry::new("user.created", "bob"));
    assert_eq!(all(&trail), ["bob", "ann"]);
}

#[test]
fn entries_wait_while_the_disk_refuses_them() {
    let folder = TempDir::new().unwrap();
    let trail = open(&folder);
    fs::write(folder.path().join("audit"), "in the way").unwrap();
    trail.record(AuditEntry::new("user.created", "ann"));
    assert!(trail.flush(&AuditClass::ALL).is_err());
    fs::remove_file(folder.path().join("audit")).unwrap();
    trail.flush(&AuditClass::ALL).unwrap();
    assert_eq!(all(&open(&folder)), ["ann"]);
}

#[test]
fn pages_give_every_entry_once_across_classes_and_files() {
    let folder = TempDir::new().unwrap();
    let trail = open(&folder);
    for number in 0..300 {
        trail.record(AuditEntry::new("queue.created", &number.to_string()).of_class(AuditClass::ALL[number % 3]));
    }
    let (mut seen, mut before) = (Vec::new(), Some(u64::MAX));
    while before.is_some() {
        let page = trail.search(AuditQuery { before, limit: 25, ..AuditQuery::default() }).unwrap();
        assert_eq!(page.entries.len(), 25);
        seen.extend(page.entries.into_iter().map(|entry| entry.name));
        before = page.next;
    }
    assert_eq!(seen, Vec::from_iter((0..300).rev().map(|number: u32| number.to_string())));
}

#[test]
fn a_search_goes_by_values_and_whole_words_of_events() {
    let folder = TempDir::new().unwrap();
    let trail = open(&folder);
    trail.record(AuditEntry::new("user.tags.set", "Änn \"a\"\n").with("tags", vec!["monitoring"]));
    trail.record(AuditEntry::new("username.set", "jobs").in_vhost("eu"));
    let text = |text: &str| names(&trail, AuditQuery { text: Some(text.into()), ..AuditQuery::default() }).len();
    assert_eq!(["äNN \"a\"\n", "MONITOR", "set", "details", "eu"].map(text), [1, 1, 2, 0, 1]);
    assert_eq!(names(&trail, AuditQuery { event: Some("user".into()), ..AuditQuery::default() }).len(), 1);
    assert_eq!(names(&trail, AuditQuery { vhost: Some("eu".into()), ..AuditQuery::default() }), ["jobs"]);
    assert!(names(&trail, AuditQuery { name: Some("job".into()), ..AuditQuery::default() }).is_empty());
    assert!(names(&trail, AuditQuery { until: Some(1), ..AuditQuery::default() }).is_empty());
}

#[test]
fn entries_reach_a_later_member_once_and_outlast_their_node_and_a_restore() {
    let folders = [(); 4].map(|()| TempDir::new().unwrap());
    let [first, second, third] = [0, 1, 2].map(|index| open(&folders[index]));
    first.record(AuditEntry::new("user.created", "ann"));
    first.copy_to(folders[3].path()).unwrap();
    first.record(AuditEntry::new("user.created", "bob"));
    let restored = open(&folders[3]);
    assert_eq!(all(&restored), ["ann"]);
    for (to, from) in [(&second, &first), (&third, &second), (&third, &first), (&first, &third), (&restored, &third)] {
        fetch(to, from);
        assert_eq!(all(to), ["bob", "ann"]);
    }
    assert_eq!(all(&open(&folders[2])), ["bob", "ann"]);
}
