//! Finds steps in copies of pages, and puts them into words.

use super::codec::{Decoder, Entry};
use super::history::History;
use super::kind::{Class, TraceKind};
use super::lane::Page;
use crate::api::{MessageId, Trace, TraceQuery};
use crate::limits::MAX_PAGE_ITEMS;
use crate::model::{DestinationName, Digest};
use hashbrown::{HashMap, HashSet};
use sluice_abi::{Attachment, Hook};
use std::cmp::Reverse;
use std::collections::BTreeMap;

const LOST: &str = "it was not stored, and the vhost has started again since";

/// A question about traces, with all that it may have to read. It needs no engine, so run it on another thread.
pub struct TraceSearch {
    query: TraceQuery,
    keys: Vec<Digest>,
    last_recovered: u64,
    places: Vec<Place>,
}

struct Place {
    name: DestinationName,
    pages: Vec<Page>,
}

fn entries(page: &Page) -> Decoder<'_> {
    Decoder::new(page.first, &page.bytes)
}

impl Place {
    fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.pages.iter().flat_map(entries)
    }

    /// Only there does an id stand for one message.
    fn is_queue(&self) -> bool {
        self.name.attachment == Attachment::Queue
    }

    /// The steps of the messages that have had these ids, message by message. Each has its message's `message_id`.
    fn ways(&self, ids: &HashSet<MessageId>) -> Vec<Vec<Entry<'_>>> {
        let mut steps: Vec<_> = self.entries().filter(|entry| ids.contains(&entry.id)).collect();
        steps.sort_unstable_by_key(|entry| (entry.id, entry.number));
        // A queue that is not stored, or a stream that is made again, gives out the same ids again.
        let arrives = |it: &Entry<'_>| {
            matches!(it.hook, Hook::Enqueue | Hook::Place) && !matches!(it.kind, TraceKind::Removed(_))
        };
        let is_in = |it: &Entry<'_>| !arrives(it) || matches!(it.kind, TraceKind::Enqueued { .. });
        let ways = steps.chunk_by(|one, next| one.id == next.id && !(is_in(one) && arrives(next)));
        let mut ways: Vec<_> = ways.map(<[_]>::to_vec).collect();
        for way in &mut ways {
            let known = way.iter().map(|it| it.label.message_id).rfind(|id| !id.is_empty()).unwrap_or_default();
            way.iter_mut().filter(|it| it.label.message_id.is_empty()).for_each(|it| it.label.message_id = known);
        }
        ways
    }
}

/// The steps that belong in the answer so far, by number, each with the index of its place.
struct Found<'a> {
    query: &'a TraceQuery,
    steps: BTreeMap<u64, (usize, Entry<'a>)>,
}

impl<'a> Found<'a> {
    fn limit(&self) -> usize {
        self.query.limit.min(MAX_PAGE_ITEMS)
    }

    /// Whether no step with a number in this range would be kept.
    fn is_beyond(&self, first: u64, last: u64) -> bool {
        self.steps.len() >= self.limit()
            && match self.query.after {
                0 => self.steps.first_key_value().is_none_or(|(oldest, _)| last < *oldest),
                _ => self.steps.last_key_value().is_none_or(|(newest, _)| first > *newest),
            }
    }

    fn offer(&mut self, place: usize, entry: Entry<'a>) {
        let TraceQuery { after, interceptor, everything, .. } = self.query;
        if entry.number > *after
            && (*everything || entry.kind.class().is_notable())
            && interceptor.as_ref().is_none_or(|wanted| entry.interceptor == Some(wanted.as_bytes()))
            && !self.is_beyond(entry.number, entry.number)
        {
            self.steps.insert(entry.number, (place, entry));
            if self.steps.len() > self.limit() {
                let _ = if *after == 0 { self.steps.pop_first() } else { self.steps.pop_last() };
            }
        }
    }
}

impl TraceSearch {
    pub(super) fn new(query: TraceQuery, keys: Vec<Digest>, last_recovered: u64) -> Self {
        Self { query, keys, last_recovered, places: Vec::new() }
    }

    fn is_look_up(&self) -> bool {
        self.query.message.is_some() || !self.query.key.is_empty()
    }

    pub(super) fn add(&mut self, history: &History) {
        // Any step of a message may be the one that tells which it is.
        let (after, everything) = if self.is_look_up() { (0, true) } else { (self.query.after, self.query.everything) };
        let lanes = history.lanes().filter(|(class, _)| everything || class.is_notable());
        let pages: Vec<_> = lanes.flat_map(|(_, lane)| lane.pages_after(after)).collect();
        if !pages.is_empty() {
            self.places.push(Place { name: history.name.clone(), pages });
        }
    }

    /// Oldest first.
    pub fn run(self) -> Vec<Trace> {
        let mut found = Found { query: &self.query, steps: BTreeMap::new() };
        if self.is_look_up() {
            (0..self.places.len()).for_each(|place| self.look_up(place, &mut found));
        } else {
            self.list(&mut found);
            self.name_messages(&mut found);
        }
        found.steps.into_values().map(|(place, entry)| describe(&self.places[place].name, &entry)).collect()
    }

    fn list<'a>(&'a self, found: &mut Found<'a>) {
        let places = self.places.iter().enumerate();
        let mut pages: Vec<_> = places.flat_map(|(at, it)| it.pages.iter().map(move |page| (at, page))).collect();
        match self.query.after {
            0 => pages.sort_unstable_by_key(|(_, page)| Reverse(page.last)),
            _ => pages.sort_unstable_by_key(|(_, page)| page.first),
        }
        for (place, page) in pages {
            if found.is_beyond(page.first, page.last) {
                break;
            }
            entries(page).for_each(|entry| found.offer(place, entry));
        }
    }

    /// Gives deliveries and acks the `message_id` of their arrivals.
    fn name_messages<'a>(&'a self, found: &mut Found<'a>) {
        let mut unnamed = HashMap::<usize, HashSet<_>>::new();
        for (place, entry) in found.steps.values() {
            if entry.label.message_id.is_empty() && entry.kind.class() == Class::Routine && entry.hook != Hook::Enqueue
            {
                unnamed.entry(*place).or_default().insert(entry.id);
            }
        }
        for (place, ids) in unnamed.iter().filter(|(place, _)| self.places[**place].is_queue()) {
            for entry in self.places[*place].ways(ids).into_iter().flatten() {
                found.steps.entry(entry.number).and_modify(|step| step.1 = entry);
            }
        }
    }

    fn look_up<'a>(&'a self, index: usize, found: &mut Found<'a>) {
        let (place, text) = (&self.places[index], self.query.message.as_deref());
        let number =
            text.filter(|text| !text.starts_with(['0', '+'])).and_then(|text| text.parse().ok()).map(MessageId);
        let has_key = |it: &Entry<'_>| self.keys.iter().any(|key| it.label.has_key(*key));
        let has_text =
            |it: &Entry<'_>| text.is_some_and(|text| !text.is_empty() && it.label.message_id == text.as_bytes());
        let is_named = |it: &Entry<'_>| Some(it.id) == number || has_text(it);
        // With both a message and a key, one that has both.
        let is_wanted = |way: &[Entry<'_>]| {
            (text.is_none() || way.iter().any(is_named)) && (self.keys.is_empty() || way.iter().any(has_key))
        };
        let mut ids = Vec::new();
        for entry in place.entries() {
            if place.is_queue() && entry.id != MessageId::NONE && (is_named(&entry) || has_key(&entry)) {
                ids.push((Reverse(entry.number), entry.id));
            } else if is_wanted(&[entry]) || (Some(entry.other) == number && self.keys.is_empty()) {
                found.offer(index, entry);
            }
        }
        ids.sort_unstable();
        let mut newest = HashSet::new();
        ids.into_iter().find(|(_, id)| newest.insert(*id) && newest.len() == MAX_PAGE_ITEMS);
        let ways = if newest.is_empty() { Vec::new() } else { place.ways(&newest) };
        for way in ways.into_iter().filter(|way| is_wanted(way)) {
            let has_left = way.iter().any(|it| matches!(it.kind, TraceKind::Removed(_)));
            for mut entry in way {
                let is_transient = matches!(entry.kind, TraceKind::Enqueued { stored: false, .. });
                if is_transient && !has_left && entry.number <= self.last_recovered {
                    entry.reason = LOST.as_bytes();
                }
                found.offer(index, entry);
            }
        }
    }
}

fn describe(at: &DestinationName, entry: &Entry<'_>) -> Trace {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let interceptor = entry.interceptor.map(text);
    Trace {
        number: entry.number,
        at: entry.at,
        destination: at.to_destination(),
        hook: entry.hook.name().into(),
        verdict: entry.kind.name().into(),
        message: entry.id.if_any(),
        message_id: Some(entry.label.message_id).filter(|id| !id.is_empty()).map(text),
        other: entry.other.if_any(),
        observed: entry.observed,
        text: entry.kind.text(entry.other, interceptor.as_deref(), &text(entry.reason), entry.observed),
        interceptor,
    }
}
