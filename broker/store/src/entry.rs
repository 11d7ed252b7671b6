//! The entry: the one checksummed unit of which the journal, the tables and snapshots are all made.

use sluice_engine::ContentId;
use sluice_message::Message;

/// The checksum, the kind, the number, and the lengths of the head and of the body.
pub const HEADER_BYTES: usize = 21;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A message. The number is its content id.
    Content = 1,
    /// A batch's records, as the body. The number is its place in the log.
    Records = 2,
    /// Records with which a checkpoint begins.
    Checkpoint = 3,
    /// The last entry of a snapshot. The number counts those before it.
    End = 4,
    /// Little-endian `u64`s, as the body.
    Numbers = 5,
    /// A side value: the key as the head, the value as the body.
    Side = 6,
    /// The deletion of the side value whose key is the head. Only in the journal.
    NoSide = 7,
}

const KINDS: [Kind; 7] =
    [Kind::Content, Kind::Records, Kind::Checkpoint, Kind::End, Kind::Numbers, Kind::Side, Kind::NoSide];

#[derive(Clone, Copy, Debug)]
pub struct StoreEntry<'a> {
    pub kind: Kind,
    pub number: u64,
    pub head: &'a [u8],
    pub body: &'a [u8],
}

impl<'a> StoreEntry<'a> {
    pub fn content(id: ContentId, message: &'a Message) -> Self {
        Self { kind: Kind::Content, number: id.0, head: message.head(), body: message.body() }
    }

    pub fn side(key: &'a [u8], value: Option<&'a [u8]>) -> Self {
        let kind = if value.is_some() { Kind::Side } else { Kind::NoSide };
        Self { kind, number: 0, head: key, body: value.unwrap_or_default() }
    }

    pub fn size(&self) -> usize {
        HEADER_BYTES + self.head.len() + self.body.len()
    }

    fn unsealed_header(&self) -> [u8; HEADER_BYTES] {
        let mut header = [0; HEADER_BYTES];
        header[4] = self.kind as u8;
        header[5..13].copy_from_slice(&self.number.to_le_bytes());
        header[13..17].copy_from_slice(&(self.head.len() as u32).to_le_bytes());
        header[17..].copy_from_slice(&(self.body.len() as u32).to_le_bytes());
        header
    }

    /// What precedes the head and the body, for a writer that does not gather the three.
    pub fn header(&self) -> [u8; HEADER_BYTES] {
        let mut header = self.unsealed_header();
        let mut checksum = crc32fast::Hasher::new();
        [&header[4..], self.head, self.body].iter().for_each(|bytes| checksum.update(bytes));
        header[..4].copy_from_slice(&checksum.finalize().to_le_bytes());
        header
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(&self.unsealed_header());
        out.extend_from_slice(self.head);
        out.extend_from_slice(self.body);
        let checksum = crc32fast::hash(&out[start + 4..]);
        out[start..start + 4].copy_from_slice(&checksum.to_le_bytes());
    }

    /// A copy in an allocation of its own, so that it pins nothing else.
    pub fn message(&self) -> Option<Message> {
        Message::from_parts(self.head, self.body).ok().filter(|_| self.kind == Kind::Content)
    }
}

/// An entry's bytes, whose checksum has not been looked at.
#[derive(Clone, Copy, Debug)]
pub struct Unchecked<'a>(&'a [u8]);

impl<'a> Unchecked<'a> {
    pub fn number(self) -> u64 {
        u64_at(self.0, 5)
    }

    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn checksum(self) -> &'a [u8] {
        &self.0[..4]
    }

    pub fn check(self) -> Option<StoreEntry<'a>> {
        let kind = KINDS.into_iter().find(|&kind| kind as u8 == self.0[4])?;
        let (head, body) = self.0[HEADER_BYTES..].split_at(u32_at(self.0, 13) as usize);
        (crc32fast::hash(&self.0[4..]) == u32_at(self.0, 0)).then(|| StoreEntry {
            kind,
            number: self.number(),
            head,
            body,
        })
    }
}

/// The size of the entry that starts with this header.
pub fn size(header: &[u8; HEADER_BYTES]) -> u64 {
    HEADER_BYTES as u64 + u64::from(u32_at(header, 13)) + u64::from(u32_at(header, 17))
}

/// The entries that lie end to end in `bytes`, up to one that runs past the end.
pub fn split(mut bytes: &[u8]) -> impl Iterator<Item = Unchecked<'_>> {
    std::iter::from_fn(move || {
        let size = usize::try_from(size(bytes.first_chunk()?)).ok()?;
        bytes.split_off(..size).map(Unchecked)
    })
}

/// The sound entries in `bytes`. Past a damaged one it looks for the next, byte by byte if its length is no guide.
pub fn rescue(mut bytes: &[u8]) -> impl Iterator<Item = StoreEntry<'_>> {
    std::iter::from_fn(move || {
        let after_damaged = split(bytes).next().map(|entry| entry.0.len());
        let mut starts = [0].into_iter().chain(after_damaged).chain(1..bytes.len());
        let (start, entry) = starts.find_map(|start| Some((start, first(&bytes[start..])?)))?;
        bytes = &bytes[start + entry.size()..];
        Some(entry)
    })
}

/// The entry that `bytes` start with, if it is sound.
pub fn first(bytes: &[u8]) -> Option<StoreEntry<'_>> {
    split(bytes).next()?.check()
}

pub fn encode_numbers(number: u64, values: &[u64]) -> Vec<u8> {
    let body: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    let mut out = Vec::with_capacity(HEADER_BYTES + body.len());
    StoreEntry { kind: Kind::Numbers, number, head: &[], body: &body }.write(&mut out);
    out
}

pub fn decode_numbers<const N: usize>(bytes: &[u8]) -> Option<(u64, [u64; N])> {
    let entry = first(bytes).filter(|entry| entry.kind == Kind::Numbers && entry.body.len() == N * 8)?;
    Some((entry.number, std::array::from_fn(|index| u64_at(entry.body, index * 8))))
}

#[inline]
pub fn u32_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(array_at(bytes, at))
}

#[inline]
pub fn u64_at(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(array_at(bytes, at))
}

#[inline]
fn array_at<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    let mut array = [0; N];
    array.copy_from_slice(&bytes[at..at + N]);
    array
}
