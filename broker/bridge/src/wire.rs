//! A connection to another broker: its buffers, its heartbeats and its farewell.

use crate::limits::{CONNECT_TIMEOUT, DRAIN_TIMEOUT};
use crate::{address::Address, fault::Fault, spec::End, tls};
use bytes::BytesMut;
use rustls::pki_types::ServerName;
use std::{mem, sync::Arc, time::Duration};
use tokio::io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at, timeout};

/// What is agreed with the far side. Beats go out twice as often.
pub const HEARTBEAT_SECONDS: u16 = 10;
const BEAT: Duration = Duration::from_secs(HEARTBEAT_SECONDS as u64 / 2);
const SILENT_BEATS: u32 = 6;
const READ_BYTES: usize = 128 << 10;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

type Halves = (ReadHalf<Box<dyn Stream>>, WriteHalf<Box<dyn Stream>>);

pub struct Wire {
    pub input: BytesMut,
    /// Add only whole frames.
    pub output: BytesMut,
    /// Sent again and again, once the handshake has set it.
    pub heartbeat: &'static [u8],
    /// The far side has promised to send heartbeats, or to answer them.
    pub expects_heartbeats: bool,
    /// Sent when the wire is dropped.
    pub farewell: Vec<u8>,
    /// `None` only while it is dropped.
    halves: Option<Halves>,
    is_flushed: bool,
    beats: Interval,
    silent_beats: u32,
}

pub async fn dial(address: &Address) -> Result<TcpStream, Fault> {
    let connecting = timeout(CONNECT_TIMEOUT, TcpStream::connect((address.host(), address.port)));
    let socket = connecting.await.map_err(|_| Fault::new("cannot connect: no answer"))?;
    let socket = socket.map_err(|error| Fault::from(error).at("cannot connect"))?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

impl Wire {
    pub async fn open(end: &End, address: &Address) -> Result<Self, Fault> {
        let socket = dial(address).await?;
        let stream: Box<dyn Stream> = if address.is_tls {
            let connector = tokio_rustls::TlsConnector::from(Arc::new(tls::client_config(end)?));
            Box::new(connector.connect(ServerName::try_from(address.host())?, socket).await?)
        } else {
            Box::new(socket)
        };
        let mut beats = interval_at(Instant::now() + BEAT, BEAT);
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self {
            input: BytesMut::new(),
            output: BytesMut::new(),
            heartbeat: &[],
            expects_heartbeats: true,
            farewell: Vec::new(),
            halves: Some(io::split(stream)),
            is_flushed: true,
            beats,
            silent_beats: 0,
        })
    }

    /// Writes until there is more input, which without `may_read` is never. Cancel-safe.
    pub async fn exchange(&mut self, may_read: bool) -> Result<(), Fault> {
        let (reader, writer) = self.halves.as_mut().expect("it is not dropped");
        if self.input.capacity() - self.input.len() < READ_BYTES / 4 {
            self.input.reserve(READ_BYTES);
        }
        loop {
            let has_output = !self.output.is_empty() || !self.is_flushed;
            let writing = async {
                self.is_flushed = false;
                writer.write_all_buf(&mut self.output).await?;
                writer.flush().await.map(|()| self.is_flushed = true)
            };
            tokio::select! {
                biased;
                _ = self.beats.tick() => {
                    self.silent_beats += u32::from(may_read && self.expects_heartbeats);
                    if self.silent_beats > SILENT_BEATS {
                        return Err(Fault(format!("nothing was heard for {} s", (BEAT * SILENT_BEATS).as_secs())));
                    }
                    self.output.extend_from_slice(self.heartbeat);
                }
                written = writing, if has_output => written?,
                read = reader.read_buf(&mut self.input), if may_read => {
                    self.silent_beats = 0;
                    return if read? == 0 { Err(Fault::new("the far side closed the connection")) } else { Ok(()) };
                }
            }
        }
    }
}

impl Drop for Wire {
    /// A broker that is left in good order has the last acks, and does not count the rest as failed deliveries.
    fn drop(&mut self) {
        let Some((mut reader, mut writer)) = self.halves.take().filter(|_| !self.farewell.is_empty()) else { return };
        let mut output = mem::take(&mut self.output);
        output.extend_from_slice(&self.farewell);
        let leaving = async move {
            let writing = async { writer.write_all(&output).await.and(writer.flush().await) };
            // Closing with unread input would reset the connection, and might discard the farewell.
            let mut sink = io::sink();
            tokio::try_join!(writing, io::copy(&mut reader, &mut sink))
        };
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async { drop(timeout(DRAIN_TIMEOUT, leaving).await) });
        }
    }
}
