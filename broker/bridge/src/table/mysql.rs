//! MySQL and MariaDB. A value goes into SQL only as digits or in hex, which means the same in every `sql_mode`.

use super::database::{Column, Database, Dialect, Fields, Kind, Statement, Table, hex, qualified, text};
use crate::{address::Address, fault::Fault, limits::MAX_BODY_BYTES, spec::End};
use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Conn, OptsBuilder, SslOpts, Value};
use smallvec::SmallVec;

const SETUP: [&str; 3] = [
    "SET NAMES utf8mb4, autocommit = 1",
    // It locks no gaps, so the application's inserts do not wait.
    "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
    // MariaDB would turn a long list of ids into a join.
    "/*M!100318 SET in_predicate_conversion_threshold = 0 */",
];

pub struct Mysql(Conn);

impl Database for Mysql {
    async fn connect(end: &End, address: &Address, with_tls: bool) -> Result<Self, Fault> {
        let identity = end.cert_file.clone().zip(end.key_file.clone());
        let tls = SslOpts::default()
            .with_root_certs(end.ca_file.iter().map(|file| file.clone().into()).collect())
            .with_disable_built_in_roots(end.ca_file.is_some())
            .with_client_identity(
                identity.map(|(certificate, key)| ClientIdentity::new(certificate.into(), key.into())),
            );
        let options = OptsBuilder::default()
            .ip_or_hostname(address.host())
            .tcp_port(address.port)
            .user(address.user().or(address.option("user")))
            .pass(address.password().or(address.option("password")))
            .db_name(address.path())
            .prefer_socket(false)
            .max_allowed_packet(Some(2 * MAX_BODY_BYTES))
            .ssl_opts(with_tls.then_some(tls))
            .init(SETUP.into());
        Ok(Self(Conn::new(options).await?))
    }

    async fn describe(&mut self, schema: Option<&str>, table: &str) -> Result<Table, Fault> {
        let mut table = Table { name: qualified::<Self>(schema, table), columns: vec![], incarnation: String::new() };
        // Each index's name and column, and whether it is unique and the column is never null.
        let mut parts = Vec::new();
        let listing = self.query((*format!("SHOW INDEX FROM {}", table.name)).into(), |fields| {
            let field = |index| text(fields.get(index).copied().flatten());
            parts.push((field(2), field(4), field(1) == "0" && field(9) != "YES"));
            true
        });
        listing.await?;
        let is_alone = |index: &str| parts.iter().filter(|part| part.0 == index).count() == 1;
        let describing = self.query((*format!("SHOW COLUMNS FROM {}", table.name)).into(), |fields| {
            let [name, declared] = [0, 1].map(|index| text(fields.get(index).copied().flatten()));
            let kind = match declared.split(['(', ' ']).next().unwrap_or_default() {
                "tinyint" | "smallint" | "mediumint" | "int" | "bigint" => Kind::Integer,
                "decimal" => Kind::Decimal,
                "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" | "bit" => Kind::Bytes,
                "json" => Kind::Json,
                _ => Kind::Text,
            };
            let key =
                parts.iter().find(|part| part.1 == name && part.2 && is_alone(&part.0)).map(|part| part.0.clone());
            table.columns.push(Column { name, kind, key });
            true
        });
        describing.await.map(|()| table)
    }

    async fn query(
        &mut self,
        statement: Statement,
        mut take: impl FnMut(&Fields<'_>) -> bool + Send,
    ) -> Result<(), Fault> {
        let mut rows = self.0.query_iter(statement.text).await?;
        while let Some(row) = rows.next().await? {
            // In the text protocol, a value is bytes or null.
            let field = |index| if let Some(Value::Bytes(bytes)) = row.as_ref(index) { Some(&bytes[..]) } else { None };
            if !take(&(0..row.len()).map(field).collect::<SmallVec<[_; 4]>>()) {
                break;
            }
        }
        Ok(rows.drop_result().await?)
    }

    async fn execute(&mut self, statement: Statement) -> Result<u64, Fault> {
        self.0.query_drop(statement.text).await?;
        Ok(self.0.affected_rows())
    }
}

impl Dialect for Mysql {
    fn quote(name: &str) -> String {
        format!("`{}`", name.replace('`', "``"))
    }

    fn read(column: &Column) -> String {
        Self::quote(&column.name)
    }

    /// Bytes are spelled as PostgreSQL spells them.
    fn whole_row(table: &Table) -> String {
        let pair = |column: &Column| match (string(column.name.as_bytes()), Self::quote(&column.name)) {
            (key, name) if column.kind == Kind::Bytes => {
                format!("{key}, CONCAT({}, LOWER(HEX({name})))", string(br"\x"))
            }
            (key, name) => format!("{key}, {name}"),
        };
        format!("JSON_OBJECT({})", table.columns.iter().map(pair).collect::<Vec<_>>().join(", "))
    }

    fn value(id: &Column, value: &[u8], _: &mut Vec<String>) -> Result<String, Fault> {
        literal(id, value)
    }

    /// Never a range, which would wait for the row behind its end if that has not committed yet.
    fn is_among(id: &Column, name: &str, values: &[&[u8]], _: &mut Vec<String>) -> Result<String, Fault> {
        let literals = values.iter().map(|value| literal(id, value)).collect::<Result<Vec<_>, _>>()?;
        Ok(format!("{name} IN ({})", literals.join(",")))
    }

    /// A scan, which is what a small table gets, would wait for the rows that have not committed yet.
    fn change(Table { name, .. }: &Table, id: &Column, set: Option<&str>) -> String {
        let table = format!("{name} FORCE INDEX ({})", Self::quote(id.key.as_deref().unwrap_or_default()));
        set.map_or(format!("DELETE {name} FROM {table}"), |set| format!("UPDATE {table} SET {set}"))
    }
}

fn string(value: &[u8]) -> String {
    format!("_utf8mb4 x'{}'", hex(value))
}

fn literal(id: &Column, value: &[u8]) -> Result<String, Fault> {
    let digits = value.strip_prefix(b"-").unwrap_or(value);
    let is_number = digits.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.'));
    match id.kind {
        Kind::Integer | Kind::Decimal if is_number => Ok(text(Some(value))),
        Kind::Integer | Kind::Decimal => Err(Fault::new("a row's id is not the number that its column promises")),
        Kind::Bytes => Ok(format!("x'{}'", hex(value))),
        Kind::Json | Kind::Text => Ok(string(value)),
    }
}
