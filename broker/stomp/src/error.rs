//! Why a connection ends with an ERROR frame.

use crate::frame::{Version, Writer};
use sluice_connection::{CallError, Socket};

/// The text of an ERROR frame.
#[derive(Debug)]
pub(crate) struct Error(pub String);

impl<Text: Into<String>> From<Text> for Error {
    fn from(text: Text) -> Self {
        Self(text.into())
    }
}

impl Error {
    pub fn from_call(error: CallError) -> Self {
        match error {
            CallError::Refused(error) => Self(error.text),
            CallError::Closed(reason) => Self(reason.to_string()),
        }
    }

    /// `receipt` is that of the frame at fault.
    pub fn write(&self, socket: &mut Socket, version: Version, receipt: Option<&str>) {
        const MAX_TEXT_BYTES: usize = 2048;
        let text = &self.0[..self.0.floor_char_boundary(MAX_TEXT_BYTES)];
        tracing::info!(peer = %socket.peer, "closing a STOMP connection: {text:?}");
        Writer::new(&mut socket.output().bytes, version, "ERROR")
            .header("message", text)
            .header("version", "1.0,1.1,1.2")
            .header("content-type", "text/plain")
            .optional("receipt-id", receipt)
            .body(text.as_bytes());
        socket.output().end_frame();
    }
}
