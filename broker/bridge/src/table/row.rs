//! A row as a message.

use super::database::Fields;
use sluice_connection::mapping::Draft;
use sluice_message::{Message, Property, Table, Value};

/// The keys of `columns`. The first four are looked for by these names too.
pub const ROLES: [&str; 11] = [
    "id",
    "body",
    "routing_key",
    "headers",
    "content_type",
    "message_id",
    "correlation_id",
    "reply_to",
    "type",
    "expiration",
    "priority",
];

/// What the fields after a row's id and body are.
pub struct Layout {
    pub roles: Vec<&'static str>,
    pub is_json: bool,
}

impl Layout {
    /// A null counts as left out. An error is the reason to park the row.
    pub fn message(&self, body: &[u8], rest: &Fields<'_>) -> Result<Message, String> {
        let (mut draft, mut routing_key) = (Draft::default(), "");
        draft.persistent = true;
        if self.is_json {
            draft.set(Property::ContentType, "application/json");
        }
        for (role, field) in self.roles.iter().zip(rest).filter_map(|(role, field)| Some((*role, (*field)?))) {
            let text = str::from_utf8(field).map_err(|_| format!("its {role} is not UTF-8"))?;
            match Property::from_name(role) {
                None => routing_key = text,
                Some(Property::Headers) => add_headers(&mut draft, text)?,
                Some(Property::Priority) => {
                    draft.set(Property::Priority, text.parse::<u8>().map_err(|_| "its priority is not from 0 to 255")?)
                }
                Some(property) => draft.set(property, text),
            }
        }
        draft.finish("", routing_key, body)
    }

    /// For a row that is parked, so that nothing of it is lost.
    pub fn salvage(&self, id: &[u8], rest: &Fields<'_>, message: &mut Message) {
        let fields = self.roles.iter().zip(rest).filter_map(|(role, field)| Some((*role, (*field)?)));
        let row: Table =
            [("id", id)].into_iter().chain(fields).map(|(role, it)| (role, Value::String(it.into()))).collect();
        message.set_header("x-sluice-row", Some(&row.into())).ok();
    }
}

fn add_headers(draft: &mut Draft, json: &str) -> Result<(), String> {
    let object: Option<serde_json::Map<_, _>> = match json.trim() {
        "" => None,
        json => serde_json::from_str(json).map_err(|error| format!("its headers are not a JSON object: {error}"))?,
    };
    let headers = Table::from_json(&object.unwrap_or_default());
    headers
        .and_then(|all| all.iter().try_for_each(|(name, value)| draft.add_header(name, value.clone())))
        .map_err(|error| format!("its headers: {error}"))
}
