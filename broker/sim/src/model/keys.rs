//! What dedup and replace must make of a message, given the others with its key.

use super::{Copy, Exit, Fate, Known, Model, Tick, Window};
use crate::layout::{Keys, Queue, WINDOW_MS};

impl Model {
    /// Decides whether the newcomer enters. Returns other ticks that its confirm must wait for.
    pub(super) fn meet_rivals(&mut self, queue: Queue, newcomer: &mut Copy) -> Vec<Tick> {
        match queue.keys() {
            Keys::Ignored => Vec::new(),
            Keys::UntilAck => self.dedup_until_ack(queue, newcomer),
            Keys::Window => self.dedup_in_window(newcomer),
            Keys::Replace => {
                self.replace(queue, newcomer);
                Vec::new()
            }
        }
    }

    fn dedup_until_ack(&mut self, queue: Queue, newcomer: &mut Copy) -> Vec<Tick> {
        let (now, tick, message) = (self.clock.now, self.tick, newcomer.message);
        let mut vouches = Vec::new();
        for rival in self.in_queue(queue).filter(|rival| rival.message.key == message.key) {
            let present = rival.is_present(queue, now);
            newcomer.entered = newcomer.entered.min(opposite(present));
            // A transient message is stored once it causes a persistent one to be dropped.
            if message.persistent && rival.lasting == Known::No && present != Known::No {
                (rival.lasting, rival.entered_at) = (present, tick);
            }
            if message.persistent && present == Known::Yes && rival.lasting == Known::Yes {
                vouches.push(rival.entered_at);
            }
        }
        vouches
    }

    fn dedup_in_window(&mut self, newcomer: &mut Copy) -> Vec<Tick> {
        // A transient message is stored once its window causes a persistent one to be dropped.
        let message = newcomer.message;
        for rival in self.in_queue(Queue::Window).filter(|rival| message.persistent && rival.message.key == message.key)
        {
            rival.lasting = rival.lasting.max(Known::Maybe);
        }
        let windows = self.windows.entry(newcomer.message.key).or_default();
        let open = || windows.iter().filter(|window| window.opened + WINDOW_MS >= self.clock.now);
        let surely_open = open().find(|window| window.sure && window.opened + WINDOW_MS > self.clock.now);
        // One that comes back is no duplicate of itself. Its window goes on, unless a restore opens another for it.
        if let Some(window) = surely_open.filter(|window| window.serial != message.serial) {
            newcomer.entered = Known::No;
            return Vec::from_iter((window.lasting || newcomer.lasting == Known::Yes).then_some(window.tick));
        }
        let sure = open().next().is_none();
        newcomer.entered = if sure { Known::Yes } else { Known::Maybe };
        let lasting = newcomer.lasting == Known::Yes;
        windows.push(Window { opened: self.clock.now, serial: message.serial, tick: self.tick, sure, lasting });
        Vec::new()
    }

    fn replace(&mut self, queue: Queue, newcomer: &mut Copy) {
        let (now, tick, key, being_read) = (self.clock.now, self.tick, newcomer.message.key, self.is_being_read(queue));
        for older in self.in_queue(queue).filter(|older| older.message.key == key && older.left_at.is_none()) {
            // A transient message is stored once it replaces a persistent one.
            let inherited = if older.message.persistent { Known::Yes } else { older.lasting.min(Known::Maybe) };
            newcomer.lasting = newcomer.lasting.max(inherited.min(older.is_present(queue, now)));
            older.leave(tick, Exit::Gone(Fate::Replaced));
            older.lingers = being_read || older.holder.is_some();
        }
    }
}

fn opposite(known: Known) -> Known {
    match known {
        Known::No => Known::Yes,
        Known::Maybe => Known::Maybe,
        Known::Yes => Known::No,
    }
}
