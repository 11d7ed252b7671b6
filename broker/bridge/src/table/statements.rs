//! The SQL that reads and removes rows. Names are quoted; only `where` and `set`, which are SQL, go in as they are.

use super::database::{Column, Dialect, Kind, Statement, Table};
use super::row::{Layout, ROLES};
use crate::{fault::Fault, limits::MAX_COUNTED_ROWS, spec::End};
use std::marker::PhantomData;

pub struct Statements<D> {
    pub layout: Layout,
    id: Column,
    /// The id's name with its table's, since alone it would mean the selected text in an ORDER BY.
    id_name: String,
    fields: String,
    /// `FROM … WHERE …`, to which conditions can be added.
    rows: String,
    change: String,
    dialect: PhantomData<fn() -> D>,
}

impl<D: Dialect> Statements<D> {
    pub fn new(table: &Table, end: &End) -> Result<Self, Fault> {
        let find = |role: &str, by_default: bool| {
            let name = end.columns.get(role).map_or(role, String::as_str);
            let exact = table.columns.iter().find(|column| column.name == name);
            match exact.or(table.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name))) {
                None if end.columns.contains_key(role) => Err(Fault(format!("it has no column {name:?}"))),
                found => Ok(found.filter(|_| by_default || end.columns.contains_key(role))),
            }
        };
        let id = find("id", true)?.ok_or_else(|| Fault::new("it has no column \"id\": name its key in `columns`"))?;
        if id.key.is_none() {
            let name = &id.name;
            return Err(Fault(format!("the column {name:?} must be the primary key, or be unique and not null")));
        }
        let body = find("body", true)?;
        let mut fields = vec![D::read(id), body.map_or_else(|| D::whole_row(table), D::read)];
        let mut layout = Layout { is_json: body.is_none_or(|body| body.kind == Kind::Json), roles: Vec::new() };
        for role in &ROLES[2..] {
            if let Some(column) = find(role, matches!(*role, "routing_key" | "headers"))? {
                fields.push(D::read(column));
                layout.roles.push(role);
            }
        }
        // The line breaks end a comment.
        let condition = end.r#where.as_ref().map_or("TRUE".into(), |chosen| format!("({chosen}\n)"));
        Ok(Self {
            layout,
            id: id.clone(),
            id_name: format!("{}.{}", table.name, D::quote(&id.name)),
            fields: fields.join(", "),
            rows: format!("FROM {} WHERE {condition}", table.name),
            change: format!("{}\nWHERE {condition}", D::change(table, id, end.set.as_deref())),
            dialect: PhantomData,
        })
    }

    /// `taken` is the last id that is on its way, and how many are. If a row has since committed below that id, none
    /// are selected: it must not be overtaken by a row that was inserted after it committed.
    pub fn select(&self, taken: Option<(&[u8], usize)>, limit: usize) -> Result<Statement, Fault> {
        let (Self { fields, rows, id_name, .. }, mut parameters) = (self, Vec::new());
        let mut text = format!("SELECT {fields} {rows}");
        if let Some((last, count)) = taken {
            // Not a count of those below: statistics that still show the deleted rows make that a parallel scan.
            let nth = format!("SELECT {id_name} {rows} ORDER BY {id_name} LIMIT 1 OFFSET {}", count - 1);
            let last = D::value(&self.id, last, &mut parameters)?;
            text += &format!(" AND {id_name} > {last} AND ({nth}) = {last}");
        }
        Ok(Statement { text: format!("{text} ORDER BY {id_name} LIMIT {limit}"), parameters })
    }

    /// Deletes or marks those that are still chosen.
    pub fn remove(&self, ids: &[&[u8]]) -> Result<Statement, Fault> {
        self.among(&self.change, ids)
    }

    pub fn count_among(&self, ids: &[&[u8]]) -> Result<Statement, Fault> {
        self.among(&format!("SELECT concat(count(*)) {}", self.rows), ids)
    }

    fn among(&self, start: &str, ids: &[&[u8]]) -> Result<Statement, Fault> {
        let mut parameters = Vec::new();
        let among = D::is_among(&self.id, &self.id_name, ids, &mut parameters)?;
        Ok(Statement { text: format!("{start} AND {among}"), parameters })
    }

    pub fn count(&self) -> Statement {
        (*format!("SELECT concat(count(*)) FROM (SELECT 1 AS one {} LIMIT {MAX_COUNTED_ROWS}) AS chosen", self.rows))
            .into()
    }
}
