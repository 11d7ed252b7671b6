//! PostgreSQL. No statement is prepared by name, so that a pooler may stand in between.

use super::database::{Column, Database, Dialect, Fields, Kind, Statement, Table, hex, qualified, text};
use crate::{address::Address, fault::Fault, spec::End, tls, wire};
use bytes::BytesMut;
use futures_util::TryStreamExt;
use smallvec::SmallVec;
use std::{error::Error, pin::pin};
use tokio_postgres::config::SslMode;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::types::{Format, FromSql, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Config, RowStream};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

/// A deletion that a crash of the database could undo would be a duplicate.
const SYNC: &str =
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";
const COLUMNS: &str = "
    SELECT a.attname::text, coalesce(nullif(t.typbasetype, 0), t.oid)::regtype::text, a.attrelid::text,
        (SELECT min(i.indexrelid::text) FROM pg_index i WHERE i.indrelid = a.attrelid AND a.attnotnull AND i.indisunique
            AND i.indisvalid AND i.indnkeyatts = 1 AND i.indkey[0] = a.attnum AND i.indpred IS NULL)
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    WHERE a.attrelid = to_regclass($1::text) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum";

/// So many consecutive ids are named as a range, which is found with one descent of the index and not one for each.
const SHORTEST_RANGE: usize = 64;

pub struct Postgres {
    client: Client,
    connection: AbortOnDropHandle<Result<(), tokio_postgres::Error>>,
}

impl Postgres {
    async fn start(&mut self, statement: Statement) -> Result<RowStream, Fault> {
        let parameters: Vec<_> = statement.parameters.into_iter().map(|text| (Untyped(text), Type::UNKNOWN)).collect();
        match self.client.query_typed_raw(&statement.text, parameters).await {
            // The connection knows why it ended.
            Err(error) if error.is_closed() => Err((&mut self.connection).await?.err().unwrap_or(error).into()),
            outcome => Ok(outcome?),
        }
    }
}

impl Database for Postgres {
    async fn connect(end: &End, address: &Address, with_tls: bool) -> Result<Self, Fault> {
        let mut config = Config::new();
        config.application_name("sluice bridge");
        config.user(address.user().or(address.option("user")).ok_or_else(|| Fault::new("the url names no user"))?);
        address.password().or(address.option("password")).into_iter().for_each(|it| _ = config.password(it));
        address.path().into_iter().for_each(|name| _ = config.dbname(name));
        config.ssl_mode(if with_tls { SslMode::Require } else { SslMode::Disable });
        let mut connector = MakeRustlsConnect::new(tls::client_config(end)?);
        let tls = MakeTlsConnect::<tokio::net::TcpStream>::make_tls_connect(&mut connector, &address.host())?;
        let (client, connection) = config.connect_raw(wire::dial(address).await?, tls).await?;
        let mut postgres = Self { client, connection: AbortOnDropHandle::new(tokio::spawn(connection)) };
        postgres.execute(SYNC.into()).await?;
        Ok(postgres)
    }

    async fn describe(&mut self, schema: Option<&str>, table: &str) -> Result<Table, Fault> {
        let mut table = Table { name: qualified::<Self>(schema, table), columns: vec![], incarnation: String::new() };
        let statement = Statement { text: COLUMNS.into(), parameters: vec![table.name.clone()] };
        let describing = self.query(statement, |fields| {
            let kind = match &*text(fields[1]) {
                "smallint" | "integer" | "bigint" => Kind::Integer,
                "bytea" => Kind::Bytes,
                "json" | "jsonb" => Kind::Json,
                _ => Kind::Text,
            };
            table.columns.push(Column { name: text(fields[0]), kind, key: fields[3].map(|key| text(Some(key))) });
            table.incarnation = text(fields[2]);
            true
        });
        describing.await.map(|()| table)
    }

    async fn query(
        &mut self,
        statement: Statement,
        mut take: impl FnMut(&Fields<'_>) -> bool + Send,
    ) -> Result<(), Fault> {
        let mut rows = pin!(self.start(statement).await?);
        while let Some(row) = rows.try_next().await? {
            let fields = (0..row.len()).map(|index| row.try_get::<_, Option<Raw>>(index).map(|it| it.map(|raw| raw.0)));
            if !take(&fields.collect::<Result<SmallVec<[_; 4]>, _>>()?) {
                break;
            }
        }
        Ok(())
    }

    async fn execute(&mut self, statement: Statement) -> Result<u64, Fault> {
        let mut rows = pin!(self.start(statement).await?);
        // The stream ends only once the server is ready again, and so has committed.
        while rows.try_next().await?.is_some() {}
        Ok(rows.rows_affected().unwrap_or_default())
    }
}

impl Dialect for Postgres {
    fn quote(name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    fn read(column: &Column) -> String {
        Self::quote(&column.name) + if column.kind == Kind::Bytes { "" } else { "::text" }
    }

    fn whole_row(table: &Table) -> String {
        format!("to_json({}.*)::text", table.name)
    }

    fn value(id: &Column, value: &[u8], parameters: &mut Vec<String>) -> Result<String, Fault> {
        parameters.push(spell(id, value)?);
        Ok(format!("${}", parameters.len()))
    }

    fn is_among(id: &Column, name: &str, values: &[&[u8]], parameters: &mut Vec<String>) -> Result<String, Fault> {
        let (mut conditions, mut items) = (Vec::new(), Vec::new());
        for run in values.chunk_by(|before, value| id.kind == Kind::Integer && follows(before, value) == Some(true)) {
            if let [first, .., last] = run
                && run.len() >= SHORTEST_RANGE
            {
                let (first, last) = (Self::value(id, first, parameters)?, Self::value(id, last, parameters)?);
                conditions.push(format!("{name} BETWEEN {first} AND {last}"));
                continue;
            }
            for value in run {
                items.push(format!("\"{}\"", spell(id, value)?.replace('\\', "\\\\").replace('"', "\\\"")));
            }
        }
        if !items.is_empty() {
            parameters.push(format!("{{{}}}", items.join(",")));
            conditions.push(format!("{name} = ANY(${})", parameters.len()));
        }
        Ok(format!("({})", conditions.join(" OR ")))
    }

    fn change(table: &Table, _: &Column, set: Option<&str>) -> String {
        set.map_or(format!("DELETE FROM {}", table.name), |set| format!("UPDATE {} SET {set}", table.name))
    }
}

fn spell(id: &Column, value: &[u8]) -> Result<String, Fault> {
    Ok(if id.kind == Kind::Bytes { format!("\\x{}", hex(value)) } else { str::from_utf8(value)?.into() })
}

fn follows(before: &[u8], value: &[u8]) -> Option<bool> {
    let number = |digits| str::from_utf8(digits).ok()?.parse::<i64>().ok();
    Some(number(before)?.checked_add(1)? == number(value)?)
}

type Failure = Box<dyn Error + Sync + Send>;

/// A parameter in its text form, whose type the server works out.
#[derive(Debug)]
struct Untyped(String);

impl ToSql for Untyped {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Failure> {
        out.extend_from_slice(self.0.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

/// A `text` or a `bytea`.
struct Raw<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, bytes: &'a [u8]) -> Result<Self, Failure> {
        Ok(Self(bytes))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_never_spans_an_id_that_was_not_taken() {
        let ids: Vec<_> = (1..=100).chain([102, 103]).chain(105..=200).map(|id: u8| id.to_string()).collect();
        let among = |kind| {
            let (id, mut parameters) = (Column { name: "id".into(), kind, key: None }, Vec::new());
            let values: Vec<_> = ids.iter().map(String::as_bytes).collect();
            (Postgres::is_among(&id, "id", &values, &mut parameters).unwrap(), parameters)
        };
        let (condition, parameters) = among(Kind::Integer);
        assert_eq!(condition, "(id BETWEEN $1 AND $2 OR id BETWEEN $3 AND $4 OR id = ANY($5))");
        assert_eq!(parameters, ["1", "100", "105", "200", r#"{"102","103"}"#]);
        assert_eq!(among(Kind::Text).0, "(id = ANY($1))");
    }
}
