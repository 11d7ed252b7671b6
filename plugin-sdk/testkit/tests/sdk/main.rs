//! The SDK, against the real engine.

mod config;
mod hooks;
mod keys;
mod operation;
mod services;
