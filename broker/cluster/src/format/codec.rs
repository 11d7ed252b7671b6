//! Writes and reads values in one version of the format.

use std::io;

/// Of the peer protocol, and of stored values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u8);

impl Version {
    /// A release speaks the versions before its own, so that members can be upgraded one at a time.
    pub const OLDEST: Self = Self(1);
    pub const NEWEST: Self = Self(2);
}

pub trait Format: Sized {
    fn encode(&self, out: &mut Encoder);
    fn decode(input: &mut Decoder) -> io::Result<Self>;
}

/// The value's bytes, after the header that is made for their size. It fails with [`io::ErrorKind::Unsupported`] if
/// the version has no way to say the value.
pub fn encode<const N: usize>(
    value: &impl Format,
    version: Version,
    header: impl FnOnce(usize) -> io::Result<[u8; N]>,
) -> io::Result<Vec<u8>> {
    // Measured first, so that bodies are copied once.
    let mut out = Encoder { version, bytes: None, size: 0, lacks: None };
    value.encode(&mut out);
    if let Some(what) = out.lacks {
        return Err(unsupported(what));
    }
    let mut bytes = Vec::with_capacity(N + out.size);
    bytes.extend(header(out.size)?);
    out.bytes = Some(bytes);
    value.encode(&mut out);
    Ok(out.bytes.unwrap_or_default())
}

pub fn decode<T: Format>(bytes: &[u8], version: Version) -> io::Result<T> {
    let mut input = Decoder { version, bytes };
    let value = T::decode(&mut input)?;
    input.bytes.is_empty().then_some(value).ok_or_else(|| invalid("it goes on after its end"))
}

pub(super) fn unsupported(what: &str) -> io::Error {
    let text = format!("a member runs an older Sluice, which has no {what}: finish upgrading the cluster");
    io::Error::new(io::ErrorKind::Unsupported, text)
}

pub(super) fn invalid(why: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}

pub struct Encoder {
    version: Version,
    /// `None` while it only measures.
    bytes: Option<Vec<u8>>,
    size: usize,
    /// The first thing that the version cannot say.
    lacks: Option<&'static str>,
}

impl Encoder {
    pub(super) fn has(&self, version: u8) -> bool {
        self.version >= Version(version)
    }

    pub(super) fn refuse(&mut self, what: &'static str) {
        self.lacks.get_or_insert(what);
    }

    #[inline]
    pub(super) fn byte(&mut self, byte: u8) {
        match &mut self.bytes {
            Some(bytes) => bytes.push(byte),
            None => self.size += 1,
        }
    }

    /// Seven bits to a byte, the lowest first.
    #[inline]
    pub(super) fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.byte(number as u8 | 0x80);
            number >>= 7;
        }
        self.byte(number as u8);
    }

    /// After their count.
    #[inline]
    pub(super) fn bytes(&mut self, more: &[u8]) {
        self.number(more.len() as u64);
        match &mut self.bytes {
            Some(bytes) => bytes.extend_from_slice(more),
            None => self.size += more.len(),
        }
    }

    /// A field that an older version lacks, and that must then have the value which its reader will assume.
    pub(super) fn since<T: Format>(&mut self, version: u8, name: &'static str, value: &T, assumed: impl Fn() -> T) {
        let newest = |value: &T| encode(value, Version::NEWEST, |_| Ok([])).ok();
        if self.has(version) {
            value.encode(self);
        } else if newest(value) != newest(&assumed()) {
            self.refuse(name);
        }
    }

    /// A field that an older version does without.
    pub(super) fn optional_since<T: Format>(&mut self, version: u8, _: &'static str, value: &T, _: impl Fn() -> T) {
        if self.has(version) {
            value.encode(self);
        }
    }
}

pub struct Decoder<'a> {
    version: Version,
    bytes: &'a [u8],
}

impl<'a> Decoder<'a> {
    pub(super) fn has(&self, version: u8) -> bool {
        self.version >= Version(version)
    }

    #[inline]
    pub(super) fn byte(&mut self) -> io::Result<u8> {
        self.bytes.split_off_first().copied().ok_or_else(cut_short)
    }

    #[inline]
    pub(super) fn number(&mut self) -> io::Result<u64> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.byte()?;
            if shift == 63 && byte > 1 {
                break;
            }
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(invalid("a number is too large"))
    }

    /// Of items that each take a byte at least.
    #[inline]
    pub(super) fn count(&mut self) -> io::Result<usize> {
        usize::try_from(self.number()?).ok().filter(|&count| count <= self.bytes.len()).ok_or_else(cut_short)
    }

    #[inline]
    pub(super) fn bytes(&mut self) -> io::Result<&'a [u8]> {
        let count = self.count()?;
        self.bytes.split_off(..count).ok_or_else(cut_short)
    }

    pub(super) fn since<T: Format>(&mut self, version: u8, assumed: impl Fn() -> T) -> io::Result<T> {
        if self.has(version) { T::decode(self) } else { Ok(assumed()) }
    }
}

#[cold]
fn cut_short() -> io::Error {
    invalid("it is cut short")
}
