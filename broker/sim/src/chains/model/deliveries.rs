//! Who may have which message, and when. What some promise keeps back is not delivered, and all else is.

use super::{Entry, GETTER, Model, Moment, Received, Seen, surely_if};
use crate::chains::chain::Plugin;
use crate::promise::{Known, Violation, promise};
use sluice_engine::{ClientId, MessageState, Millis};

/// Whether a limit is reached, given for each thing that counts against it whether it surely does.
fn reaches(limit: usize, uses: impl Iterator<Item = bool>) -> Known {
    let (sure, all) = uses.fold((0, 0), |(sure, all), is_sure| (sure + usize::from(is_sure), all + 1));
    if all < limit { Known::No } else { surely_if(sure >= limit) }
}

impl Model {
    pub(super) fn check_deliveries(&mut self, seen: &Seen) -> Result<(), Violation> {
        if self.is_getting && seen.received.iter().all(|received| received.client != GETTER) {
            let free = self.free_for(GETTER).next().map(Entry::to_string);
            promise!(free.is_none(), "stuck: a get comes back empty, though no promise keeps back {free:?}");
        }
        // Deliveries to different clients are seen in no particular order.
        let is_in_order = !seen.read_disk && seen.received.windows(2).all(|two| two[0].client == two[1].client);
        for received in &seen.received {
            self.check_delivery(received, is_in_order)?;
        }
        for listed in &seen.work {
            let holder = self.work.get(&listed.id).and_then(|entry| entry.holder);
            promise!(holder.is_some() == (listed.state == MessageState::Unacked), "{listed} is with {holder:?}");
        }
        Ok(())
    }

    fn check_delivery(&mut self, received: &Received, is_in_order: bool) -> Result<(), Violation> {
        let &Received { client, id, tag, ref labels } = received;
        let entry = self.work.get(&id).filter(|entry| entry.holder.is_none() && entry.labels == *labels);
        let mut entry = entry.ok_or_else(|| format!("{client:?} gets #{id} {labels}, which does not wait"))?.clone();
        for (position, plugin) in self.attached() {
            let (known, why) = self.keeps_back(position, &entry, client);
            promise!(known != Known::Yes, "{}: {client:?} gets {entry}, though {why}", plugin.name());
        }
        self.check_order(&entry, client, is_in_order)?;
        for (position, plugin) in self.attached() {
            entry.marks[position].is_counted = true;
            if let (Plugin::RateLimit { .. } | Plugin::Groups { .. }, Some(key)) = (plugin, labels.key_for(plugin)) {
                let moment = Moment { key, at: self.now, who: client.0, is_sure: true, must_outlast_crash: true };
                self.stages[position].history.push(moment);
            }
        }
        self.work.insert(id, Entry { holder: Some((client, tag)), was_delivered: true, ..entry });
        Ok(())
    }

    /// Whether a stage's promise keeps a waiting message from this client now, and why it would.
    fn keeps_back(&self, position: usize, entry: &Entry, client: ClientId) -> (Known, &'static str) {
        let (plugin, labels) = (self.stages[position].plugin, &entry.labels);
        match plugin {
            _ if entry.marks[position].held_until > self.now => (Known::Yes, "its time has not come"),
            _ if entry.is_gathered(position, plugin) => (Known::Yes, "it is only a part"),
            _ if entry.marks[position].stands_for_part => (Known::Maybe, "a part of it waits for its batch"),
            Plugin::RateLimit { limit, per_ms, .. } => {
                let recent = self.history_of(labels, position).filter(|moment| moment.at + per_ms > self.now);
                (reaches(limit, recent.map(|moment| moment.is_sure)), "its key has had all its deliveries")
            }
            Plugin::Concurrency { limit, .. } => {
                let out = self.with_key_of(labels, plugin).filter(|other| other.holder.is_some());
                (reaches(limit, out.map(|it| it.marks[position].is_counted)), "clients have enough of its key")
            }
            Plugin::Groups { idle_ms, .. } => std::cmp::max(
                (self.is_behind_in_group(position, entry), "an earlier one of its group waits"),
                (self.group_is_anothers(position, entry, client, idle_ms), "its group is another's"),
            ),
            _ => (Known::No, ""),
        }
    }

    fn is_behind_in_group(&self, position: usize, entry: &Entry) -> Known {
        let plugin = self.stages[position].plugin;
        let is_in = |it: &Entry, group| it.labels.key_for(plugin) == Some(group) || it.merged_groups.contains(&group);
        let groups = || entry.labels.key_for(plugin).into_iter().chain(entry.merged_groups.iter().copied());
        let waiting = self.work.values().filter(|other| other.holder.is_none() && other.id != entry.id);
        let fellows = waiting.filter(|other| groups().any(|group| is_in(other, group)));
        let earlier = fellows.filter(|other| other.order.0 <= entry.order.1);
        let is_covered = |it: &Entry| it.marks[position].is_covered;
        let known = |other: &Entry| surely_if(other.order.1 < entry.order.0 && is_covered(other) && is_covered(entry));
        earlier.map(known).max().unwrap_or(Known::No)
    }

    /// Gets cannot be told apart, so each counts as another client.
    fn group_is_anothers(&self, position: usize, entry: &Entry, client: ClientId, idle_ms: Millis) -> Known {
        let out = self.with_key_of(&entry.labels, self.stages[position].plugin).filter(|other| other.holder.is_some());
        let elsewhere = out.filter(|other| client == GETTER || !other.is_held_by(client));
        let last = self.history_of(&entry.labels, position).next_back();
        let owner = last.filter(|last| last.who != client.0 && self.is_subscribed(ClientId(last.who)));
        let by_owner = owner.map(|last| surely_if(last.is_sure && self.now < last.at + idle_ms));
        elsewhere.map(|other| surely_if(other.marks[position].is_counted)).chain(by_owner).max().unwrap_or(Known::No)
    }

    pub(super) fn is_free_for(&self, entry: &Entry, client: ClientId) -> bool {
        entry.holder.is_none()
            && self.attached().all(|(position, _)| self.keeps_back(position, entry, client).0 == Known::No)
    }

    pub(super) fn free_for(&self, client: ClientId) -> impl Iterator<Item = &Entry> {
        self.work.values().filter(move |entry| self.is_free_for(entry, client))
    }

    pub(super) fn check_nothing_is_stuck(&mut self) -> Result<(), Violation> {
        for (client, prefetch) in self.clients.clone() {
            let held = self.work.values().filter(|entry| entry.is_held_by(client)).count();
            if prefetch.is_none_or(|prefetch| held >= prefetch as usize) {
                continue;
            }
            if let Some(free) = self.free_for(client).next() {
                return Err(format!("stuck: {client:?} has room, and no promise keeps back {free}"));
            }
            for (position, plugin) in self.attached() {
                let mut waiting = self.work.values().filter(|entry| entry.holder.is_none());
                if waiting.any(|entry| self.keeps_back(position, entry, client).0 == Known::Yes) {
                    self.count(plugin);
                }
            }
        }
        Ok(())
    }
}
