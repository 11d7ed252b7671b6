//! XA transactions.

mod chains;
mod limits;
mod manager;
mod protocol;
mod recovery;
mod upgrades;
