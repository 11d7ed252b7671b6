//! Password hashes: Sluice's own, and the three that RabbitMQ has.

use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use ring::{digest, hmac, pbkdf2};
use serde::{Deserialize, Serialize};
use std::{fmt, num::NonZeroU32, str::FromStr, sync::Arc};

const ROUNDS: NonZeroU32 = NonZeroU32::new(600_000).unwrap();
/// So that an imported hash cannot make a login take minutes.
const MAX_ROUNDS: u32 = 10_000_000;
const SALT_BYTES: usize = 16;
const RABBIT_SALT_BYTES: usize = 4;
const PREFIX: &str = "pbkdf2-sha256:";

/// A salted hash. `Display`, `FromStr` and serde use the text that `sluice hash-password` prints; `FromStr` also
/// takes what `rabbitmqctl hash_password` prints.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PasswordHash {
    scheme: Scheme,
    /// The salt, then the digest.
    bytes: Vec<u8>,
    /// The password of a [quick](Self::quick) hash. It is neither stored nor shown.
    plain: Option<Arc<str>>,
}

impl PartialEq for PasswordHash {
    fn eq(&self, other: &Self) -> bool {
        (self.scheme, &self.bytes) == (other.scheme, &other.bytes)
    }
}

impl Eq for PasswordHash {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scheme {
    Pbkdf2(NonZeroU32),
    Sha256,
    Sha512,
    Md5,
}

impl Scheme {
    fn salt_bytes(self) -> usize {
        if let Self::Pbkdf2(_) = self { SALT_BYTES } else { RABBIT_SALT_BYTES }
    }

    fn digest_bytes(self) -> usize {
        match self {
            Self::Pbkdf2(_) | Self::Sha256 => 32,
            Self::Sha512 => 64,
            Self::Md5 => 16,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Pbkdf2(_) => "sluice_pbkdf2_sha256",
            Self::Sha256 => "rabbit_password_hashing_sha256",
            Self::Sha512 => "rabbit_password_hashing_sha512",
            Self::Md5 => "rabbit_password_hashing_md5",
        }
    }

    fn hash(self, salt: &[u8], password: &[u8]) -> PasswordHash {
        let salted = [salt, password].concat();
        let digest = match self {
            Self::Pbkdf2(rounds) => {
                let mut digest = vec![0; self.digest_bytes()];
                pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, rounds, salt, password, &mut digest);
                digest
            }
            Self::Sha256 => digest::digest(&digest::SHA256, &salted).as_ref().to_vec(),
            Self::Sha512 => digest::digest(&digest::SHA512, &salted).as_ref().to_vec(),
            Self::Md5 => md5::compute(&salted).to_vec(),
        };
        PasswordHash { scheme: self, bytes: [salt, &digest].concat(), plain: None }
    }
}

impl PasswordHash {
    /// PBKDF2. It takes about 0.1 s, so keep it off async threads.
    pub fn new(password: &str) -> Self {
        Scheme::Pbkdf2(ROUNDS).hash(&crate::random::<SALT_BYTES>(), password.as_bytes())
    }

    /// One round of salted SHA-256, for a password that the config has in plain text anyway.
    pub fn quick(password: &str) -> Self {
        let hash = Scheme::Sha256.hash(&crate::random::<RABBIT_SALT_BYTES>(), password.as_bytes());
        Self { plain: Some(password.into()), ..hash }
    }

    /// From the `hashing_algorithm` and `password_hash` of a definitions file, RabbitMQ's or Sluice's.
    pub fn import(algorithm: &str, hash: &str) -> Result<Self, String> {
        let parsed: Self = hash.parse()?;
        match parsed.scheme.name() {
            name if name == algorithm || algorithm.is_empty() => Ok(parsed),
            name => Err(format!("the password hash has the form of {name}, not of {algorithm:?}")),
        }
    }

    /// The `hashing_algorithm` and `password_hash` for a definitions file.
    pub fn export(&self) -> (&'static str, String) {
        (self.scheme.name(), self.to_string())
    }

    /// Whether RabbitMQ knows its scheme.
    pub fn is_portable(&self) -> bool {
        !matches!(self.scheme, Scheme::Pbkdf2(_))
    }

    /// As slow as making the hash was.
    pub fn verify(&self, password: &[u8]) -> bool {
        let offered = self.scheme.hash(&self.bytes[..self.scheme.salt_bytes()], password);
        // Compares in constant time.
        let key = hmac::Key::new(hmac::HMAC_SHA256, &[]);
        hmac::verify(&key, &offered.bytes, hmac::sign(&key, &self.bytes).as_ref()).is_ok()
    }

    /// Whether both are known to be hashes of one password. It never takes long.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self == other || self.plain.as_ref().is_some_and(|plain| !other.is_slow() && other.verify(plain.as_bytes()))
    }

    pub(crate) fn is_slow(&self) -> bool {
        matches!(self.scheme, Scheme::Pbkdf2(_))
    }
}

impl fmt::Display for PasswordHash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Scheme::Pbkdf2(rounds) = self.scheme {
            write!(formatter, "{PREFIX}{rounds}:")?;
        }
        formatter.write_str(&BASE64.encode(&self.bytes))
    }
}

impl fmt::Debug for PasswordHash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("PasswordHash").field(&self.scheme).finish_non_exhaustive()
    }
}

impl FromStr for PasswordHash {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bad = || "not a password hash: make one with `sluice hash-password`".to_owned();
        let (schemes, encoded) = match text.strip_prefix(PREFIX) {
            Some(rest) => {
                let (rounds, encoded) = rest.split_once(':').ok_or_else(bad)?;
                let rounds = rounds.parse().ok().filter(|rounds: &NonZeroU32| rounds.get() <= MAX_ROUNDS);
                let rounds = rounds.ok_or_else(|| format!("a password hash has from 1 to {MAX_ROUNDS} rounds"))?;
                (vec![Scheme::Pbkdf2(rounds)], encoded)
            }
            None => (vec![Scheme::Sha256, Scheme::Sha512, Scheme::Md5], text),
        };
        let bytes = BASE64.decode(encoded).map_err(|_| bad())?;
        let scheme = schemes.into_iter().find(|scheme| scheme.salt_bytes() + scheme.digest_bytes() == bytes.len());
        Ok(Self { scheme: scheme.ok_or_else(bad)?, bytes, plain: None })
    }
}

impl TryFrom<String> for PasswordHash {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<PasswordHash> for String {
    fn from(hash: PasswordHash) -> Self {
        hash.to_string()
    }
}
