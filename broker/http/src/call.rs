//! A request that passed the guard, as its handler sees it.

use crate::Api;
use crate::fields::{Fields, missing, wrong};
use crate::guard::Rights;
use crate::problem::{Problem, Result};
use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use bytes::Bytes;
use serde_json::Value;
use sluice_engine::{AdminRequest, Destination, Reply, Request};
use sluice_net::Peer;
use sluice_runtime::{Broker, ClusterStatus, Endpoint, Error, GroupStatus, InternalClient, View};
use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};
use std::{str::FromStr, sync::Arc};

/// A larger body is parsed away from the threads that serve clients.
const INLINE_BYTES: usize = 64 << 10;
/// How long a list waits for a vhost's next leader.
const ELECTION: Duration = Duration::from_secs(2);

pub struct Call {
    pub api: Arc<Api>,
    pub rights: Rights,
    pub peer: Arc<Peer>,
    pub headers: HeaderMap,
    pub parameters: HashMap<String, String>,
    pub query: Query,
    pub body: Bytes,
}

impl Call {
    pub fn broker(&self) -> &Broker {
        &self.api.broker
    }

    /// A part of the route's path.
    pub fn path(&self, name: &str) -> &str {
        self.parameters.get(name).map_or("", String::as_str)
    }

    pub fn vhost(&self) -> &str {
        self.path("vhost")
    }

    pub fn view(&self) -> View {
        self.broker().view(self.vhost())
    }

    /// The vhost in the path, or without one all that the user may see.
    pub fn vhosts(&self) -> Vec<String> {
        match self.parameters.get("vhost") {
            Some(vhost) => vec![vhost.clone()],
            None => self.rights.visible_vhosts(),
        }
    }

    /// Asks each of [`Call::vhosts`]. A list across vhosts leaves out one that was just deleted, and on a single node
    /// one that is down. In a cluster it waits out a change of leader, and fails rather than pass for whole.
    pub async fn gather<T, Answer>(&self, ask: impl Fn(View) -> Answer) -> Result<Vec<(String, T)>>
    where
        Answer: Future<Output = std::result::Result<T, Error>>,
    {
        self.gather_from(self.vhosts(), ask).await
    }

    /// Those of [`Call::vhosts`] that have lost most of their replicas, in a cluster that has its own majority.
    pub fn stranded_vhosts(&self) -> Vec<String> {
        let Some(ClusterStatus { members, groups, .. }) = self.broker().cluster_status() else { return Vec::new() };
        let is_stranded = |group: &GroupStatus| {
            let voters = group.replicas.iter().filter(|replica| replica.voter);
            let reached =
                voters.clone().filter(|voter| members.iter().any(|it| it.reachable && it.name == voter.member));
            group.leader.is_none() && 2 * reached.count() <= voters.count()
        };
        if groups.iter().any(|group| group.vhost.is_none() && group.leader.is_none()) {
            return Vec::new();
        }
        let visible = BTreeSet::from_iter(self.vhosts());
        groups
            .into_iter()
            .filter(is_stranded)
            .filter_map(|group| group.vhost)
            .filter(|it| visible.contains(it))
            .collect()
    }

    pub async fn gather_from<T, Answer>(
        &self,
        vhosts: Vec<String>,
        ask: impl Fn(View) -> Answer,
    ) -> Result<Vec<(String, T)>>
    where
        Answer: Future<Output = std::result::Result<T, Error>>,
    {
        let (mut answers, deadline) = (Vec::new(), Instant::now() + ELECTION);
        for vhost in vhosts {
            loop {
                match ask(self.broker().view(&vhost)).await {
                    Ok(answer) => answers.push((vhost, answer)),
                    Err(error @ Error::Unavailable(_)) if self.broker().is_clustered() => {
                        if Instant::now() >= deadline {
                            return Err(Problem::unavailable(format!("vhost {vhost:?}: {error}")));
                        }
                        tokio::time::sleep(ELECTION / 40).await;
                        continue;
                    }
                    Err(error) if self.parameters.contains_key("vhost") => return Err(error.into()),
                    Err(_) => {}
                }
                break;
            }
        }
        Ok(answers)
    }

    /// Asks those of [`Call::vhosts`] whose engines run on this node.
    pub async fn gather_led<T, Answer>(&self, ask: impl Fn(View) -> Answer) -> Vec<(String, T)>
    where
        Answer: Future<Output = std::result::Result<T, Error>>,
    {
        let mut answers = Vec::new();
        for vhost in self.vhosts() {
            if self.broker().leads(&vhost)
                && let Ok(answer) = ask(self.broker().view(&vhost)).await
            {
                answers.push((vhost, answer));
            }
        }
        answers
    }

    /// Those of the vhosts that the user may see.
    pub fn endpoints(&self) -> Vec<Arc<Endpoint>> {
        let (visible, mut endpoints) = (self.vhosts(), self.rights.directory.endpoints(&self.broker().settings()));
        endpoints.retain(|endpoint| visible.contains(&endpoint.vhost));
        endpoints
    }

    /// The destination that the path's `{kind}` and `{name}` give.
    pub fn destination(&self) -> Result<Destination> {
        destination(self.path("kind"), self.path("name")).ok_or_else(|| wrong("kind", "queue, exchange or user"))
    }

    /// Acts in the path's vhost, with the user's rights.
    pub async fn internal_client(&self) -> Result<InternalClient> {
        Ok(self.broker().internal_client(Some(self.rights.login()?), self.vhost()).await?)
    }

    pub async fn request(&self, request: Request) -> Result<Reply> {
        Ok(self.internal_client().await?.call(request).await?)
    }

    pub async fn admin(&self, request: AdminRequest) -> Result<Reply> {
        self.request(Request::Admin(Box::new(request))).await
    }

    /// For what a tag allows, whatever the user's rights on names.
    pub async fn admin_as_broker(&self, request: AdminRequest) -> Result<Reply> {
        let mut client = self.broker().internal_client(None, self.vhost()).await?;
        Ok(client.call(Request::Admin(Box::new(request))).await?)
    }

    pub async fn fields(&self) -> Result<Fields> {
        let body = self.body.clone();
        if body.len() <= INLINE_BYTES { Fields::parse(&body) } else { blocking(move || Fields::parse(&body)).await? }
    }
}

/// The default exchange has no name that a path could hold, so it goes by `amq.default`.
pub fn exchange_name(name: &str) -> &str {
    if name == "amq.default" { "" } else { name }
}

pub fn destination(kind: &str, name: &str) -> Option<Destination> {
    match kind {
        "queue" => Some(Destination::Queue(name.into())),
        "exchange" => Some(Destination::Exchange(exchange_name(name).into())),
        "user" => Some(Destination::User(name.into())),
        _ => None,
    }
}

/// Runs long work away from the threads that serve clients.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Problem::internal)
}

pub fn ok(body: impl Into<Value>) -> Result {
    Ok(Json(body.into()).into_response())
}

pub fn done() -> Result {
    Ok(StatusCode::NO_CONTENT.into_response())
}

/// What a `PUT` answers.
pub fn created(is_new: bool) -> Result {
    if is_new { Ok(StatusCode::CREATED.into_response()) } else { done() }
}

/// The number in a reply that has one.
pub fn count(reply: &Reply) -> u64 {
    match reply {
        Reply::Count(count) => *count,
        Reply::Bulk(outcome) => outcome.done,
        _ => 0,
    }
}

#[derive(Clone, Debug, Default)]
pub struct Query(pub HashMap<String, String>);

impl Query {
    /// An empty value counts as absent.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn required(&self, name: &str) -> Result<&str> {
        self.text(name).ok_or_else(|| missing(name))
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        let read = |text: &str| text.to_ascii_lowercase().parse().map_err(|_| wrong(name, "true or false"));
        self.text(name).map_or(Ok(false), read)
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        self.text(name).map(|text| text.parse().map_err(|_| wrong(name, "a whole number, not negative"))).transpose()
    }

    /// A count from 1 to `most`.
    pub fn size(&self, name: &str, default: usize, most: usize) -> Result<usize> {
        let size = self.number(name)?.unwrap_or(default);
        if (1..=most).contains(&size) { Ok(size) } else { Err(wrong(name, &format!("from 1 to {most}"))) }
    }
}
