//! A whole message as bytes, for plugins' state and protocols' notes: the head's length as a little-endian `u32`,
//! the head, and the body.

use sluice_message::Message;

pub fn encode(message: &Message, out: &mut Vec<u8>) {
    out.extend_from_slice(&(message.head().len() as u32).to_le_bytes());
    out.extend_from_slice(message.head());
    out.extend_from_slice(message.body());
}

pub fn decode(bytes: &[u8]) -> Option<Message> {
    let (head_bytes, rest) = bytes.split_first_chunk()?;
    let (head, body) = rest.split_at_checked(u32::from_le_bytes(*head_bytes) as usize)?;
    Message::from_parts(head, body).ok()
}
