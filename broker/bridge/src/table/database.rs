//! What the bridge needs of a database.

use crate::{address::Address, fault::Fault, spec::End};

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
    fn connect(end: &End, address: &Address) -> impl Future<Output = Result<Self, Fault>> + Send;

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

/// Whether to use TLS. The server is then always verified.
pub fn wants_tls(end: &End, address: &Address) -> Result<bool, Fault> {
    let mode = address.option("sslmode").or(address.option("ssl-mode")).map(|mode| mode.to_lowercase());
    Ok(match mode.as_deref() {
        Some("disable" | "disabled") => false,
        Some("require" | "required" | "verify-ca" | "verify_ca" | "verify-full" | "verify_identity") => true,
        None => end.ca_file.is_some() || end.cert_file.is_some(),
        Some(_) => return Err(Fault::new("sslmode takes disable or verify-full")),
    })
}
