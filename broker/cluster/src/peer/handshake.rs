//! Both ends agree on a version of the protocol, and prove that they have the secret without showing it.
//!
//! Each sends a greeting: the magic, the oldest and newest versions that it speaks, and a nonce. The dialler then
//! sends an HMAC of both greetings, and only if that is right does it get the listener's. No frame is read before.
//! Frames are in the newest version that both speak. From version 2 on they go through TLS, which starts here unless
//! certificates have started it already. The proofs cover the versions, so nobody between the ends can prevent that.

use super::{connection::PeerConnection, tls::SharedKey};
use crate::format::Version;
use ring::hmac;
use sluice_net::Stream;
use sluice_runtime::member::random;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::{io, ops::RangeInclusive, sync::Arc};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const MAGIC: &[u8; 8] = b"SLUICEPR";
const ENCRYPTED: Version = Version(2);
const NONCE_BYTES: usize = 32;
const GREETING_BYTES: usize = MAGIC.len() + 2 + NONCE_BYTES;
const PROOF_BYTES: usize = 32;

type Greeting = [u8; GREETING_BYTES];

#[derive(Clone)]
pub struct Secret {
    proof: hmac::Key,
    /// `None` where certificates encrypt.
    key: Option<SharedKey>,
    /// The oldest version that is still spoken. Clones share it.
    oldest: Arc<AtomicU8>,
}

impl Secret {
    pub fn new(secret: &str, has_certificates: bool) -> io::Result<Self> {
        Ok(Self {
            proof: hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()),
            key: (!has_certificates).then(|| SharedKey::derive(secret)).transpose().map_err(io::Error::other)?,
            oldest: Arc::new(Version::OLDEST.0.into()),
        })
    }

    pub fn refuse_plaintext(&self) {
        self.oldest.fetch_max(ENCRYPTED.0, Relaxed);
    }

    fn versions(&self) -> RangeInclusive<u8> {
        self.oldest.load(Relaxed)..=Version::NEWEST.0
    }

    pub async fn dial(&self, mut stream: Stream) -> io::Result<PeerConnection> {
        let (version, own, theirs) = greet(&mut stream, self.versions()).await?;
        let transcript = [own, theirs].concat();
        self.prove(&mut stream, b"dialler", &transcript).await?;
        self.check(&mut stream, b"listener", &transcript).await?;
        if let Some(key) = self.key.as_ref().filter(|_| version >= ENCRYPTED) {
            stream = Box::pin(key.connect(stream)).await?;
        }
        Ok(PeerConnection::new(stream, version))
    }

    pub async fn accept(&self, mut stream: Stream) -> io::Result<PeerConnection> {
        let (version, own, theirs) = greet(&mut stream, self.versions()).await?;
        let transcript = [theirs, own].concat();
        self.check(&mut stream, b"dialler", &transcript).await?;
        self.prove(&mut stream, b"listener", &transcript).await?;
        if let Some(key) = self.key.as_ref().filter(|_| version >= ENCRYPTED) {
            stream = Box::pin(key.accept(stream)).await?;
        }
        Ok(PeerConnection::new(stream, version))
    }

    async fn prove(&self, stream: &mut Stream, role: &[u8], transcript: &[u8]) -> io::Result<()> {
        stream.write_all(hmac::sign(&self.proof, &[role, transcript].concat()).as_ref()).await?;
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
            Ok(_) => hmac::verify(&self.proof, &[role, transcript].concat(), &proof)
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
    let hung_up = "it hung up without a greeting: it is stopping, or only one end has TLS certificates";
    stream.read_exact(magic).await.map_err(|error| io::Error::new(error.kind(), hung_up))?;
    if magic != MAGIC {
        return Err(io::Error::other(
            "it does not speak Sluice's cluster protocol, or only one end has TLS certificates",
        ));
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
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    fn pair() -> (Stream, Stream) {
        let (one, other) = tokio::io::duplex(1024);
        (Stream::over(one), Stream::over(other))
    }

    fn secret(text: &str) -> Secret {
        Secret::new(text, false).unwrap()
    }

    /// Passes bytes on, and returns them.
    async fn overhear(mut from: impl AsyncReadExt + Unpin, mut to: impl AsyncWriteExt + Unpin) -> Vec<u8> {
        let (mut heard, mut buffer) = (Vec::new(), [0; 1024]);
        while let Ok(count @ 1..) = from.read(&mut buffer).await {
            heard.extend(&buffer[..count]);
            to.write_all(&buffer[..count]).await.ok();
        }
        heard
    }

    #[tokio::test]
    async fn frames_cannot_be_read_on_their_way() {
        let ((near, left), (right, far), text) = (pair(), pair(), "a message's body".to_owned());
        let ((from_near, to_near), (from_far, to_far)) = (tokio::io::split(left), tokio::io::split(right));
        let (heard, _, (), received) = tokio::join!(
            overhear(from_near, to_far),
            overhear(from_far, to_near),
            async { secret("one").dial(near).await.unwrap().send(&text).await.unwrap() },
            async { secret("one").accept(far).await.unwrap().receive::<String>().await.unwrap() },
        );
        assert_eq!(received, text);
        assert!(heard.len() > text.len() && !heard.windows(text.len()).any(|bytes| bytes == text.as_bytes()));
    }

    #[tokio::test]
    async fn once_all_members_encrypt_a_greeting_that_cannot_is_refused() {
        let ((mut near, far), listener) = (pair(), secret("one"));
        listener.clone().refuse_plaintext();
        let (old, new) = tokio::join!(greet(&mut near, 1..=1), listener.accept(far));
        assert_eq!([old.err(), new.err()].map(|error| error.unwrap().kind()), [std::io::ErrorKind::Unsupported; 2]);
    }

    async fn shake(dialler: &str, listener: &str) -> (bool, bool) {
        let (near, far) = pair();
        let dialling = async move { secret(dialler).dial(near).await.is_ok() };
        tokio::join!(dialling, async move { secret(listener).accept(far).await.is_ok() })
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
