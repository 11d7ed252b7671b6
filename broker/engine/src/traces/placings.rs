//! Changes of priority, packed. A plugin may make one for every message, and a whole [`Step`] each would cost the
//! engine more than the plugin does.

use super::{Step, What};
use crate::Millis;
use crate::limits::TRACES;
use sluice_abi::{Attachment, Hook};
use smallvec::SmallVec;
use std::sync::Arc;

#[derive(Clone, Copy)]
pub struct Placing {
    pub number: u64,
    pub at: Millis,
    pub id: u64,
    pub from: u8,
    pub to: u8,
}

/// Whose work a run of placings is.
struct Author {
    queue: Arc<str>,
    interceptor: Arc<str>,
}

struct Packed {
    number: u64,
    at: Millis,
    id: u64,
    /// Where its `message_id` ends in the page's text.
    text_end: u32,
    author: u16,
    from: u8,
    to: u8,
}

const _: () = assert!(TRACES <= u16::MAX as usize, "a page's authors are counted in 16 bits");

#[derive(Default)]
struct Page {
    placings: Vec<Packed>,
    authors: Vec<Author>,
    text: Vec<u8>,
    /// How many were added, with those that were taken back, whose authors stay.
    added: usize,
}

impl Page {
    fn step(&self, index: usize) -> Step {
        let Packed { number, at, id, text_end, author, from, to } = self.placings[index];
        let text_start = index.checked_sub(1).map_or(0, |before| self.placings[before].text_end);
        let author = &self.authors[usize::from(author)];
        Step {
            number,
            at,
            attachment: Attachment::Queue,
            destination: author.queue.clone(),
            hook: Hook::Enqueue,
            what: What::Priority { from, to },
            id,
            message_id: SmallVec::from_slice(&self.text[text_start as usize..text_end as usize]),
            other: 0,
            interceptor: Some(author.interceptor.clone()),
            observed: false,
            reason: String::new(),
        }
    }
}

/// The older of two pages goes all at once, so that adding a placing reads nothing old.
#[derive(Default)]
pub struct Placings {
    older: Page,
    newer: Page,
}

impl Placings {
    #[inline]
    pub fn add(&mut self, queue: &Arc<str>, interceptor: &Arc<str>, placing: Placing, message_id: &[u8]) {
        if self.newer.added == TRACES {
            self.older = std::mem::take(&mut self.newer);
        }
        let Page { placings, authors, text, added } = &mut self.newer;
        if !authors.last().is_some_and(|it| Arc::ptr_eq(&it.queue, queue) && Arc::ptr_eq(&it.interceptor, interceptor))
        {
            authors.push(Author { queue: queue.clone(), interceptor: interceptor.clone() });
        }
        if !message_id.is_empty() {
            text.extend_from_slice(message_id);
        }
        let Placing { number, at, id, from, to } = placing;
        placings.push(Packed {
            number,
            at,
            id,
            text_end: text.len() as u32,
            author: authors.len() as u16 - 1,
            from,
            to,
        });
        *added += 1;
    }

    /// Takes back the latest.
    pub fn pop(&mut self) {
        let page = if self.newer.placings.is_empty() { &mut self.older } else { &mut self.newer };
        page.placings.pop();
        page.text.truncate(page.placings.last().map_or(0, |last| last.text_end as usize));
    }

    /// The message that was placed last did not get the id that it would have had.
    pub fn forget_id(&mut self, queue: &Arc<str>, id: u64) {
        for Page { placings, authors, .. } in [&mut self.newer, &mut self.older] {
            for placing in placings.iter_mut().rev() {
                if placing.id != id || !Arc::ptr_eq(&authors[usize::from(placing.author)].queue, queue) {
                    return;
                }
                placing.id = 0;
            }
        }
    }

    /// Those with a higher number, oldest first.
    pub fn after(&self, number: u64) -> impl Iterator<Item = Step> {
        [&self.older, &self.newer].into_iter().flat_map(move |page| {
            let first = page.placings.partition_point(|placing| placing.number <= number);
            (first..page.placings.len()).map(|index| page.step(index))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_are_kept_whole_across_a_turn_of_the_page() {
        let names: [Arc<str>; 2] = ["a".into(), "b".into()];
        let mut placings = Placings::default();
        let add = |placings: &mut Placings, number: u64| {
            let placing = Placing { number, at: 0, id: number, from: 0, to: number as u8 };
            placings.add(&names[number as usize / 3 % 2], &names[0], placing, number.to_string().as_bytes());
        };
        let last = 2 * TRACES as u64;
        (1..=last + 1).for_each(|number| add(&mut placings, number));
        (0..2).for_each(|_| placings.pop());
        add(&mut placings, last);

        assert!(placings.after(0).map(|step| step.number).eq(TRACES as u64 + 1..=last));
        assert_eq!(placings.after(last - 2).count(), 2);
        for step in placings.after(0) {
            assert_eq!(&step.message_id[..], step.number.to_string().as_bytes());
            assert_eq!(step.destination, names[step.number as usize / 3 % 2]);
            assert_eq!(step.what, What::Priority { from: 0, to: step.number as u8 });
        }
    }
}
