//! Whether a newcomer gets in, and what it takes the place of: filter, dedup, replace, delay and debounce.

use super::{Due, Entry, Listed, Model, Moment, Newcomer, Seen, surely_if};
use crate::chains::chain::{Plugin, Term};
use crate::chains::labels::Labels;
use crate::promise::{Known, Violation, promise};
use sluice_engine::MessageId;

/// A message that a stage must, or may, have the newcomer take the place of.
#[derive(Clone, Copy)]
struct Rival {
    id: MessageId,
    birth: u64,
    plugin: Plugin,
    known: Known,
}

/// A message that a dedup must, or may, take the newcomer for a duplicate of.
struct Original {
    birth: u64,
    position: usize,
    known: Known,
}

/// Whether it calls a message off, where replace only has a newer version of it.
fn cancels(rival: &Rival) -> bool {
    !matches!(rival.plugin, Plugin::Replace { .. })
}

impl Model {
    pub(super) fn check_arrival(&mut self, Newcomer { entry, letter }: Newcomer, seen: &Seen) -> Result<(), Violation> {
        let (rivals, originals) = if entry.labels.is_merged() {
            Default::default()
        } else {
            (self.rivals_of(&entry), self.originals_of(&entry))
        };
        let filter = self.attached().map(|it| it.1).find(|it| matches!(it, Plugin::Filter { .. }));
        let filter = filter.filter(|_| entry.labels.is_spam);
        let is_cancel = entry.labels.cancels && self.attached().any(|it| matches!(it.1, Plugin::Delay { .. }));
        if seen.heir_of(&entry.labels).is_some() {
            promise!(filter.is_none(), "filter: {entry} gets in");
            promise!(!is_cancel, "delay: the cancellation {entry} gets in");
            for original in originals.iter().filter(|original| original.known == Known::Yes) {
                let is_called_off = |it: &Rival| it.birth == original.birth && cancels(it) && self.is_lost(it.id, seen);
                promise!(rivals.iter().any(is_called_off), "dedup: {entry} gets in, beside [{}]", original.birth);
            }
            return self.admit(entry, &rivals, seen);
        }

        // A reschedule or a cancellation is no duplicate of what it calls off, but no part is joined with its own copy.
        let is_fellow_part = |id| {
            let mut joins = self.attached().filter(|it| matches!(it.1, Plugin::Join { .. }));
            !is_cancel && joins.any(|(_, join)| self.with_key_of(&entry.labels, join).any(|part| part.id == id))
        };
        let targets = || rivals.iter().filter(|it| it.known == Known::Yes && matches!(it.plugin, Plugin::Delay { .. }));
        // What a filter catches reschedules nothing.
        let is_target = |birth| filter.is_none() && targets().any(|it| it.birth == birth && !is_fellow_part(it.id));
        let originals = Vec::from_iter(originals.into_iter().filter(|original| !is_target(original.birth)));
        let newer = rivals.iter().find(|rival| rival.birth > entry.birth);
        let is_explained = filter.is_some() || is_cancel || newer.is_some() || !originals.is_empty();
        promise!(is_explained, "lost: {entry} does not get in, and no promise says why");
        filter.into_iter().for_each(|filter| self.count(filter));
        if let Some(letter) = letter {
            self.side.insert(letter.id, letter);
        } else if is_cancel {
            self.cancel(&rivals, originals.is_empty());
        } else if filter == Some(Plugin::Filter { dead_letters: true }) {
            let is_owed = originals.is_empty();
            let letter = seen.dead_letter_of(&entry.labels);
            let with_contents = |it: &Listed| Labels { contents: entry.labels.contents.clone(), ..it.labels.clone() };
            promise!(letter.is_some() || !is_owed, "filter: {entry} is not dead-lettered");
            self.side
                .extend(letter.map(|it| (it.id, Entry { id: it.id, ..entry.sent_on(with_contents(it), self.now) })));
        } else if let ([original], None, None) = (&originals[..], filter, newer) {
            self.drop_duplicate(&entry, original);
        }
        Ok(())
    }

    /// Whether it has left, other than as a part of another.
    fn is_lost(&self, id: MessageId, seen: &Seen) -> bool {
        self.work.get(&id).is_some_and(|entry| seen.heir_of(&entry.labels).is_none())
    }

    fn rivals_of(&self, newcomer: &Entry) -> Vec<Rival> {
        let mut rivals = Vec::new();
        for (position, plugin) in self.attached() {
            for other in self
                .with_key_of(&newcomer.labels, plugin)
                .filter(|it| it.superseded != Known::Yes && !it.labels.is_merged())
            {
                let mark = other.marks[position];
                let known = match plugin {
                    Plugin::Replace { .. } | Plugin::Debounce { .. } => {
                        surely_if(mark.is_covered && other.superseded == Known::No)
                    }
                    Plugin::Delay { .. } if !other.was_delivered => surely_if(mark.is_covered),
                    // A crash forgets a delivery, so a restore may give the message its key again.
                    Plugin::Delay { .. } if other.holder.is_none() && other.failures == 0 => surely_if(false),
                    _ => continue,
                };
                rivals.push(Rival { id: other.id, birth: other.birth, plugin, known });
            }
        }
        rivals
    }

    fn originals_of(&self, newcomer: &Entry) -> Vec<Original> {
        let mut originals = Vec::new();
        for (position, plugin) in self.attached() {
            let Plugin::Dedup { until, .. } = plugin else { continue };
            if let Term::Window(span_ms) = until {
                let open = self.history_of(&newcomer.labels, position).filter(|it| it.at + span_ms > self.now);
                let others = open.filter(|window| window.who != newcomer.birth);
                originals.extend(others.map(|it| Original { birth: it.who, position, known: surely_if(it.is_sure) }));
                continue;
            }
            for other in self.with_key_of(&newcomer.labels, plugin) {
                let is_freed = until == Term::Deliver && other.was_delivered;
                // A crash forgets a delivery, so a restore may give the message its key again.
                let may_have_key = !is_freed || (other.is_delivery_forgotten && other.holder.is_none());
                if !other.labels.is_batch && other.superseded != Known::Yes && may_have_key {
                    let known =
                        surely_if(!is_freed && other.marks[position].is_covered && other.superseded == Known::No);
                    originals.push(Original { birth: other.birth, position, known });
                }
            }
        }
        originals
    }

    fn cancel(&mut self, rivals: &[Rival], is_sure: bool) {
        for rival in rivals.iter().filter(|rival| matches!(rival.plugin, Plugin::Delay { .. })) {
            let Some(target) = self.work.get_mut(&rival.id) else { continue };
            target.may_vanish = true;
            if is_sure && rival.known == Known::Yes {
                target.due = Due::Go("delay: it was cancelled");
            }
        }
    }

    /// What a persistent message is dropped for must last as that would have.
    fn drop_duplicate(&mut self, duplicate: &Entry, original: &Original) {
        self.count(self.stages[original.position].plugin);
        let entries =
            self.work.values_mut().filter(|it| it.birth == original.birth && it.marks[original.position].is_covered);
        entries.for_each(|entry| {
            entry.must_outlast_crash |= duplicate.labels.is_persistent && original.known == Known::Yes
        });
    }

    fn admit(&mut self, mut entry: Entry, rivals: &[Rival], seen: &Seen) -> Result<(), Violation> {
        let listed = seen.work.iter().find(|listed| !self.work.contains_key(&listed.id));
        entry.id = listed.map_or(entry.id, |listed| listed.id);
        entry.order = (entry.id.0, entry.id.0);
        for position in 0..self.stages.len() {
            self.mark(&mut entry, position);
        }
        self.check_join(&mut entry, seen)?;
        let replaced = self.supersede(&mut entry, rivals, seen)?;
        self.place(&mut entry, &replaced, listed)?;
        self.work.insert(entry.id, entry);
        Ok(())
    }

    /// Notes what a stage makes of a newcomer that gets in.
    fn mark(&mut self, entry: &mut Entry, position: usize) {
        let (plugin, is_attached) = (self.stages[position].plugin, self.stages[position].is_attached);
        let key = entry.labels.key_for(plugin);
        if let (Plugin::Dedup { .. } | Plugin::Join { .. }, Some(key)) = (plugin, key) {
            // It has taken over the window of a message that it called off.
            let others = self.stages[position].history.iter_mut().filter(|it| it.key == key && it.who != entry.birth);
            others.for_each(|window| window.is_sure = false);
            // One that comes back may go on with its first window.
            let is_first = self.history_of(&entry.labels, position).all(|moment| moment.who != entry.birth);
            let is_sure = is_attached && is_first && !entry.labels.is_merged();
            let must_outlast_crash = entry.labels.is_persistent;
            self.stages[position].history.push(Moment {
                key,
                at: self.now,
                who: entry.birth,
                is_sure,
                must_outlast_crash,
            });
        }
        let hold_ms = match plugin {
            _ if !is_attached => return,
            Plugin::Delay { .. } => entry.labels.delay_ms,
            Plugin::Debounce { quiet_ms, .. } => key.map(|_| quiet_ms),
            Plugin::Gate { span_ms } => entry.labels.is_gated.then_some(span_ms),
            _ => None,
        };
        // A whole or a batch that comes back holds no keys.
        let goes_by_keys = matches!(
            plugin,
            Plugin::Dedup { .. } | Plugin::Replace { .. } | Plugin::Delay { .. } | Plugin::Debounce { .. }
        );
        let (is_covered, mark) = (!(goes_by_keys && entry.labels.is_merged()), &mut entry.marks[position]);
        (mark.is_covered, mark.held_until) = (is_covered, hold_ms.map_or(0, |ms| self.now + ms));
    }

    /// Returns the waiting messages that the newcomer has replaced, each with a plugin that may have done it.
    fn supersede(
        &mut self,
        entry: &mut Entry,
        rivals: &[Rival],
        seen: &Seen,
    ) -> Result<Vec<(Plugin, Entry)>, Violation> {
        let mut replaced = Vec::new();
        for rival in rivals {
            let (name, is_lost) = (rival.plugin.name(), self.is_lost(rival.id, seen));
            let Some(older) = self.work.get_mut(&rival.id) else { continue };
            let is_sure = is_lost || rival.known == Known::Yes;
            promise!(
                !is_sure || older.birth < entry.birth,
                "{name}: {entry} comes back and replaces the newer {older}"
            );
            promise!(is_lost || !is_sure || older.holder.is_some(), "{name}: {older} stays, beside the newer {entry}");
            entry.must_outlast_crash |= is_sure && older.must_outlast_crash;
            if older.holder.is_some() {
                older.superseded = older.superseded.max(rival.known);
            } else if is_lost {
                older.may_vanish = true;
                replaced.push((rival.plugin, older.clone()));
            }
            if is_sure {
                self.count(rival.plugin);
            }
        }
        Ok(replaced)
    }
}
