//! The bytes of each version, against those in `golden/`.

mod chains;
mod deployed;
mod handover;
mod members;
mod newer;
mod samples;
mod tenants;
mod xa;

use super::codec::{self, Format, Version};
use super::stored::{self, StoredEntry};
use crate::ids::hex;
use crate::raft::RaftEntry;
use std::{fs, io};

const GOLDEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/golden");

/// Values as lines of a name and bytes. Each is also read back, whole and damaged.
struct Samples {
    version: Version,
    lines: Vec<String>,
}

impl Samples {
    fn of(version: Version) -> Self {
        let mut samples = Self { version, lines: Vec::new() };
        samples::released(&mut samples);
        samples.add("fingerprint", super::fingerprint::of(&chains::interceptors()).0);
        if version >= Version(2) {
            newer::version_2(&mut samples);
        }
        samples
    }

    fn add<T: Format>(&mut self, name: &str, values: impl IntoIterator<Item = T>) {
        let version = self.version;
        self.add_with(name, values, |value| encode(value, version), |bytes| codec::decode(bytes, version));
    }

    fn add_stored<T: Format>(&mut self, name: &str, values: impl IntoIterator<Item = T>) {
        self.add_with(name, values, |value| stored::encode(value), stored::decode);
    }

    fn add_with<T>(
        &mut self,
        name: &str,
        values: impl IntoIterator<Item = T>,
        encode: impl Fn(&T) -> io::Result<Vec<u8>>,
        decode: impl Fn(&[u8]) -> io::Result<T>,
    ) {
        for (index, value) in values.into_iter().enumerate() {
            let bytes = encode(&value).unwrap();
            assert_eq!(encode(&decode(&bytes).unwrap()).unwrap(), bytes, "{name}.{index} is read as something else");
            for at in 0..bytes.len() {
                assert!(decode(&bytes[..at]).is_err(), "{name}.{index} is taken for whole with {at} bytes");
                let mut damaged = bytes.clone();
                damaged[at] ^= 0xff;
                decode(&damaged).ok();
            }
            self.lines.push(format!("{name}.{index} {}", hex(&bytes)));
        }
    }
}

fn encode(value: &impl Format, version: Version) -> io::Result<Vec<u8>> {
    codec::encode(value, version, |_| Ok([]))
}

fn stored_entry(entry: &RaftEntry) -> StoredEntry {
    entry.into()
}

#[test]
fn every_version_has_its_golden_bytes() {
    for version in Version::OLDEST.0..=Version::NEWEST.0 {
        let golden = fs::read_to_string(format!("{GOLDEN}/{version}.txt")).unwrap();
        let lines = Samples::of(Version(version)).lines;
        for (line, golden) in lines.iter().zip(golden.lines()) {
            assert_eq!(line, golden, "in version {version}; see golden/README.md");
        }
        assert_eq!(lines.len(), golden.lines().count(), "in version {version}; see golden/README.md");
    }
}

#[test]
#[ignore = "run it after a change to a version that is not released yet"]
fn write_the_golden_bytes_of_the_newest_version() {
    let lines = Samples::of(Version::NEWEST).lines;
    fs::write(format!("{GOLDEN}/{}.txt", Version::NEWEST.0), lines.join("\n") + "\n").unwrap();
}
