//! The way to a directory: TCP, StartTLS and TLS. The client library gets the near end of a pipe into it.

use ldap3::asn1::parse_tag;
use ldap3::{LdapConnAsync, LdapConnSettings, StdStream};
use std::io;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::{TlsConnector, rustls::pki_types::ServerName};
use url::Url;

/// Message 1: an extended request with StartTLS's name (RFC 4511, 4.14.1).
const START_TLS: &[u8] = b"\x30\x1d\x02\x01\x01\x77\x18\x80\x161.3.6.1.4.1.1466.20037";
const EXTENDED_RESPONSE: u64 = 24;
const MAX_START_TLS_ANSWER_BYTES: u64 = 1 << 10;
/// All that a directory may send for one login.
const MAX_RECEIVED_BYTES: u64 = 8 << 20;

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Unless plain text is allowed, nothing but the request for TLS is ever sent without it.
pub(super) async fn connect(url: &Url, tls: &TlsConnector, allow_plaintext: bool) -> io::Result<Box<dyn Stream>> {
    let (host, is_tls) = (url.host_str().unwrap_or_default().trim_matches(['[', ']']), url.scheme() == "ldaps");
    let mut stream = TcpStream::connect((host, url.port().unwrap_or(if is_tls { 636 } else { 389 }))).await?;
    stream.set_nodelay(true)?;
    match (is_tls, allow_plaintext) {
        (false, true) => return Ok(Box::new(stream)),
        (false, false) => start_tls(&mut stream).await?,
        (true, _) => {}
    }
    Ok(Box::new(tls.connect(ServerName::try_from(host.to_owned()).map_err(io::Error::other)?, stream).await?))
}

async fn start_tls(stream: &mut TcpStream) -> io::Result<()> {
    stream.write_all(START_TLS).await?;
    let (mut stream, mut bytes) = (stream.take(MAX_START_TLS_ANSWER_BYTES), Vec::new());
    while stream.read_buf(&mut bytes).await? > 0 {
        let Ok((_, message)) = parse_tag(&bytes) else { continue };
        let response = message.expect_constructed().and_then(|it| it.into_iter().nth(1)?.match_id(EXTENDED_RESPONSE));
        if response.and_then(|it| it.expect_constructed()?.into_iter().next()?.expect_primitive()) == Some(vec![0]) {
            return Ok(());
        }
        break;
    }
    Err(io::Error::other("it does not take StartTLS: use ldaps://, or set `allow_plaintext`"))
}

/// A client, and the work that carries its requests over the stream. That ends when either side does.
pub(super) async fn client(stream: Box<dyn Stream>) -> io::Result<(ldap3::Ldap, impl Future<Output = ()>)> {
    let (near, far) = UnixStream::pair()?;
    let settings = LdapConnSettings::new().set_std_stream(StdStream::Unix(near.into_std()?));
    let (connection, ldap) = LdapConnAsync::with_settings(settings, "ldapi:///").await.map_err(io::Error::other)?;
    let piping = async move {
        let ((received, mut to_directory), (mut asked, mut to_client)) = (tokio::io::split(stream), far.into_split());
        let mut received = received.take(MAX_RECEIVED_BYTES);
        tokio::select! {
            _ = tokio::io::copy(&mut asked, &mut to_directory) => drop(to_directory.shutdown().await),
            _ = tokio::io::copy(&mut received, &mut to_client) => {}
        }
    };
    Ok((ldap, async { drop(tokio::join!(connection.drive(), piping)) }))
}
