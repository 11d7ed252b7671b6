//! SHA-256, in hexadecimal.

use ring::digest::{SHA256, digest};

pub(crate) fn digest_of(bytes: &[u8]) -> String {
    digest(&SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
