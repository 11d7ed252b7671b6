//! Every way out of the queue: what clients settle, retry's attempts and pauses, join's timeout, and crashes.

use super::{Due, Entry, Model, Seen};
use crate::chains::chain::Plugin;
use crate::chains::labels::Labels;
use crate::promise::{Known, Violation, promise};
use sluice_engine::{ClientId, DeliveryTag, Outcome};

impl Entry {
    /// From a client, if one had it.
    pub(super) fn comes_back(&mut self) {
        self.holder = None;
        self.marks.iter_mut().for_each(|mark| mark.is_counted = false);
        match std::mem::replace(&mut self.superseded, Known::No) {
            Known::Yes => self.due = Due::Go("replace: a newer one came while a client had it"),
            Known::Maybe => self.may_vanish = true,
            Known::No => {}
        }
    }
}

impl Model {
    pub fn settle(&mut self, client: ClientId, tag: DeliveryTag, outcome: Outcome) {
        let mut chain = self.attached();
        let Some(entry) = self.work.values_mut().find(|entry| entry.holder == Some((client, tag))) else { return };
        entry.comes_back();
        match outcome {
            Outcome::Ack => entry.due = Due::Go("it was acked"),
            Outcome::Reject => (entry.due, entry.may_vanish) = (Due::DeadLetter("lost: it was rejected"), false),
            Outcome::Release => {}
            Outcome::Requeue => {
                entry.failures += 1;
                match chain.find(|(_, plugin)| matches!(plugin, Plugin::Retry { .. })) {
                    _ if entry.due != Due::Stay => {}
                    Some((position, Plugin::Retry { attempts, pause_ms })) if entry.failures < attempts => {
                        entry.marks[position].held_until = self.now + (pause_ms << (entry.failures - 1));
                    }
                    Some(_) => entry.due = Due::DeadLetter("retry: its attempts are spent"),
                    None => {}
                }
            }
        }
    }

    /// Afterwards the model has just the messages that are listed.
    pub(super) fn check_exits(&mut self, seen: &Seen) -> Result<(), Violation> {
        for (_, letter) in self.side.extract_if(.., |id, _| seen.side.iter().all(|listed| listed.id != *id)) {
            promise!(letter.may_vanish, "lost: the dead letter {letter} is gone");
        }
        let gone = Vec::from_iter(self.work.extract_if(.., |id, _| seen.work.iter().all(|listed| listed.id != *id)));
        for (_, entry) in gone {
            self.check_exit(&entry, seen)?;
        }
        for (entries, listing) in [(&mut self.work, &seen.work), (&mut self.side, &seen.side)] {
            for listed in listing {
                let entry = entries.get_mut(&listed.id).ok_or_else(|| format!("{listed} appears from nowhere"))?;
                if let Due::Go(why) | Due::DeadLetter(why) = entry.due {
                    return Err(format!("{why}, and yet {entry} stays"));
                }
                let [mut expected, mut found] = [&entry.labels, &listed.labels].map(|it| it.contents.clone());
                [&mut expected, &mut found].into_iter().for_each(|contents| contents.sort_unstable());
                promise!(expected == found, "lost: {listed} should have {expected:?} in its body");
                promise!(entry.labels.keys == listed.labels.keys, "{entry} has turned into {listed}");
                (entry.labels, entry.may_vanish) = (listed.labels.clone(), false);
            }
        }
        Ok(())
    }

    fn check_exit(&mut self, entry: &Entry, seen: &Seen) -> Result<(), Violation> {
        if !entry.was_delivered && !entry.turn.is_inherited {
            self.forfeit_turns(entry);
        }
        let Some(letter) = seen.dead_letter_of(&entry.labels) else {
            let why = if let Due::DeadLetter(why) = entry.due { why } else { "lost: no promise accounts for it" };
            promise!(entry.may_vanish || matches!(entry.due, Due::Go(_)), "{why}, and yet {entry} is gone");
            return Ok(());
        };
        let has_cause = matches!(entry.due, Due::DeadLetter(_)) || self.has_timed_out(entry);
        promise!(has_cause, "lost: {entry} is dead-lettered, and no promise says why");
        let labels = Labels { contents: entry.labels.contents.clone(), ..letter.labels.clone() };
        self.side.insert(letter.id, Entry { id: letter.id, ..entry.sent_on(labels, self.now) });
        Ok(())
    }
}
