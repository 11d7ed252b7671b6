//! Changes of priority, packed. A plugin may make one for every message, and a whole [`TraceStep`] each would cost the
//! engine more than the plugin does.

use super::step::{TraceKind, TraceStep};
use crate::api::{MessageId, Millis};
use crate::limits::TRACES;
use crate::model::DestinationName;
use sluice_abi::Hook;
use std::sync::Arc;

#[derive(Clone, Copy)]
pub struct PriorityChange {
    pub at: Millis,
    pub id: MessageId,
    pub from: u8,
    pub to: u8,
}

/// Whose work a run of changes is.
struct Author {
    queue: DestinationName,
    interceptor: Arc<str>,
}

struct Packed {
    number: u64,
    at: Millis,
    id: MessageId,
    /// Where its `message_id` ends in the page's text.
    text_end: u32,
    author: u16,
    from: u8,
    to: u8,
}

const _: () = assert!(TRACES <= u16::MAX as usize, "a page's authors are counted in 16 bits");

#[derive(Default)]
struct Page {
    changes: Vec<Packed>,
    authors: Vec<Author>,
    text: Vec<u8>,
    /// How many were added, with those that were taken back, whose authors stay.
    added: usize,
}

impl Page {
    fn step(&self, index: usize) -> TraceStep {
        let Packed { number, at, id, text_end, author, from, to } = self.changes[index];
        let text_start = index.checked_sub(1).map_or(0, |before| self.changes[before].text_end);
        let author = &self.authors[usize::from(author)];
        let message_id = &self.text[text_start as usize..text_end as usize];
        let mut step =
            TraceStep::new(at, author.queue.clone(), Hook::Enqueue, TraceKind::Priority { from, to }, id, message_id);
        (step.number, step.interceptor) = (number, Some(author.interceptor.clone()));
        step
    }
}

/// The older of two pages goes all at once, so that adding a change reads nothing old.
#[derive(Default)]
pub struct PriorityChanges {
    older: Page,
    newer: Page,
}

impl PriorityChanges {
    #[inline]
    pub fn add(
        &mut self,
        number: u64,
        queue: &DestinationName,
        interceptor: &Arc<str>,
        change: PriorityChange,
        message_id: &[u8],
    ) {
        if self.newer.added == TRACES {
            self.older = std::mem::take(&mut self.newer);
        }
        let Page { changes, authors, text, added } = &mut self.newer;
        if !authors.last().is_some_and(|it| it.queue.is_same(queue) && Arc::ptr_eq(&it.interceptor, interceptor)) {
            authors.push(Author { queue: queue.clone(), interceptor: interceptor.clone() });
        }
        if !message_id.is_empty() {
            text.extend_from_slice(message_id);
        }
        let PriorityChange { at, id, from, to } = change;
        changes.push(Packed {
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
        let page = if self.newer.changes.is_empty() { &mut self.older } else { &mut self.newer };
        page.changes.pop();
        page.text.truncate(page.changes.last().map_or(0, |last| last.text_end as usize));
    }

    /// The message whose priority changed last did not get the id that it would have had.
    pub fn forget_id(&mut self, queue: &DestinationName, id: MessageId) {
        for Page { changes, authors, .. } in [&mut self.newer, &mut self.older] {
            for change in changes.iter_mut().rev() {
                if change.id != id || !authors[usize::from(change.author)].queue.is_same(queue) {
                    return;
                }
                change.id = MessageId::NONE;
            }
        }
    }

    /// Those with a higher number, oldest first.
    pub fn after(&self, number: u64) -> impl Iterator<Item = TraceStep> {
        [&self.older, &self.newer].into_iter().flat_map(move |page| {
            let first = page.changes.partition_point(|change| change.number <= number);
            (first..page.changes.len()).map(|index| page.step(index))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_are_kept_whole_across_a_turn_of_the_page() {
        let names =
            ["a", "b"].map(|name| DestinationName { attachment: sluice_abi::Attachment::Queue, text: name.into() });
        let mut changes = PriorityChanges::default();
        let add = |changes: &mut PriorityChanges, number: u64| {
            let change = PriorityChange { at: 0, id: MessageId(number), from: 0, to: number as u8 };
            changes.add(number, &names[number as usize / 3 % 2], &names[0].text, change, number.to_string().as_bytes());
        };
        let last = 2 * TRACES as u64;
        (1..=last + 1).for_each(|number| add(&mut changes, number));
        (0..2).for_each(|_| changes.pop());
        add(&mut changes, last);

        assert!(changes.after(0).map(|step| step.number).eq(TRACES as u64 + 1..=last));
        assert_eq!(changes.after(last - 2).count(), 2);
        for step in changes.after(0) {
            assert_eq!(step.describe().message_id, Some(step.number.to_string()));
            assert_eq!(step.describe().destination, names[step.number as usize / 3 % 2].to_destination());
            assert_eq!(step.kind, TraceKind::Priority { from: 0, to: step.number as u8 });
        }
    }
}
