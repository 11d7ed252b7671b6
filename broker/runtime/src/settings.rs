//! What a broker is started from.

use crate::provider::Providers;
use crate::{Builder, Endpoint, Item, OperatorPolicy, Permission, TopicPermission, User, Vhost};
use sluice_engine::{
    AdminRequest, Attach, Binding, ExchangeSpec, InterceptorSpec, Options, Policy, QueueSpec, Request,
};
use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

/// All that the config file says, but for the listeners.
///
/// A new data folder starts with the vhost `/`, and with the administrator `guest` if no user is listed. What is listed
/// here is declared at each start and reload. A user, permission or policy that was once listed goes when it no longer
/// is; vhosts, queues, exchanges and bindings stay, because messages depend on them.
#[derive(Clone)]
pub struct Settings {
    /// Created if need be. A reload cannot change it.
    pub data_dir: PathBuf,
    /// For every vhost; `vhost` and `seed` are filled in. `max_message_bytes` also bounds what clients send. A reload
    /// changes them only for engines that start later.
    pub options: Options,
    pub watermarks: Watermarks,
    pub announce_as: Product,
    /// Who vouches for users that are not in the directory.
    pub providers: Providers,
    /// The room for one node's entries in the audit trail.
    pub audit_bytes: u64,
    pub users: Vec<User>,
    /// A vhost that any other list names is created too.
    pub vhosts: Vec<Vhost>,
    pub permissions: Vec<Permission>,
    pub topic_permissions: Vec<TopicPermission>,
    pub policies: Vec<InVhost<Policy>>,
    pub operator_policies: Vec<OperatorPolicy>,
    pub exchanges: Vec<InVhost<ExchangeSpec>>,
    pub queues: Vec<InVhost<QueueSpec>>,
    /// Both ends must be listed above, or be built in.
    pub bindings: Vec<InVhost<Binding>>,
    /// By name.
    pub endpoints: BTreeMap<String, Arc<Endpoint>>,
    /// In chain order.
    pub interceptors: Vec<Interceptor>,
    /// Without one, nothing can be deployed.
    pub builder: Option<Arc<dyn Builder>>,
}

impl Settings {
    pub const AUDIT_BYTES: u64 = 64 << 20;

    /// The defaults, with nothing declared.
    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        Self {
            data_dir: data_dir.into(),
            options: Options::default(),
            watermarks: Watermarks::default(),
            announce_as: Product::Sluice,
            providers: Providers::default(),
            audit_bytes: Self::AUDIT_BYTES,
            users: Vec::new(),
            vhosts: Vec::new(),
            permissions: Vec::new(),
            topic_permissions: Vec::new(),
            policies: Vec::new(),
            operator_policies: Vec::new(),
            exchanges: Vec::new(),
            queues: Vec::new(),
            bindings: Vec::new(),
            endpoints: BTreeMap::new(),
            interceptors: Vec::new(),
            builder: None,
        }
    }

    /// The chain order of one vhost.
    pub fn interceptors_of(&self, vhost: &str) -> Vec<InterceptorSpec> {
        self.specs_of(vhost).cloned().collect()
    }

    /// The names that the config owns in one vhost, in chain order.
    pub fn configured_names(&self, vhost: &str) -> Vec<&str> {
        self.specs_of(vhost).filter(|spec| spec.attach != Attach::OnRequest).map(|spec| spec.name.as_str()).collect()
    }

    fn specs_of(&self, vhost: &str) -> impl Iterator<Item = &InterceptorSpec> {
        let applies = move |interceptor: &&Interceptor| interceptor.vhost.as_deref().is_none_or(|name| name == vhost);
        self.interceptors.iter().filter(applies).map(|interceptor| &interceptor.spec)
    }

    /// Lets each changed interceptor fall back on what it was, should an engine start before it has taken over.
    pub(crate) fn succeed(&mut self, old: &Self) {
        for Interceptor { vhost, spec } in self.interceptors.iter_mut().filter(|it| it.spec.attach != Attach::OnRequest)
        {
            let Some(old) = old.interceptors.iter().find(|it| it.vhost == *vhost && it.spec.name == spec.name) else {
                continue;
            };
            spec.previous = match (old.spec.module.digest(), &old.spec.config) == (spec.module.digest(), &spec.config) {
                true => old.spec.previous.clone(),
                false => Some(Arc::new(InterceptorSpec { previous: None, ..old.spec.clone() })),
            };
        }
    }

    /// The vhosts that the other lists name, each with the entry that does so, where [`Item`] has one.
    pub(crate) fn named_vhosts(&self) -> impl Iterator<Item = (Option<Item>, &str)> {
        fn of<T>(list: &[InVhost<T>], item: fn(usize) -> Item) -> impl Iterator<Item = (Option<Item>, &str)> {
            list.iter().enumerate().map(move |(index, entry)| (Some(item(index)), entry.vhost.as_str()))
        }
        let permissions = self.permissions.iter().enumerate();
        let (topics, caps) = (self.topic_permissions.iter().enumerate(), self.operator_policies.iter().enumerate());
        permissions
            .map(|(index, permission)| (Some(Item::Permission(index)), permission.vhost.as_str()))
            .chain(topics.map(|(index, permission)| (Some(Item::TopicPermission(index)), permission.vhost.as_str())))
            .chain(caps.map(|(index, policy)| (Some(Item::OperatorPolicy(index)), policy.vhost.as_str())))
            .chain(of(&self.policies, Item::Policy))
            .chain(of(&self.exchanges, Item::Exchange))
            .chain(of(&self.queues, Item::Queue))
            .chain(of(&self.bindings, Item::Binding))
            .chain(self.endpoints.values().map(|endpoint| (None, endpoint.vhost.as_str())))
            .chain(self.interceptors.iter().filter_map(|interceptor| Some((None, interceptor.vhost.as_deref()?))))
    }

    /// Takes out the topology, endpoints and interceptors of these vhosts.
    pub(crate) fn forget_vhosts(&mut self, is_gone: impl Fn(&str) -> bool) {
        self.policies.retain(|it| !is_gone(&it.vhost));
        self.exchanges.retain(|it| !is_gone(&it.vhost));
        self.queues.retain(|it| !is_gone(&it.vhost));
        self.bindings.retain(|it| !is_gone(&it.vhost));
        self.endpoints.retain(|_, it| !is_gone(&it.vhost));
        self.interceptors.retain(|it| !it.vhost.as_deref().is_some_and(&is_gone));
    }

    /// The queues that one vhost needs, with whatever arguments.
    pub(crate) fn needed_queues(&self, vhost: &str) -> Vec<&str> {
        self.endpoints.values().filter(|it| it.vhost == vhost).filter_map(|it| it.queue()).collect()
    }

    /// The requests that declare what is listed for one vhost, in an order that works.
    pub(crate) fn declarations(&self, vhost: &str) -> Vec<(Item, Request)> {
        fn of<T: Clone>(list: &[InVhost<T>], vhost: &str) -> impl Iterator<Item = (usize, Box<T>)> {
            let own = list.iter().enumerate().filter(move |(_, entry)| entry.vhost == vhost);
            own.map(|(index, entry)| (index, Box::new(entry.item.clone())))
        }
        let set = |policy: Box<Policy>| Request::Admin(Box::new(AdminRequest::SetPolicy(*policy)));
        of(&self.policies, vhost)
            .map(|(index, policy)| (Item::Policy(index), set(policy)))
            .chain(
                of(&self.exchanges, vhost).map(|(index, spec)| (Item::Exchange(index), Request::DeclareExchange(spec))),
            )
            .chain(of(&self.queues, vhost).map(|(index, spec)| (Item::Queue(index), Request::DeclareQueue(spec))))
            .chain(of(&self.bindings, vhost).map(|(index, binding)| (Item::Binding(index), Request::Bind(binding))))
            .collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct InVhost<T> {
    pub vhost: String,
    pub item: T,
}

#[derive(Clone)]
pub struct Interceptor {
    /// `None` for every vhost, those that are created later included.
    pub vhost: Option<String>,
    pub spec: InterceptorSpec,
}

impl Interceptor {
    pub(crate) fn has_name_of(&self, other: &Self) -> bool {
        (&self.vhost, &self.spec.name) == (&other.vhost, &other.spec.name)
    }

    pub(crate) fn runs_as(&self, other: &Self) -> bool {
        let [ours, theirs] = [&self.spec, &other.spec]
            .map(|it| (it.module.digest(), &it.attach, &it.config, it.on_failure, it.observe, &it.limits, &it.emit_to));
        self.has_name_of(other) && ours == theirs
    }
}

/// What the broker tells AMQP clients that it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Sluice,
    /// For clients that refuse any other, or that choose their behaviour by RabbitMQ's version.
    RabbitMq,
}

impl Product {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Sluice => "Sluice",
            Self::RabbitMq => "RabbitMQ",
        }
    }

    pub const fn version(self) -> &'static str {
        match self {
            Self::Sluice => env!("CARGO_PKG_VERSION"),
            Self::RabbitMq => "4.2.0",
        }
    }
}

/// When publishers are blocked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Watermarks {
    /// While the data folder's disk has less than this free.
    pub disk_free_bytes: u64,
    /// While the process holds more than this. `None` is 60% of the machine's memory, or of its container's.
    pub memory_bytes: Option<u64>,
}

impl Default for Watermarks {
    fn default() -> Self {
        Self { disk_free_bytes: 256 << 20, memory_bytes: None }
    }
}
