//! Both ends agree on a version of the protocol, and prove that they have the secret without showing it.
//!
//! Each sends a greeting: the magic, the oldest and newest versions that it speaks, and a nonce. The dialler then
//! sends an HMAC of both greetings, and only if that is right does it get the listener's. No frame is read before.
//! Frames are in the newest version that both speak.

use super::connection::PeerConnection;
use crate::format::Version;
use ring::hmac;
use sluice_net::Stream;
use sluice_runtime::member::random;
use std::{io, ops::RangeInclusive};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const MAGIC: &[u8; 8] = b"SLUICEPR";
const VERSIONS: RangeInclusive<u8> = Version::OLDEST.0..=Version::NEWEST.0;
const NONCE_BYTES: usize = 32;
const GREETING_BYTES: usize = MAGIC.len() + 2 + NONCE_BYTES;
const PROOF_BYTES: usize = 32;

type Greeting = [u8; GREETING_BYTES];

#[derive(Clone)]
pub struct Secret(hmac::Key);

impl Secret {
    pub fn new(secret: &str) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()))
    }

    pub async fn dial(&self, mut stream: Stream) -> io::Result<PeerConnection> {
        let (version, own, theirs) = greet(&mut stream, VERSIONS).await?;
        let transcript = [own, theirs].concat();
        self.prove(&mut stream, b"dialler", &transcript).await?;
        self.check(&mut stream, b"listener", &transcript).await?;
        Ok(PeerConnection::new(stream, version))
    }

    pub async fn accept(&self, mut stream: Stream) -> io::Result<PeerConnection> {
        let (version, own, theirs) = greet(&mut stream, VERSIONS).await?;
        let transcript = [theirs, own].concat();
        self.check(&mut stream, b"dialler", &transcript).await?;
        self.prove(&mut stream, b"listener", &transcript).await?;
        Ok(PeerConnection::new(stream, version))
    }

    async fn prove(&self, stream: &mut Stream, role: &[u8], transcript: &[u8]) -> io::Result<()> {
        stream.write_all(hmac::sign(&self.0, &[role, transcript].concat()).as_ref()).await?;
        stream.flush().await
    }

    async fn check(&self, stream: &mut Stream, role: &[u8], transcript: &[u8]) -> io::Result<()> {
        let mut proof = [0; PROOF_BYTES];
        let read = stream.read_exact(&mut proof).await;
        let refused = |text| io::Error::new(io::ErrorKind::PermissionDenied, text);
        match read {
            Err(error) if role == b"listener" && error.kind() == io::ErrorKind::UnexpectedEof => {
                Err(refused("it refused this cluster secret"))
            }
            Err(error) => Err(error),
            Ok(_) => hmac::verify(&self.0, &[role, transcript].concat(), &proof)
                .map_err(|_| refused("it has another cluster secret")),
        }
    }
}

async fn greet(stream: &mut Stream, versions: RangeInclusive<u8>) -> io::Result<(Version, Greeting, Greeting)> {
    let (mut own, mut theirs) = ([0; GREETING_BYTES], [0; GREETING_BYTES]);
    own.copy_from_slice(&[&MAGIC[..], &[*versions.start(), *versions.end()], &random::<NONCE_BYTES>()].concat());
    stream.write_all(&own).await?;
    stream.flush().await?;
    let (magic, rest) = theirs.split_at_mut(MAGIC.len());
    stream
        .read_exact(magic)
        .await
        .map_err(|_| io::Error::other("it hung up without a greeting, as when only one end uses TLS"))?;
    if magic != MAGIC {
        return Err(io::Error::other("it does not speak Sluice's cluster protocol, or only one end uses TLS"));
    }
    stream.read_exact(rest).await?;
    let (oldest, newest) = (rest[0], rest[1]);
    if oldest > *versions.end() || newest < *versions.start() {
        let text =
            format!("it speaks versions {oldest} to {newest} of the cluster protocol, and this node {versions:?}");
        return Err(io::Error::new(io::ErrorKind::Unsupported, text));
    }
    Ok((Version(newest.min(*versions.end())), own, theirs))
}

#[cfg(test)]
mod tests {
    use super::{Secret, Version, greet};
    use sluice_net::Stream;

    fn pair() -> (Stream, Stream) {
        let (one, other) = tokio::io::duplex(1024);
        (Stream::over(one), Stream::over(other))
    }

    async fn shake(dialler: &str, listener: &str) -> (bool, bool) {
        let (near, far) = pair();
        let dialling = async move { Secret::new(dialler).dial(near).await.is_ok() };
        tokio::join!(dialling, async move { Secret::new(listener).accept(far).await.is_ok() })
    }

    #[tokio::test]
    async fn both_ends_need_the_same_secret() {
        assert_eq!(shake("one", "one").await, (true, true));
        assert_eq!(shake("one", "other").await, (false, false));
    }

    #[tokio::test]
    async fn releases_meet_in_the_newest_version_that_they_share() {
        for (older, newer, agreed) in [(1..=1, 1..=2, Some(1)), (1..=2, 1..=3, Some(2)), (1..=1, 2..=3, None)] {
            let (mut near, mut far) = pair();
            let (old, new) = tokio::join!(greet(&mut near, older), greet(&mut far, newer));
            assert_eq!([old, new].map(|met| met.ok().map(|(version, ..)| version)), [agreed.map(Version); 2]);
        }
    }
}
