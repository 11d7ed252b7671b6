//! Which of the messages that could be delivered goes first: by priority and age, then by fair's turns or by arrival.

use super::{Bounds, Entry, Listed, Model};
use crate::chains::chain::Plugin;
use crate::promise::{Violation, promise};
use sluice_engine::ClientId;
use std::collections::BTreeMap;

/// A message's place in fair's turns.
#[derive(Clone, Debug, Default)]
pub(super) struct Turn {
    /// Which of its line's turns it has, or 0.
    number: u32,
    /// It is among the next so many of its tenant. `None` once it has missed its turn, or if it was given none.
    within: Option<u32>,
    /// How many of each other tenant's have gone ahead of it.
    overtaken: BTreeMap<i64, u32>,
    /// It has left, and its replacement has its turn.
    pub is_inherited: bool,
}

/// The turns of one tenant at one priority.
#[derive(Default)]
pub(super) struct Line {
    given: u32,
    /// The latest that has been taken.
    taken: u32,
    /// It has a message in the place of another line's, which may stand anywhere.
    is_disturbed: bool,
}

fn keeps_place(plugin: Plugin) -> bool {
    matches!(plugin, Plugin::Replace { keeps_place: true, .. } | Plugin::Debounce { .. })
}

/// Bounds that take in all of these.
fn span(all: impl Iterator<Item = Bounds>) -> Option<Bounds> {
    all.reduce(|one, other| (one.0.min(other.0), one.1.max(other.1)))
}

impl Model {
    fn fair(&self) -> Option<(usize, Plugin)> {
        self.stages.iter().map(|stage| stage.plugin).enumerate().find(|it| matches!(it.1, Plugin::Fair { .. }))
    }

    /// Its tenant and priority, in a chain with fair.
    fn line_of(&self, entry: &Entry) -> Option<(i64, u8)> {
        Some((entry.labels.key_for(self.fair()?.1)?, entry.priority))
    }

    /// Gives a newcomer its priority and place, which may be that of a message which it replaces.
    pub(super) fn place(
        &mut self,
        entry: &mut Entry,
        replaced: &[(Plugin, Entry)],
        listed: Option<&Listed>,
    ) -> Result<(), Violation> {
        let has_priority = self.attached().any(|it| matches!(it.1, Plugin::Priority { .. }));
        entry.priority = entry.labels.level.filter(|_| has_priority).unwrap_or(0);
        if let Some(listed) = listed.filter(|listed| listed.labels.is_batch == entry.labels.is_batch) {
            let is_right = listed.priority == entry.priority || (entry.labels.is_batch && !has_priority);
            promise!(is_right, "priority: {entry} has the priority {}", listed.priority);
        }
        let heads = || replaced.iter().filter(|(plugin, _)| keeps_place(*plugin)).map(|(_, older)| older);
        // If another plugin had a reason to remove the message too, there may have been no place left to take.
        let is_contested = |older: &Entry| replaced.iter().any(|it| it.1.id == older.id && !keeps_place(it.0));
        let may_be_own = heads().all(is_contested);
        entry.order = span(heads().map(|it| it.order).chain(may_be_own.then_some(entry.order))).unwrap_or(entry.order);
        entry.since = span(heads().map(|it| it.since).chain(may_be_own.then_some(entry.since))).unwrap_or(entry.since);

        let Some((line, (position, _))) = self.line_of(entry).zip(self.fair()) else { return Ok(()) };
        // A whole has its last part's turn, which comes after those of the parts that have just gone into it.
        if !entry.labels.is_whole && self.work.values().all(|other| self.line_of(other) != Some(line)) {
            self.lines.remove(&line);
        }
        match Vec::from_iter(heads())[..] {
            [older] if !may_be_own && self.line_of(older) == Some(line) => {
                entry.turn = older.turn.clone();
                self.work.entry(older.id).and_modify(|older| older.turn.is_inherited = true);
            }
            [] if entry.marks[position].is_covered => {
                let line = self.lines.entry(line).or_default();
                line.given += 1;
                entry.turn.number = line.given;
                entry.turn.within = (!line.is_disturbed).then_some(line.given - line.taken);
            }
            _ => self.lines.entry(line).or_default().is_disturbed = true,
        }
        Ok(())
    }

    /// A message leaves without having had its turn, which its tenant may be given again.
    pub(super) fn forfeit_turns(&mut self, gone: &Entry) {
        let Some((line, (_, fair))) = self.line_of(gone).zip(self.fair()) else { return };
        let fellows = self.work.values_mut().filter(|entry| entry.labels.key_for(fair) == Some(line.0));
        fellows.for_each(|entry| entry.turn.within = None);
    }

    fn priority_now(&self, entry: &Entry) -> Bounds {
        let ageing = self.stages.iter().enumerate().find_map(|(position, stage)| match stage.plugin {
            Plugin::Priority { age_ms } => Some((position, age_ms?)),
            _ => None,
        });
        let gain = |since| ageing.map_or(0, |(_, age_ms)| (self.now - since) / age_ms);
        let is_covered = ageing.is_some_and(|(position, _)| entry.marks[position].is_covered);
        let level = |gain: u64| (u64::from(entry.priority) + gain).min(u8::MAX.into());
        (level(if is_covered { gain(entry.since.1) } else { 0 }), level(gain(entry.since.0)))
    }

    /// No message that the client could have had instead should have gone first.
    pub(super) fn check_order(&mut self, first: &Entry, client: ClientId, is_in_order: bool) -> Result<(), Violation> {
        let own = self.priority_now(first);
        let (line, mut decided) = (self.line_of(first), Vec::new());
        let is_in_turn = is_in_order && own.1 == u64::from(first.priority);
        let is_ranked = self.fair().is_some_and(|(position, _)| first.marks[position].is_covered);
        if let Some(line) = line.filter(|_| is_in_turn && is_ranked).and_then(|line| self.lines.get_mut(&line)) {
            line.taken = line.taken.max(first.turn.number).min(line.given);
        }
        let others = self.work.values().filter(|other| other.id != first.id);
        for (id, is_free) in Vec::from_iter(others.map(|it| (it.id, is_in_order && self.is_free_for(it, client)))) {
            let (priority, others_line) = (self.priority_now(&self.work[&id]), self.line_of(&self.work[&id]));
            let Some(other) = self.work.get_mut(&id) else { continue };
            if is_free {
                promise!(
                    priority.0 <= own.1,
                    "priority: {first} goes ahead of {other}, at {own:?} against {priority:?}"
                );
                let is_earlier = priority.0 == own.1 && other.order.1 < first.order.0;
                promise!(line.is_some() || !is_earlier, "order: {first} goes ahead of the earlier {other}");
                decided.extend((priority.1 < own.0 && other.order.1 < first.order.0).then_some("priority"));
            }
            let Some(((tenant, level), (others_tenant, others_level))) = line.zip(others_line) else { continue };
            if !is_in_turn || (level == others_level && !is_free) || priority.1 != u64::from(other.priority) {
                other.turn.within = None;
            }
            let is_regular = level == others_level && first.turn.within.is_some() && !first.was_delivered;
            let Some(within) = other.turn.within.filter(|_| is_regular && !other.was_delivered) else { continue };
            if tenant != others_tenant {
                let before = other.turn.overtaken.get(&tenant).copied().unwrap_or(0);
                promise!(before <= within, "fair: {first} goes ahead of {other}, as {before} of its tenant have");
                other.turn.overtaken.insert(tenant, before + 1);
                decided.extend((other.order.1 < first.order.0).then_some("fair"));
            }
        }
        decided.into_iter().for_each(|name| *self.kept.entry(name).or_default() += 1);
        Ok(())
    }
}
