//! The API's fixed limits.

use std::time::Duration;

/// A request's line and headers.
pub const HEAD_BYTES: usize = 64 << 10;
/// How long a request's head may take to arrive, and so how long an idle connection stays open.
pub const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
/// The longest pause within a request's body.
pub const BODY_PAUSE: Duration = Duration::from_secs(10);
/// How long what a client still sends is discarded, after the last answer.
pub const LINGER: Duration = Duration::from_secs(2);
/// An ordinary request's body.
pub const BODY_BYTES: usize = 1 << 20;
/// The body of a request that needs no login.
pub const ANONYMOUS_BODY_BYTES: usize = 8 << 10;
/// A definitions file.
pub const DEFINITIONS_BYTES: usize = 64 << 20;
/// A deploy, whose module of 32 MiB is in base64; and likewise an edit of a table.
pub const DEPLOY_BYTES: usize = 48 << 20;
/// A message's encoded properties: what fits in AMQP's largest frame.
pub const PROPERTY_BYTES: usize = (128 << 10) - 20;
/// JSON values in one request. Each costs far more memory parsed than as text.
pub const JSON_VALUES: usize = 4_000_000;
/// Items in a page of a list.
pub const PAGE_ITEMS: usize = 500;
/// Names in `columns`, and likewise the bytes of a `name` filter.
pub const FILTER_SIZE: usize = 256;
/// How long a regular expression may take over all the names of a list.
pub const FILTER_TIME: Duration = Duration::from_secs(5);
/// The parts of a key that is looked up, and their bytes in all.
pub const KEY_PARTS: usize = 16;
pub const KEY_BYTES: usize = 64 << 10;
/// Messages that one `get` takes.
pub const GET_MESSAGES: usize = 10_000;
/// A `get` ends with the message that takes it past this size.
pub const GET_BYTES: usize = 64 << 20;
/// Console logins of one user. One more ends the least recently used.
pub const SESSIONS_PER_USER: usize = 64;
/// A console login ends this long after it began.
pub const SESSION_LIFETIME: Duration = Duration::from_secs(12 * 60 * 60);
