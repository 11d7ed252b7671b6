//! The sandbox's fixed limits. Those that an operator can change are in [`sluice_engine::Limits`].

/// A module's file.
pub const MAX_MODULE_BYTES: usize = 32 << 20;
/// A module's manifest.
pub const MAX_MANIFEST_BYTES: usize = 256 << 10;
/// The native stack that one call may use. The calling thread must have this much to spare, and some for the host.
pub const MAX_STACK_BYTES: usize = 512 << 10;
/// Tables of one instance.
pub const MAX_TABLES: usize = 4;
/// Elements of one table.
pub const MAX_TABLE_ELEMENTS: usize = 100_000;
/// Compiled modules in the cache; the one unused for longest goes first.
pub const MAX_CACHED_MODULES: usize = 64;
/// The fuel that crossing to the host costs, on top of the service's own cost.
pub const IMPORT_FUEL: u64 = 20;
/// The fuel that a call may use beyond its own for what it sets up on first use, unless `max_fuel` is less.
pub const RESERVE_FUEL: u64 = 200_000_000;
/// The innermost functions that a backtrace is made from.
pub const MAX_FRAMES: usize = 32;
/// What is shown of a function's name.
pub const MAX_FUNCTION_NAME_BYTES: usize = 200;
