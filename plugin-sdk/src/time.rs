//! The broker's time.

use crate::{Error, Result};
use std::fmt::Display;
use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// A moment, to the millisecond. Sums and differences saturate.
///
/// It converts from a [`SystemTime`], and [to one](Self::convert) or to the types of `chrono`, `jiff` and `time`.
#[doc = example!(
    "let due = queue.now() + Duration::from_secs(30);"
    "let waited: Duration = queue.now() - message.arrival();"
)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

impl Time {
    /// A hold until this time lasts until the message is [released](crate::Destination::release).
    #[doc = example!("let verdict = Enqueue::Hold(Time::NEVER);")]
    pub const NEVER: Self = Self(sluice_abi::FOREVER);

    /// From milliseconds since 1970.
    #[doc = checked_example!("assert!(Time::from_millis(0) < Time::NEVER);")]
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    /// Milliseconds since 1970.
    #[doc = checked_example!("assert_eq!((Time::from_millis(5) + Duration::from_secs(1)).as_millis(), 1005);")]
    pub const fn as_millis(self) -> i64 {
        self.0
    }

    /// As any type that can be made of a [`SystemTime`], such as `chrono::DateTime<Utc>` or `jiff::Timestamp`.
    #[doc = example!("let now: std::time::SystemTime = queue.wall_clock().convert()?;")]
    pub fn convert<T: TryFrom<SystemTime, Error: Display>>(self) -> Result<T> {
        T::try_from(self.into()).map_err(|error| Error::new(error.to_string()))
    }
}

/// Rounded up, so that no span becomes none.
pub(crate) fn millis(span: Duration) -> i64 {
    let whole = span.as_secs().min(i64::MAX as u64 / 1000) as i64 * 1000;
    whole.saturating_add(span.subsec_nanos().div_ceil(1_000_000).into())
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(millis(span)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(millis(span)))
    }
}

impl Sub for Time {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).max(0) as u64)
    }
}

/// A time before 1970 becomes 1970, which is the earliest that a plugin's `SystemTime` can be.
impl From<Time> for SystemTime {
    fn from(time: Time) -> Self {
        UNIX_EPOCH + (time - Time(0))
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        let whole = |span: Duration| span.as_millis().try_into().unwrap_or(i64::MAX);
        Self(time.duration_since(UNIX_EPOCH).map_or_else(|before| -millis(before.duration()), whole))
    }
}
