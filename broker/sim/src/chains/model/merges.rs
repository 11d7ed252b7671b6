//! Messages that become one: join and batch. What is merged waits as long, and lasts as well, as each of its parts.

use super::{Entry, Model, Seen};
use crate::chains::chain::Plugin;
use crate::chains::labels::Labels;
use crate::promise::{Violation, promise};
use sluice_engine::Millis;
use std::collections::BTreeSet;

impl Entry {
    /// Whether join or batch, at this position, has yet to merge it.
    pub(super) fn is_gathered(&self, position: usize, plugin: Plugin) -> bool {
        let is_done = match plugin {
            Plugin::Join { .. } => self.labels.is_whole,
            Plugin::Batch { .. } => self.labels.is_batch,
            _ => true,
        };
        !is_done && self.marks[position].is_covered && self.labels.key_for(plugin).is_some()
    }

    fn take_in(&mut self, part: &Self) {
        self.labels.contents.extend(&part.labels.contents);
        self.must_outlast_crash |= part.must_outlast_crash;
        for (own, other) in self.marks.iter_mut().zip(part.marks) {
            own.held_until = own.held_until.max(other.held_until);
        }
    }
}

impl Model {
    /// Makes the newcomer a whole, if it is listed as one.
    pub(super) fn check_join(&mut self, last: &mut Entry, seen: &Seen) -> Result<(), Violation> {
        for (position, plugin) in self.attached() {
            let (Plugin::Join { parts, .. }, Some(whole)) = (plugin, seen.heir_of(&last.labels)) else { continue };
            if last.labels.is_whole || !whole.labels.is_whole {
                continue;
            }
            // A part that was released while join was detached may still wait, and be counted.
            let is_in_whole = |part: &&Entry| whole.labels.contents.contains(&part.labels.contents[0]);
            let mut fellows = Vec::from_iter(self.with_key_of(&last.labels, plugin).filter(is_in_whole));
            fellows.sort_by_key(|part| !part.is_gathered(position, plugin));
            let ids = Vec::from_iter(fellows.into_iter().take(parts - 1).map(|part| part.id));
            let joined = Vec::from_iter(ids.iter().filter_map(|id| self.work.remove(id)));
            promise!(joined.len() + 1 == parts, "join: {whole} is not {parts} parts with one key");
            joined.iter().for_each(|part| last.take_in(part));
            for (at, batch) in self.attached().filter(|it| matches!(it.1, Plugin::Batch { .. })) {
                let is_wanted = joined.iter().any(|part| part.is_gathered(at, batch));
                last.marks[at].stands_for_part = is_wanted && !last.is_gathered(at, batch);
            }
            joined.iter().for_each(|part| self.forfeit_turns(part));
            last.labels.is_whole = true;
            self.count(plugin);
        }
        Ok(())
    }

    /// Follows each message that is newly listed as a batch.
    pub(super) fn check_batches(&mut self, seen: &Seen) -> Result<(), Violation> {
        let batch = self.attached().find(|(_, plugin)| matches!(plugin, Plugin::Batch { .. }));
        let Some((position, plugin @ Plugin::Batch { count, .. })) = batch else { return Ok(()) };
        for listed in seen.work.iter().filter(|listed| listed.labels.is_batch) {
            if self.work.get(&listed.id).is_none_or(|entry| entry.labels.is_batch) {
                continue;
            }
            let is_in_batch = |part: &Entry| listed.labels.contents.contains(&part.labels.contents[0]);
            let parts = Vec::from_iter(self.work.extract_if(.., |_, part| is_in_batch(part)).map(|(_, part)| part));
            let heir = parts.iter().find(|part| part.id == listed.id);
            let mut heir = heir.ok_or_else(|| format!("lost: the body of {listed} is another's"))?.clone();
            let keyed = parts.iter().filter(|part| !part.marks[position].stands_for_part);
            let keys = BTreeSet::from_iter(keyed.map(|part| part.labels.key_for(plugin)));
            let fits = keys.len() <= 1 && parts.iter().all(|part| part.holder.is_none());
            promise!(
                fits && parts.len() <= count,
                "batch: {listed} is not at most {count} waiting messages with one key"
            );
            for part in &parts {
                let is_part_of_more = self.attached().any(|(at, other)| at != position && part.is_gathered(at, other));
                promise!(!is_part_of_more, "join: {part} goes into a batch, without its other parts");
                self.forfeit_turns(part);
                let groups = self.stages.iter().filter(|stage| matches!(stage.plugin, Plugin::Groups { .. }));
                heir.merged_groups.extend(groups.filter_map(|stage| part.labels.key_for(stage.plugin)));
                if part.id != heir.id {
                    heir.take_in(part);
                }
            }
            // It is another message now, to which the keys of its first part do not apply.
            heir.marks.iter_mut().for_each(|mark| (mark.is_covered, mark.stands_for_part) = (false, false));
            heir.turn = Default::default();
            heir.labels = Labels { contents: heir.labels.contents, ..listed.labels.clone() };
            heir.priority = parts.iter().map(|part| part.priority).max().unwrap_or(0);
            self.work.insert(heir.id, heir);
            self.count(plugin);
        }
        Ok(())
    }

    /// Whether the time for a part's whole has run out since the last look.
    pub(super) fn has_timed_out(&self, part: &Entry) -> bool {
        self.attached().any(|(position, plugin)| {
            let Plugin::Join { timeout_ms, .. } = plugin else { return false };
            let mut firsts = self.history_of(&part.labels, position).filter(|first| first.at <= part.arrival);
            part.is_gathered(position, plugin)
                && firsts.any(|first| (self.last_look + 1..=self.now).contains(&(first.at + timeout_ms)))
        })
    }

    /// Neither plugin keeps messages that are enough, or whose time is up.
    pub(super) fn check_gatherings(&self) -> Result<(), Violation> {
        for (position, plugin) in self.attached() {
            let (Plugin::Join { parts: enough, timeout_ms: span_ms, .. }
            | Plugin::Batch { count: enough, wait_ms: span_ms, .. }) = plugin
            else {
                continue;
            };
            // A batch cannot take what another plugin still holds.
            let is_join = matches!(plugin, Plugin::Join { .. });
            let since = |it: &Entry| if is_join { Some(it.arrival) } else { self.free_for_batch_since(it, position) };
            for entry in self.work.values().filter(|entry| entry.is_gathered(position, plugin)) {
                let name = plugin.name();
                let is_overdue = since(entry).is_some_and(|since| since + span_ms <= self.now);
                promise!(!is_overdue, "{name}: {entry} still waits for others, after {span_ms} ms");
                let fellows = self.with_key_of(&entry.labels, plugin).filter(|it| it.is_gathered(position, plugin));
                let is_ready = |it: &&Entry| {
                    is_join || (since(it).is_some() && it.marks.iter().all(|mark| mark.held_until < it.arrival))
                };
                promise!(fellows.filter(is_ready).count() < enough, "{name}: {entry} still waits, with enough others");
            }
        }
        Ok(())
    }

    fn free_for_batch_since(&self, entry: &Entry, position: usize) -> Option<Millis> {
        let is_part = self.attached().any(|(at, plugin)| at != position && entry.is_gathered(at, plugin));
        (!is_part).then(|| entry.marks.iter().fold(entry.arrival, |since, mark| since.max(mark.held_until)))
    }
}
