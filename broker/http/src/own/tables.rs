//! The tables that an operator edits and an interceptor's hooks read.

use super::{answer, deployments::only, interceptors};
use crate::call::{Call, count};
use crate::fields::{Fields, wrong};
use crate::problem::{Problem, Result};
use serde::Serialize;
use serde_json::Value;
use sluice_engine::limits::MAX_PAGE_ITEMS;
use sluice_engine::{AdminRequest, InterceptorInfo, TableEdit};
use std::collections::BTreeMap;
use utoipa::{IntoParams, ToSchema};

#[derive(Serialize, ToSchema)]
pub struct TableSize {
    name: String,
    rows: u64,
}

#[derive(IntoParams)]
pub struct RowQuery<'a> {
    /// The `next` of the page before
    after: Option<&'a str>,
    /// The most rows
    #[param(required = false, minimum = 1, maximum = 1000, default = 100)]
    limit: usize,
}

#[derive(Serialize, ToSchema)]
pub struct RowPage {
    /// By key
    items: Vec<Row>,
    /// Pass it as `after`; null on the last page
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Row {
    key: String,
    value: String,
}

/// All of it is done at once, in this order.
#[derive(ToSchema)]
pub struct RowEdits {
    /// Delete every row
    #[schema(required = false)]
    clear: bool,
    /// Keys
    #[schema(required = false)]
    delete: Vec<String>,
    /// Values by key. One that is not text is kept as its JSON
    #[schema(required = false)]
    set: BTreeMap<String, String>,
}

impl RowEdits {
    fn read(fields: &Fields) -> Result<Self> {
        let delete = fields.get("delete").map(|keys| serde_json::from_value(keys.clone())).transpose();
        let row = |(key, value): (&String, &Value)| match value {
            Value::Null => Err(wrong("set", "without nulls: `delete` takes rows away")),
            Value::String(text) => Ok((key.clone(), text.clone())),
            other => Ok((key.clone(), other.to_string())),
        };
        Ok(Self {
            clear: fields.flag("clear", false)?,
            delete: delete.map_err(|_| wrong("delete", "a list of texts"))?.unwrap_or_default(),
            set: fields.object("set")?.into_iter().flatten().map(row).collect::<Result<_>>()?,
        })
    }
}

pub async fn list(call: Call) -> Result {
    let InterceptorInfo { manifest, tables, .. } = interceptors::find(&call).await?;
    let all: BTreeMap<_, _> = manifest.tables.into_iter().map(|name| (name, 0)).chain(tables).collect();
    answer(all.into_iter().map(|(name, rows)| TableSize { name, rows }).collect::<Vec<_>>())
}

pub async fn page(call: Call) -> Result {
    // The empty text is a key like any other.
    let after = call.query.0.get("after").map(String::as_str);
    let query = RowQuery { after, limit: call.query.size("limit", 100, MAX_PAGE_ITEMS)? };
    let view = call.view();
    let read = |after, limit| view.table(call.path("interceptor").into(), call.path("table").into(), after, limit);
    let rows = read(query.after.map(String::from), query.limit).await?;
    let mut next = rows.last().map(|(key, _)| key.clone());
    if next.is_some() && read(next.clone(), 1).await?.is_empty() {
        next = None;
    }
    answer(RowPage { items: rows.into_iter().map(|(key, value)| Row { key, value }).collect(), next })
}

pub async fn edit(call: Call) -> Result {
    let RowEdits { clear, delete, set } = RowEdits::read(&only(&call, &["clear", "delete", "set"]).await?)?;
    let (interceptor, table) = (call.path("interceptor").to_owned(), call.path("table").to_owned());
    if !set.is_empty() && !call.query.flag("ahead")? {
        check_is_read(&interceptors::find(&call).await.map_err(hint_at_ahead)?, &table).map_err(hint_at_ahead)?;
    }
    let rows = delete.into_iter().map(|key| (key, None)).chain(set.into_iter().map(|(key, value)| (key, Some(value))));
    let edit = TableEdit { interceptor, table: table.clone(), clear, rows: rows.collect() };
    answer(TableSize { name: table, rows: count(&call.admin_as_broker(AdminRequest::EditTable(edit)).await?) })
}

/// Rows under a name with a slip in it would block or mask nothing.
fn check_is_read(info: &InterceptorInfo, table: &str) -> Result<()> {
    let (name, read) = (&info.name, &info.manifest.tables);
    match read.is_empty() || read.iter().any(|known| known == table) {
        true => Ok(()),
        false => Err(Problem::not_found(format!("interceptor {name:?} reads no table {table:?}, but {read:?}"))),
    }
}

fn hint_at_ahead(mut problem: Problem) -> Problem {
    if problem.status == axum::http::StatusCode::NOT_FOUND {
        problem
            .reason
            .push_str("; to fill a table before its plugin is there, pass `ahead` (`--ahead` on the command line)");
    }
    problem
}
