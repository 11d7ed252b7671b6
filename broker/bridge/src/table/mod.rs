//! A database's table as the source.

mod database;
mod mysql;
mod postgres;
mod reader;
mod row;
mod source;
mod statements;

pub use database::wants_tls;
pub use row::ROLES;
pub use source::TableSource;
