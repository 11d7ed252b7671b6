//! The printing macros. A plugin has no standard output, so those of `std` write nothing.

use crate::{Level, sys};
use std::fmt::Arguments;

/// In a test, outside any hook, it prints.
pub fn print(level: Level, text: Arguments<'_>) {
    let text = text.to_string();
    let text = text.trim_end_matches('\n');
    #[cfg(not(target_arch = "wasm32"))]
    if !sys::is_in_call() {
        return std::println!("{text}");
    }
    sys::host(|host| {
        host.log(level, text.as_bytes());
        Ok(())
    });
}

/// Writes a line to the broker's log, as information.
///
/// Under [`#[interceptor]`](macro@crate::interceptor) this macro and its kin stand in for those of `std`. For the rest of
/// a crate, write `#[macro_use] extern crate sluice_sdk;`.
#[doc = example!(r#"sluice_sdk::println!("{} waiting", queue.depth());"#)]
#[macro_export]
macro_rules! println {
    () => { $crate::print!("") };
    ($($text:tt)+) => { $crate::print!($($text)+) };
}

/// Like [`println!`](crate::println): each use is a line of its own.
#[macro_export]
macro_rules! print {
    ($($text:tt)+) => { $crate::__private::print($crate::Level::Info, ::core::format_args!($($text)+)) };
}

/// Like [`println!`](crate::println), as a warning.
#[macro_export]
macro_rules! eprintln {
    () => { $crate::eprint!("") };
    ($($text:tt)+) => { $crate::eprint!($($text)+) };
}

/// Like [`print!`](crate::print), as a warning.
#[macro_export]
macro_rules! eprint {
    ($($text:tt)+) => { $crate::__private::print($crate::Level::Warn, ::core::format_args!($($text)+)) };
}

/// Writes an expression and its value to the broker's log, and returns the value.
#[doc = example!("let size = sluice_sdk::dbg!(message.body_size());")]
#[macro_export]
macro_rules! dbg {
    () => { $crate::print!("[{}:{}]", ::core::file!(), ::core::line!()) };
    ($value:expr $(,)?) => {
        match $value {
            value => {
                $crate::print!("[{}:{}] {} = {:?}", ::core::file!(), ::core::line!(), ::core::stringify!($value), &value);
                value
            }
        }
    };
    ($($value:expr),+ $(,)?) => { ($($crate::dbg!($value)),+,) };
}
