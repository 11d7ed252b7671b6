//! What the targets share: input cut into reads, and an engine with a store in memory.

use bytes::BytesMut;
use sluice_engine::*;
use sluice_message::Message;
use std::collections::BTreeMap;
use std::fmt::Debug;

/// Decodes the input whole, and in reads whose size its first byte gives. Both must come to the same.
pub fn decodes_however_cut<Item: Debug, Error, Decoder>(input: &[u8], new: impl Fn() -> Decoder)
where
    Decoder: FnMut(&mut BytesMut) -> Result<Option<Item>, Error>,
{
    let Some((&size, input)) = input.split_first() else { return };
    let decode_all = |size: usize| {
        let (mut decode, mut buffer, mut items) = (new(), BytesMut::new(), Vec::new());
        for read in input.chunks(size) {
            buffer.extend_from_slice(read);
            loop {
                match decode(&mut buffer) {
                    Ok(Some(item)) => items.push(format!("{item:?}")),
                    Ok(None) => break,
                    Err(_) => return items,
                }
            }
        }
        items
    };
    assert_eq!(decode_all(usize::MAX), decode_all(usize::from(size) + 1));
}

const CLIENT: ClientId = ClientId(1);
/// Input can keep an engine busy for ever, as with timers that are always due.
const ROUNDS: usize = 20;

pub struct Rig {
    pub engine: Engine,
    pub log: Vec<Vec<u8>>,
    contents: BTreeMap<ContentId, Message>,
}

impl Rig {
    pub fn new(engine: Engine) -> Self {
        let mut rig = Self { engine, log: Vec::new(), contents: BTreeMap::new() };
        rig.run(Command::Connect(Peer { user: "user".into(), access: Access::full(), ..Peer::default() }.into()));
        rig
    }

    pub fn request(&mut self, request: Request) -> Vec<Event> {
        let events = self.run(Command::Session(SessionId(1), request));
        if events.iter().any(|event| matches!(event, Event::Failed(_))) {
            self.run(Command::Session(SessionId(1), Request::Close));
        }
        events
    }

    pub fn run(&mut self, command: Command) -> Vec<Event> {
        self.run_for_sessions(command).into_iter().map(|(_, event)| event).collect()
    }

    pub fn run_for_sessions(&mut self, command: Command) -> Vec<(SessionId, Event)> {
        let mut waiting = Some(command);
        for _ in 0..ROUNDS {
            waiting = waiting.and_then(|command| self.engine.execute(CLIENT, command));
            if !self.turn() && waiting.is_none() {
                break;
            }
        }
        self.engine.take_events().into_iter().flat_map(|(_, events)| events).collect()
    }

    fn turn(&mut self) -> bool {
        let mut busy = self.engine.work();
        if let Some(batch) = self.engine.take_batch() {
            self.contents.extend(batch.contents.into_iter().chain(batch.spilled));
            batch.freed.iter().for_each(|id| drop(self.contents.remove(id)));
            self.log.push(batch.records);
            self.engine.synced(batch.number);
            busy = true;
        }
        for id in self.engine.take_loads() {
            self.engine.loaded(id, self.contents.get(&id).cloned());
            busy = true;
        }
        busy
    }
}
