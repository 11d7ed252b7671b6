//! What another Sluice's bridge may do besides AMQP, so that each message arrives exactly once.
//!
//! A client that names itself in the property [`BRIDGE`](crate::wire::BRIDGE) takes over from its earlier connection.
//! Its `basic.deliver`s end with the message's id, and a mandatory message that finds no queue fails its transaction.
//! It has two more methods, for notes that only it can see. An empty `queue` stands for the vhost.
//!
//! | Method | Fields | |
//! |---|---|---|
//! | `note` | `queue`, `key`, a long `value` | A step of the transaction. An empty value removes the note |
//! | `read-notes` | `queue`, `prefix`, `after` | The answer has the next keys and long values; none means the end |

use super::{Channel, Detail, Mode, Shared, TRANSACTION};
use crate::exception::{Code, Exception};
use crate::output::Put;
use crate::wire::{Fields, Malformed, MethodId};
use bytes::Bytes;
use sluice_engine::{Note, NoteQuery, Request, Step};

const PAGE: usize = 64;
/// A note's lengths, and its share of what is around the fields of a frame.
const NOTE_OVERHEAD: usize = 17;

impl Channel {
    pub(super) fn bridge_method(&mut self, id: MethodId, payload: &[u8], shared: &mut Shared) -> Result<(), Exception> {
        let Some(prefix) = shared.bridge_notes.clone() else { return Err(Malformed::UnknownMethod(id).into()) };
        let whole = |key: &[u8]| Bytes::from([prefix.as_bytes(), key].concat());
        let mut fields = Fields(payload);
        fields.u32()?;
        let queue = Some(fields.text()?).filter(|name| !name.is_empty()).map(String::from);
        let key = whole(fields.short()?);
        match id {
            MethodId::BRIDGE_NOTE if self.mode == Mode::Transaction => {
                let value = Some(fields.long()?).filter(|value| !value.is_empty()).map(Bytes::copy_from_slice);
                // The engine asks for no right to the vhost's notes.
                if queue.is_none() && value.is_some() && !self.has_published {
                    return Err(Code::AccessRefused.with("a note of the vhost must go with a publish"));
                }
                let note = Note { queue, key, value, ttl_ms: None, with_message: false };
                self.send(shared, Request::AddStep(TRANSACTION, Box::new(Step::Note(note))));
            }
            MethodId::BRIDGE_READ_NOTES => {
                let after = Some(fields.short()?).filter(|after| !after.is_empty()).map(whole);
                let query = NoteQuery { queue, prefix: key, after, limit: PAGE };
                let detail = Detail::Notes { prefix_bytes: prefix.len(), frame_max: shared.frame_max };
                self.ask(shared, Request::ReadNotes(Box::new(query)), id, false, detail);
            }
            _ => return Err(Malformed::UnknownMethod(id).into()),
        }
        Ok(fields.end()?)
    }
}

/// The first, and as many more as fit.
pub(super) fn put_notes<'a>(
    mut put: Put<'a>,
    notes: &[(Bytes, Bytes)],
    prefix_bytes: usize,
    frame_max: u32,
) -> Put<'a> {
    let mut bytes = 0;
    for (index, (key, value)) in notes.iter().enumerate() {
        bytes += key.len() + value.len() + NOTE_OVERHEAD;
        if index > 0 && bytes > frame_max as usize {
            break;
        }
        put = put.short(&key[prefix_bytes..]).long(value);
    }
    put
}
