//! What the broker says about the call.

use crate::sys;
use crate::value::wire::Raw;
use sluice_abi::{Fact, Number};

pub(crate) fn number(which: Number) -> i64 {
    sys::host(|host| Ok(host.number(which)))
}

pub(crate) fn fact<T>(which: Fact, read: impl FnOnce(Raw) -> T) -> Option<T> {
    sys::host(|host| Ok(host.fact(which)?.and_then(Raw::parse).map(read)))
}

pub(crate) fn text(which: Fact) -> String {
    fact(which, |raw| raw.text()).unwrap_or_default()
}
