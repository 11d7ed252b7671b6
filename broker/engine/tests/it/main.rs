//! The engine's promises, on a fake clock and a disk in memory, with plugins made of closures.

mod acks;
mod backlogs;
mod chains;
mod clocks;
mod composition;
mod credit;
mod durability;
mod handover;
mod history;
mod limits;
mod losses;
mod migrations;
mod operators;
mod pauses;
mod plugins;
mod readers;
mod rig;
mod shadows;
mod spans;
mod standby;
mod swaps;
mod tables;
mod tolerance;
mod xa;
