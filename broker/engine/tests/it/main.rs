//! The engine's promises, on a fake clock and a disk in memory, with plugins made of closures.

mod acks;
mod chains;
mod clocks;
mod composition;
mod credit;
mod durability;
mod limits;
mod losses;
mod operators;
mod plugins;
mod readers;
mod rig;
mod tolerance;
mod xa;
