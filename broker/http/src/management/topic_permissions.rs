//! The routing keys that users may use on topic exchanges.

use super::users;
use crate::call::{Call, created, done, ok};
use crate::fields::Fields;
use crate::listing;
use crate::problem::{Problem, Result};
use serde_json::{Value, json};
use sluice_runtime::{Change, TopicPermission};

pub fn to_json(permission: &TopicPermission) -> Value {
    let TopicPermission { user, vhost, exchange, write, read } = permission;
    json!({ "user": user, "vhost": vhost, "exchange": exchange, "write": write, "read": read })
}

/// Those that agree with the path.
fn chosen(call: &Call) -> Vec<&TopicPermission> {
    let is = |parameter: &str, value: &String| call.parameters.get(parameter).is_none_or(|wanted| wanted == value);
    let all = call.rights.directory.topic_permissions();
    all.filter(|it| is("user", &it.user) && is("vhost", &it.vhost) && is("exchange", &it.exchange)).collect()
}

fn find(call: &Call) -> Result<Vec<&TopicPermission>> {
    let found = Some(chosen(call)).filter(|found| !found.is_empty());
    found.ok_or_else(|| Problem::missing("topic permission for user", call.path("user")))
}

pub async fn list(call: Call) -> Result {
    if call.parameters.contains_key("user") {
        users::find(&call)?;
    }
    listing::list(&call, chosen(&call).into_iter().map(to_json).collect()).await
}

/// As in RabbitMQ, the answer is a list.
pub async fn get(call: Call) -> Result {
    ok(find(&call)?.into_iter().map(to_json).collect::<Value>())
}

pub fn spec(user: &str, vhost: &str, fields: &Fields) -> Result<TopicPermission> {
    let text = |name| fields.text(name).map(String::from);
    let (exchange, write, read) = (text("exchange")?, text("write")?, text("read")?);
    Ok(TopicPermission { user: user.into(), vhost: vhost.into(), exchange, write, read })
}

pub async fn put(call: Call) -> Result {
    let user = users::find(&call).map_err(|missing| Problem::bad(missing.reason))?;
    let mut fields = call.fields().await?;
    if let Some(exchange) = call.parameters.get("exchange") {
        fields.0.entry("exchange").or_insert_with(|| exchange.as_str().into());
    }
    let permission = spec(&user.name, call.vhost(), &fields)?;
    call.broker().change(vec![Change::PutTopicPermission(permission)]).await?;
    created(find(&call).is_err())
}

pub async fn delete(call: Call) -> Result {
    let deletion =
        |TopicPermission { user, vhost, exchange, .. }| Change::DeleteTopicPermission { user, vhost, exchange };
    call.broker().change(find(&call)?.into_iter().cloned().map(deletion).collect()).await?;
    done()
}
