//! Steps as the bytes of a page. docs/storage.md describes the same.
//!
//! A step says only how it differs from those before it in its page. Arrivals, deliveries and all else each follow a
//! track of their own, so a message that is delivered or acked after the one before it takes one byte.

use super::kind::TraceKind;
use super::label::ReadLabel;
use super::step::TraceStep;
use crate::api::{MessageId, Millis};
use crate::record::{Read, Reader, Writer, bad};
use sluice_abi::Hook;
use std::sync::Arc;

/// The flags of a step's first byte, whose low two bits are its track. The fields follow in this order.
mod flags {
    /// How many numbers it skips.
    pub const NUMBER: u8 = 1 << 2;
    /// The signed change of the time.
    pub const TIME: u8 = 1 << 3;
    /// How far, signed, its id is from its track's next.
    pub const ID: u8 = 1 << 4;
    /// The hook, the kind's code and its signed argument, which hold for the track from here on.
    pub const KIND: u8 = 1 << 5;
    pub const LABEL: u8 = 1 << 6;
    /// A byte of [`more`](super::more).
    pub const MORE: u8 = 1 << 7;
}

mod more {
    /// The name, or nothing for the broker, which holds for the track from here on.
    pub const INTERCEPTOR: u8 = 1;
    /// The other message's id.
    pub const OTHER: u8 = 1 << 1;
    /// The text.
    pub const REASON: u8 = 1 << 2;
    pub const OBSERVED: u8 = 1 << 3;
}

#[derive(Default)]
struct Track<Name> {
    id: u64,
    kind: Option<(Hook, TraceKind)>,
    interceptor: Option<Name>,
}

/// What the next step of a page is compared with.
#[derive(Default)]
pub struct Encoder {
    at: Millis,
    tracks: [Track<Arc<str>>; 3],
}

impl Encoder {
    /// `skipped` counts the numbers between the page's last step and this one.
    #[inline(always)]
    pub fn write(&mut self, page: &mut Vec<u8>, step: &TraceStep, (skipped, at): (u64, Millis), label: &[u8]) {
        let index = match step.kind {
            TraceKind::Enqueued { .. } => 1,
            TraceKind::Delivered { .. } => 2,
            _ => 0,
        };
        let (track, start, mut set) = (&mut self.tracks[usize::from(index)], page.len(), index);
        page.push(0);
        let mut out = Writer(page);
        if skipped != 0 {
            set |= flags::NUMBER;
            out.number(skipped);
        }
        if at != self.at {
            set |= flags::TIME;
            out.signed(at.wrapping_sub(std::mem::replace(&mut self.at, at)) as i64);
        }
        let leap = step.id.0.wrapping_sub(std::mem::replace(&mut track.id, step.id.0)).wrapping_sub(1);
        if leap != 0 {
            set |= flags::ID;
            out.signed(leap as i64);
        }
        if track.kind != Some((step.hook, step.kind)) {
            (set, track.kind) = (set | flags::KIND, Some((step.hook, step.kind)));
            let (code, argument) = step.kind.to_code();
            out.number(step.hook as u8).number(code).signed(argument);
        }
        if !label.is_empty() {
            set |= flags::LABEL;
            out.0.extend_from_slice(label);
        }
        let is_renamed = track.interceptor.as_ref().map(Arc::as_ptr).map(<*const str>::addr)
            != step.interceptor.as_ref().map(Arc::as_ptr).map(<*const str>::addr);
        if is_renamed || step.other != MessageId::NONE || !step.reason.is_empty() || step.observed {
            set |= flags::MORE;
            write_more(&mut out, track, step, is_renamed);
        }
        page[start] = set;
    }
}

#[inline(never)]
fn write_more(out: &mut Writer<'_>, track: &mut Track<Arc<str>>, step: &TraceStep, is_renamed: bool) {
    let flag = |set: bool, flag: u8| if set { flag } else { 0 };
    let set = flag(is_renamed, more::INTERCEPTOR)
        | flag(step.other != MessageId::NONE, more::OTHER)
        | flag(!step.reason.is_empty(), more::REASON)
        | flag(step.observed, more::OBSERVED);
    out.number(set);
    if is_renamed {
        track.interceptor.clone_from(&step.interceptor);
        out.bytes(step.interceptor.as_deref().unwrap_or_default());
    }
    if set & more::OTHER != 0 {
        out.number(step.other.0);
    }
    if set & more::REASON != 0 {
        out.bytes(&step.reason);
    }
}

/// A step in a page.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub number: u64,
    pub at: Millis,
    pub hook: Hook,
    pub kind: TraceKind,
    pub id: MessageId,
    pub label: ReadLabel<'a>,
    pub other: MessageId,
    pub interceptor: Option<&'a [u8]>,
    pub observed: bool,
    pub reason: &'a [u8],
}

/// The steps of a page, up to any that cannot be read.
pub struct Decoder<'a> {
    reader: Reader<'a>,
    next_number: u64,
    at: Millis,
    tracks: [Track<&'a [u8]>; 4],
}

impl<'a> Decoder<'a> {
    pub fn new(first_number: u64, page: &'a [u8]) -> Self {
        Self { reader: Reader(page), next_number: first_number, at: 0, tracks: Default::default() }
    }

    #[inline]
    fn read(&mut self, set: u8) -> Read<Entry<'a>> {
        let (reader, track, has) = (&mut self.reader, &mut self.tracks[usize::from(set & 3)], |flag| set & flag != 0);
        let number = self.next_number.wrapping_add(if has(flags::NUMBER) { reader.number()? } else { 0 });
        self.next_number = number.wrapping_add(1);
        if has(flags::TIME) {
            self.at = self.at.wrapping_add_signed(reader.signed()?);
        }
        track.id = track.id.wrapping_add(1).wrapping_add_signed(if has(flags::ID) { reader.signed()? } else { 0 });
        if has(flags::KIND) {
            let hook = Hook::from_code(reader.number::<u8>()?.into());
            track.kind = hook.zip(TraceKind::from_code(reader.number()?, reader.signed()?));
        }
        let (hook, kind) = track.kind.ok_or_else(|| bad("a step of no known kind"))?;
        let label = if has(flags::LABEL) { ReadLabel::read(reader)? } else { ReadLabel::default() };
        let set: u8 = if has(flags::MORE) { reader.number()? } else { 0 };
        if set & more::INTERCEPTOR != 0 {
            track.interceptor = Some(reader.bytes()?).filter(|name| !name.is_empty());
        }
        let other = MessageId(if set & more::OTHER != 0 { reader.number()? } else { 0 });
        let reason = if set & more::REASON != 0 { reader.bytes()? } else { &[] };
        let (id, interceptor, observed) = (MessageId(track.id), track.interceptor, set & more::OBSERVED != 0);
        Ok(Entry { number, at: self.at, hook, kind, id, label, other, interceptor, observed, reason })
    }
}

impl<'a> Iterator for Decoder<'a> {
    type Item = Entry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'a>> {
        let set = *self.reader.0.split_off_first()?;
        self.read(set).inspect_err(|_| self.reader.0 = &[]).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::op::traces::{HistoryId, Label};

    #[test]
    fn any_steps_come_back_and_no_damage_panics() {
        let (mut random, names) = (fastrand::Rng::with_seed(1), ["a", "bb"].map(Arc::<str>::from));
        let (mut encoder, mut page, mut written, mut number) = (Encoder::default(), Vec::new(), Vec::new(), 6);
        for _ in 0..500 {
            let Some(kind) = TraceKind::from_code(random.u8(..13), random.i64(0..10)) else { continue };
            let id = MessageId([0, 1, 2, random.u64(..)][random.usize(..4)]);
            let mut step =
                TraceStep::new(HistoryId::default(), Hook::ALL[random.usize(..3)], kind, id, Label::default());
            (step.interceptor, step.observed) = (names.get(random.usize(..3)).cloned(), random.bool());
            (step.other, step.reason) = (MessageId(random.u64(..2)), "why".repeat(random.usize(..2)));
            let (skipped, at) = (random.u64(..2), 1_000 + random.u64(..3));
            encoder.write(&mut page, &step, (skipped, at), &[]);
            number += skipped + 1;
            written.push((number, at, step));
        }
        assert_eq!(Decoder::new(7, &page).count(), written.len());
        for (read, (number, at, step)) in Decoder::new(7, &page).zip(&written) {
            assert_eq!((read.number, read.at, read.hook, read.kind), (*number, *at, step.hook, step.kind));
            assert_eq!((read.id, read.other, read.observed), (step.id, step.other, step.observed));
            assert_eq!(read.interceptor, step.interceptor.as_deref().map(str::as_bytes));
            assert_eq!(read.reason, step.reason.as_bytes());
        }
        for _ in 0..500 {
            let (mut damaged, at) = (page.clone(), random.usize(..page.len()));
            damaged[at] = random.u8(..);
            assert!(Decoder::new(u64::MAX, &damaged).count() <= damaged.len());
        }
    }
}
