//! RabbitMQ's parameters for lists: `name`, `use_regex`, `sort`, `sort_reverse`, `page`, `page_size` and `columns`.
//! Sluice adds `filter_by`.

use crate::call::{Call, Query, blocking};
use crate::fields::wrong;
use crate::limits::{FILTER_SIZE, FILTER_TIME, PAGE_ITEMS};
use crate::problem::{Problem, Result};
use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};
use sluice_engine::Pattern;
use std::cmp::Ordering;
use std::time::{Duration, Instant};

pub struct Listing {
    filter: Filter,
    /// The fields that the filter looks at.
    filter_by: Vec<String>,
    /// A field's name, with dots between the levels.
    pub sort: Option<String>,
    reverse: bool,
    /// Its number, from 1, and its size.
    page: Option<(usize, usize)>,
    columns: Vec<String>,
}

enum Filter {
    /// In lower case.
    Contains(String),
    Matches(Pattern),
}

/// How many items there were, before and after the filter.
#[derive(Clone, Copy)]
pub struct Counts {
    total: usize,
    filtered: usize,
}

#[derive(serde::Serialize)]
struct Page {
    page: usize,
    page_size: usize,
    page_count: usize,
    total_count: usize,
    filtered_count: usize,
    item_count: usize,
    items: Vec<Box<RawValue>>,
}

/// An item as text, with the fields that the query looks at.
pub struct Listed {
    json: Box<RawValue>,
    /// In the order of [`Listing::fields`].
    fields: Vec<Value>,
}

/// Answers with a short list, as the query asks.
pub async fn list(call: &Call, items: Vec<Value>) -> Result {
    long_list(call, &mut items.into_iter())?.await?
}

/// The same for a list of any length: only one item at a time is a value, which is large.
pub fn long_list(
    call: &Call,
    items: &mut dyn Iterator<Item = Value>,
) -> Result<impl Future<Output = Result<Result>> + use<>> {
    let listing = Listing::of(&call.query)?;
    let items = items.map(|item| listing.prepare(item)).collect::<Result<_>>()?;
    Ok(blocking(move || listing.answer_all(items)))
}

impl Listing {
    pub fn of(query: &Query) -> Result<Self> {
        let name = query.text("name").unwrap_or_default();
        let columns: Vec<_> = query.text("columns").into_iter().flat_map(|text| text.split(',')).collect();
        let filter_by = query.text("filter_by").unwrap_or("name");
        if name.len().max(filter_by.len()).max(columns.len()) > FILTER_SIZE {
            let reason =
                format!("`name` and `filter_by` take at most {FILTER_SIZE} bytes, and `columns` as many names");
            return Err(Problem::bad(reason));
        }
        let filter_by = filter_by.split(',').map(String::from).collect();
        let filter = match query.flag("use_regex")? {
            false => Filter::Contains(name.to_lowercase()),
            true => {
                // It is checked as it was given, so that an error names the right position.
                let pattern = Pattern::new(name).and_then(|_| Pattern::new(&format!("(?i){name}")));
                Filter::Matches(pattern.map_err(|error| wrong("name", &format!("a regular expression: {error}")))?)
            }
        };
        let page = match query.text("page") {
            Some(_) => Some((query.size("page", 1, u32::MAX as usize)?, query.size("page_size", 100, PAGE_ITEMS)?)),
            None => None,
        };
        let (sort, reverse) = (query.text("sort").map(String::from), query.flag("sort_reverse")?);
        Ok(Self { filter, filter_by, sort, reverse, page, columns: columns.into_iter().map(String::from).collect() })
    }

    /// Whether it needs no field but the name to filter.
    pub fn filters_by_name(&self) -> bool {
        self.filter_by == ["name"]
    }

    /// Filters, sorts and cuts out the page. `key` gives an item's value of the field to sort by.
    pub fn select<T>(
        &self,
        mut items: Vec<T>,
        name: impl Fn(&T) -> &str,
        key: impl Fn(&T, &str) -> Value,
    ) -> Result<(Vec<T>, Counts)> {
        let (total, by_name) = (items.len(), self.filters_by_name());
        let any_field = |item: &T, matches: &dyn Fn(&str) -> bool| match by_name {
            true => matches(name(item)),
            false => self.filter_by.iter().any(|field| key(item, field).as_str().is_some_and(matches)),
        };
        match &self.filter {
            Filter::Contains(part) if part.is_empty() => {}
            Filter::Contains(part) => items.retain(|item| any_field(item, &|text| text.to_lowercase().contains(part))),
            Filter::Matches(pattern) => {
                keep_matching(&mut items, |item| any_field(item, &|text| pattern.matches(text)), FILTER_TIME)?
            }
        }
        let counts = Counts { total, filtered: items.len() };
        let mut order: Vec<_> = (0..items.len()).collect();
        match &self.sort {
            Some(field) => {
                let keys: Vec<_> = items.iter().map(|item| key(item, field)).collect();
                let (first, second) = if self.reverse { (1, 0) } else { (0, 1) };
                order.sort_by(|left, right| compare(&keys[[*left, *right][first]], &keys[[*left, *right][second]]));
            }
            None if self.reverse => order.reverse(),
            None => {}
        }
        let (page, size) = self.page.unwrap_or((1, usize::MAX));
        let skip = (page - 1).saturating_mul(size);
        if page > 1 && skip >= items.len() {
            let reason = format!("page {page} is past the last of {} items, at {size} a page", items.len());
            return Err(Problem::new(StatusCode::BAD_REQUEST, "page_out_of_range", reason));
        }
        let mut items: Vec<_> = items.into_iter().map(Some).collect();
        Ok((order.into_iter().skip(skip).take(size).filter_map(|index| items[index].take()).collect(), counts))
    }

    fn fields(&self) -> impl Iterator<Item = &String> {
        self.filter_by.iter().chain(&self.sort)
    }

    pub fn prepare(&self, item: Value) -> Result<Listed> {
        let fields = self.fields().map(|name| field(&item, name).cloned().unwrap_or_default()).collect();
        Ok(Listed { json: self.render(item)?, fields })
    }

    pub fn answer_all(&self, items: Vec<Listed>) -> Result {
        let key = |item: &Listed, name: &str| {
            self.fields().position(|it| it == name).map_or(Value::Null, |at| item.fields[at].clone())
        };
        let (items, counts) = self.select(items, |item| item.fields[0].as_str().unwrap_or_default(), key)?;
        self.answer(items.into_iter().map(|item| item.json).collect(), counts)
    }

    /// An item as text, which takes a small part of the memory that it does as a value.
    pub fn render(&self, item: Value) -> Result<Box<RawValue>> {
        to_raw_value(&self.project(item)).map_err(Problem::internal)
    }

    /// Answers with what [`Listing::select`] chose.
    pub fn answer(&self, items: Vec<Box<RawValue>>, counts: Counts) -> Result {
        let Some((page, page_size)) = self.page else { return Ok(Json(items).into_response()) };
        let Counts { total: total_count, filtered: filtered_count } = counts;
        let (page_count, item_count) = (filtered_count.div_ceil(page_size), items.len());
        Ok(Json(Page { page, page_size, page_count, total_count, filtered_count, item_count, items }).into_response())
    }

    /// Keeps only the `columns`, if there are any.
    pub fn project(&self, item: Value) -> Value {
        if self.columns.is_empty() {
            return item;
        }
        let mut kept = Value::Object(Map::new());
        for column in &self.columns {
            // Every level above the value is an object, in `item` and so in `kept`.
            if let Some(value) = field(&item, column) {
                *column.split('.').fold(&mut kept, |level, name| &mut level[name]) = value.clone();
            }
        }
        kept
    }
}

/// A pattern's work is limited for each name, but a list may have any number of names.
fn keep_matching<T>(items: &mut Vec<T>, matches: impl Fn(&T) -> bool, limit: Duration) -> Result<()> {
    let (started, mut late) = (Instant::now(), false);
    items.retain(|item| {
        late = late || started.elapsed() >= limit;
        !late && matches(item)
    });
    if late {
        Err(wrong("name", &format!("a regular expression that filters the list within {limit:?}")))
    } else {
        Ok(())
    }
}

fn field<'a>(item: &'a Value, name: &str) -> Option<&'a Value> {
    name.split('.').try_fold(item, |level, name| level.get(name))
}

/// A total order: what is neither number nor text comes first, then the numbers, then the texts.
fn compare(left: &Value, right: &Value) -> Ordering {
    let number = |value: &Value| value.as_f64().or(value.as_bool().map(f64::from)).unwrap_or(f64::NEG_INFINITY);
    left.as_str().cmp(&right.as_str()).then(number(left).total_cmp(&number(right)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn listing(pairs: &[(&str, &str)]) -> Result<Listing> {
        Listing::of(&Query(pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()))
    }

    fn choose(pairs: &[(&str, &str)]) -> Result<Vec<&'static str>> {
        let items = vec![("a.one", 2), ("A.two", 10), ("b.one", 2)];
        let (chosen, _) = listing(pairs)?.select(items, |item| item.0, |item, _| item.1.into())?;
        Ok(chosen.into_iter().map(|item| item.0).collect())
    }

    #[test]
    fn a_filter_ignores_case() {
        assert_eq!(choose(&[("name", "A.")]).unwrap(), ["a.one", "A.two"]);
        assert_eq!(choose(&[("name", "^B|two$"), ("use_regex", "true")]).unwrap(), ["A.two", "b.one"]);
    }

    #[test]
    fn a_filter_may_look_ahead() {
        assert_eq!(choose(&[("name", r"^(?!a\.)"), ("use_regex", "true")]).unwrap(), ["b.one"]);
    }

    #[test]
    fn a_filter_that_runs_out_of_time_gives_an_error_and_no_short_list() {
        let problem = keep_matching(&mut vec!["a"], |_| true, Duration::ZERO).unwrap_err();
        assert!(problem.reason.contains("filters the list within"), "{}", problem.reason);
    }

    #[test]
    fn numbers_sort_as_numbers_and_ties_keep_their_order() {
        assert_eq!(choose(&[("sort", "n"), ("sort_reverse", "true")]).unwrap(), ["A.two", "a.one", "b.one"]);
    }

    #[test]
    fn only_the_first_page_may_be_empty() {
        assert_eq!(choose(&[("page", "2"), ("page_size", "2")]).unwrap(), ["b.one"]);
        assert!(choose(&[("page", "1"), ("name", "z")]).unwrap().is_empty());
        assert_eq!(choose(&[("page", "2")]).unwrap_err().code, "page_out_of_range");
        assert!(choose(&[("page", "0")]).is_err());
    }

    #[test]
    fn columns_reach_into_objects() {
        let listing = listing(&[("columns", "name,name.x,stats.ack,absent")]).unwrap();
        let item = json!({ "name": "q", "stats": { "ack": 1, "publish": 2 }, "other": 0 });
        assert_eq!(listing.project(item), json!({ "name": "q", "stats": { "ack": 1 } }));
    }
}
