//! What the bridge needs of a database.

use crate::{address::Address, fault::Fault, spec::End};
use std::net::IpAddr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Integer,
    Decimal,
    Bytes,
    Json,
    /// And all else, which is read as its text.
    Text,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
    /// If it is never null, and has a unique index of its own: that index's name.
    pub key: Option<String>,
}

pub struct Table {
    /// Quoted, with its schema if one was named.
    pub name: String,
    pub columns: Vec<Column>,
    /// Differs, where the database can tell, for a table that is dropped and made again.
    pub incarnation: String,
}

/// SQL with ids in it.
pub struct Statement {
    pub text: String,
    /// Each is in the text form of the type that its place calls for.
    pub parameters: Vec<String>,
}

pub trait Dialect {
    fn quote(name: &str) -> String;
    /// SQL for a column's bytes, or else its text.
    fn read(column: &Column) -> String;
    fn whole_row(table: &Table) -> String;
    /// SQL for one id.
    fn value(id: &Column, value: &[u8], parameters: &mut Vec<String>) -> Result<String, Fault>;
    /// A condition that holds where the id, which goes by `name`, is one of these and no other.
    fn is_among(id: &Column, name: &str, values: &[&[u8]], parameters: &mut Vec<String>) -> Result<String, Fault>;
    /// The start of a DELETE, or with `set` an UPDATE, that locks only the rows that its ids name.
    fn change(table: &Table, id: &Column, set: Option<&str>) -> String;
}

pub type Fields<'a> = [Option<&'a [u8]>];

pub trait Database: Dialect + Send + Sized + 'static {
    fn connect(end: &End, address: &Address, with_tls: bool) -> impl Future<Output = Result<Self, Fault>> + Send;

    /// It has no columns if there is no such table.
    fn describe(&mut self, schema: Option<&str>, table: &str) -> impl Future<Output = Result<Table, Fault>> + Send;

    /// Shows each row to `take`, until that returns false.
    fn query(
        &mut self,
        statement: Statement,
        take: impl FnMut(&Fields<'_>) -> bool + Send,
    ) -> impl Future<Output = Result<(), Fault>> + Send;

    /// Returns how many rows it changed.
    fn execute(&mut self, statement: Statement) -> impl Future<Output = Result<u64, Fault>> + Send;
}

impl From<&str> for Statement {
    fn from(text: &str) -> Self {
        Self { text: text.into(), parameters: Vec::new() }
    }
}

pub fn qualified<D: Dialect>(schema: Option<&str>, table: &str) -> String {
    schema.into_iter().chain([table]).map(D::quote).collect::<Vec<_>>().join(".")
}

pub fn text(field: Option<&[u8]>) -> String {
    String::from_utf8_lossy(field.unwrap_or_default()).into()
}

pub fn hex(bytes: &[u8]) -> String {
    crate::parcel::Id(bytes.into()).to_string()
}

/// Whether to use TLS, or `None` for a mode that would leave it to the server. That is then always verified.
pub fn wants_tls(end: &End, address: &Address) -> Option<bool> {
    let mode = address.option("sslmode").or(address.option("ssl-mode")).map(|mode| mode.to_lowercase());
    let host = address.host();
    let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    match mode.as_deref() {
        Some("disable" | "disabled") => Some(false),
        Some("require" | "required" | "verify-ca" | "verify_ca" | "verify-full" | "verify_identity") => Some(true),
        None => Some(!is_local || end.ca_file.is_some() || end.cert_file.is_some()),
        Some(_) => None,
    }
}

/// Connects with or without TLS. A failure of that names the ways out.
pub async fn connect<D: Database>(end: &End, address: &Address) -> Result<D, Fault> {
    const WAYS_OUT: &str = "name the server's authority in `ca_file`, or go without TLS by ?sslmode=disable";
    D::connect(end, address, wants_tls(end, address) != Some(false)).await.map_err(|Fault(text)| {
        let is_about_tls = ["TLS", "SSL", "certificate"].iter().any(|word| text.contains(word));
        Fault(if is_about_tls { format!("{text}; {WAYS_OUT}") } else { text })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_database_on_another_machine_is_reached_in_the_clear_only_if_the_url_says_so() {
        let wants = |rest: &str| wants_tls(&End::default(), &format!("postgres://u@{rest}").try_into().unwrap());
        assert_eq!(["localhost/d", "127.0.0.1/d", "[::1]/d", "db/d?sslmode=disable"].map(wants), [Some(false); 4]);
        assert_eq!(["db/d", "10.0.0.1/d", "localhost/d?sslmode=require"].map(wants), [Some(true); 3]);
        assert_eq!(wants("db/d?sslmode=prefer"), None);
    }
}
