//! One interceptor that is deployed again and again, shadowed, paused and resumed, under traffic and through faults.

mod ledger;
mod numberer;
mod run;

pub use run::run;
