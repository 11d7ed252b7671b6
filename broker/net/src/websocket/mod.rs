//! The WebSocket handshake: which subprotocol, and which web pages may connect.

mod byte_stream;
mod origin;
mod splitter;

use crate::{Peer, Stream};
use std::io;
use tokio_tungstenite::tungstenite::handshake::server::{Callback, ErrorResponse, Request, Response};
use tokio_tungstenite::tungstenite::http::{HeaderValue, StatusCode, header};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;

/// Small, because every connection has one, even while idle.
const READ_BUFFER_BYTES: usize = 8 << 10;

/// How a listener speaks WebSocket, on any path. Messages that come in are joined into one stream of bytes; each
/// write goes out as one message.
#[derive(Clone, Debug)]
pub struct WebSocket {
    /// Best first. A client that offers none is let in; one that offers only others is refused.
    pub subprotocols: Vec<String>,
    pub frames: Frames,
    /// Origins such as `https://app.example.com`, or `*` for all. Clients that send none, pages on loopback, and
    /// remote clients whose origin is the host that they connect to need no entry.
    pub allowed_origins: Vec<String>,
    /// The largest message that is taken in.
    pub max_message_bytes: usize,
}

/// The type of the messages that are sent. Both types are taken in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frames {
    Binary,
    /// Text where a write is UTF-8, and otherwise binary.
    Text,
}

impl WebSocket {
    /// With no further origins, and room for a 128 MiB body and its headers.
    pub fn new(subprotocols: &[&str], frames: Frames) -> Self {
        let subprotocols = subprotocols.iter().map(|&name| name.into()).collect();
        Self { subprotocols, frames, allowed_origins: Vec::new(), max_message_bytes: 129 << 20 }
    }

    pub(crate) async fn accept(&self, stream: Stream, peer: &mut Peer) -> io::Result<Stream> {
        let config = WebSocketConfig::default()
            .read_buffer_size(READ_BUFFER_BYTES)
            .write_buffer_size(0)
            // Bounds the pongs that pile up for a client that pings and never reads.
            .max_write_buffer_size(2 * byte_stream::MAX_WRITE_BYTES)
            .max_frame_size(Some(splitter::PIECE_BYTES));
        let stream = splitter::Splitter::new(stream, self.max_message_bytes);
        let mut refusal = None;
        let upgrade = Upgrade { settings: self, peer, refusal: &mut refusal };
        match tokio_tungstenite::accept_hdr_async_with_config(stream, upgrade, Some(config)).await {
            Ok(socket) => Ok(Stream::over(byte_stream::ByteStream::new(socket, self.frames))),
            Err(error) => Err(io::Error::other(refusal.unwrap_or_else(|| error.to_string()))),
        }
    }

    /// The agreed subprotocol, or why the request is refused.
    fn admit(&self, request: &Request, peer: &Peer) -> Result<&str, (StatusCode, String)> {
        let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let headers = request.headers();
        let host = headers.get(header::HOST).map(text).unwrap_or_default();
        for origin in headers.get_all(header::ORIGIN).iter().map(text) {
            if !origin::is_allowed(&origin, &host, peer.is_loopback(), &self.allowed_origins) {
                return Err((StatusCode::FORBIDDEN, format!("the origin {origin} is not among those allowed")));
            }
        }
        let offers: Vec<_> = headers.get_all(header::SEC_WEBSOCKET_PROTOCOL).iter().map(text).collect();
        let offered = |name: &str| offers.iter().flat_map(|list| list.split(',')).any(|offer| offer.trim() == name);
        match self.subprotocols.iter().find(|name| offered(name)) {
            Some(name) => Ok(name),
            None if offers.is_empty() => Ok(""),
            None => Err((StatusCode::BAD_REQUEST, format!("expected a subprotocol of {:?}", self.subprotocols))),
        }
    }
}

struct Upgrade<'a> {
    settings: &'a WebSocket,
    peer: &'a mut Peer,
    refusal: &'a mut Option<String>,
}

impl Callback for Upgrade<'_> {
    fn on_request(self, request: &Request, mut response: Response) -> Result<Response, ErrorResponse> {
        match self.settings.admit(request, self.peer) {
            Ok(subprotocol) => {
                if let Some(value) = HeaderValue::from_str(subprotocol).ok().filter(|value| !value.is_empty()) {
                    response.headers_mut().insert(header::SEC_WEBSOCKET_PROTOCOL, value);
                }
                self.peer.websocket = Some(subprotocol.into());
                self.peer.forwarded = crate::is_forwarded(request.headers());
                Ok(response)
            }
            Err((status, text)) => {
                let mut response = ErrorResponse::new(Some(text.clone()));
                *response.status_mut() = status;
                response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain"));
                *self.refusal = Some(text);
                Err(response)
            }
        }
    }
}
