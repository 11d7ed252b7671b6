//! The binary interface between the Sluice broker and its plugins.
//!
//! Plugin authors use `sluice-sdk`, and never this crate. It holds the numbers that cross the sandbox's wall and
//! the services behind the imports, so that the broker and the SDK cannot disagree on them.

mod codes;
mod host;

pub use codes::{
    Attachment, Cause, Fact, Field, Hook, Level, Number, Placement, Reach, Removal, Settlement, Tag, Until, Verdict,
};
pub use host::{Handle, Host, Stop};

/// The version of the interface, which every manifest states.
pub const VERSION: u32 = 1;

/// The module that a guest imports from. Each import is the [`Host`] method of the same name.
pub const IMPORT_MODULE: &str = "sluice";

/// The custom section that holds the manifest, as JSON.
pub const MANIFEST_SECTION: &str = "sluice.manifest";

/// The export `(slot: i32) -> ()` that builds the guest's value for one destination.
pub const CONFIGURE_EXPORT: &str = "sluice_configure";

/// The export `(slot: i32) -> ()` that drops it again.
pub const FORGET_EXPORT: &str = "sluice_forget";

/// A hook's export is this prefix and its [name](Hook::name), with the type `(slot: i32) -> ()`.
pub const HOOK_EXPORT_PREFIX: &str = "sluice_on_";

/// The time of a [`Verdict::Hold`] that lasts until the message is released.
pub const FOREVER: i64 = i64::MAX;

/// Why a call that asks for the system's clock fails, whether the SDK or the sandbox notices it.
pub const NO_CLOCK: &str = "a plugin has no system clock: use `queue.wall_clock()` or `queue.now()`, whose `convert()` \
                            gives a `SystemTime` or the types of chrono and jiff";
