//! Sluice's listeners: TCP, TLS and WebSocket.
//!
//! A [`Listener`] is a port with its layers. An [`Acceptor`] runs listeners, and hands each [`Connection`] to a
//! protocol, which sees a [`Stream`] of bytes and a [`Peer`].
//!
//! ```no_run
//! # use sluice_net::*;
//! # async fn example(tls: Tls) -> Result<(), BindError> {
//! let acceptor = Acceptor::new(Limits::default());
//! let websocket = WebSocket::new(&["mqtt"], Frames::Binary);
//! let listener = Listener::bind(([127, 0, 0, 1], 8884).into())?.with_tls(tls).with_websocket(websocket);
//! acceptor.serve(listener, |connection: Connection| async move { println!("{}", connection.peer) });
//! acceptor.shutdown(std::time::Duration::from_secs(5)).await;
//! # Ok(()) }
//! ```

mod acceptor;
mod forwarded;
mod listener;
mod peer;
mod stream;
mod tls;
mod websocket;

pub use acceptor::{Acceptor, Connection, Limits};
pub use forwarded::is_forwarded;
pub use listener::{BindError, Listener};
pub use peer::{Certificate, Peer, TlsInfo};
pub use stream::Stream;
pub use tls::{Tls, TlsError, TlsFiles, certificates, client_config};
pub use tokio_util::sync::CancellationToken;
pub use websocket::{Frames, WebSocket};
