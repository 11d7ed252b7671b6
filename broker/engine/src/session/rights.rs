//! What a user may do.

use crate::api::{Access, TopicAccess};
use crate::model::Identity;
use crate::pattern::Pattern;
use crate::rabbitmq::TopicVariables;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Right {
    Configure,
    Write,
    Read,
}

impl Right {
    pub fn name(self) -> &'static str {
        ["configure", "write", "read"][self as usize]
    }
}

enum Names {
    None,
    All,
    /// With the name that it last allowed, since a publisher asks for the same again and again.
    Matching(Pattern, Option<String>),
}

impl Names {
    fn new(pattern: &str, compile: impl Fn(&str) -> Result<Pattern, String>) -> Self {
        match pattern {
            "" => Self::None,
            ".*" | "^.*" | "^.*$" => Self::All,
            pattern => compile(pattern).map_or(Self::None, |regex| Self::Matching(regex, None)),
        }
    }

    #[inline]
    fn contain(&mut self, name: &str) -> bool {
        match self {
            Self::None => false,
            Self::All => true,
            Self::Matching(_, Some(last)) if last == name => true,
            Self::Matching(regex, last) => regex.matches(name).then(|| *last = Some(name.into())).is_some(),
        }
    }
}

pub struct Rights {
    names: [Names; 3],
    /// `None` if no key is ruled out.
    pub topics: Option<Box<TopicRights>>,
    pub administrator: bool,
    pub impersonator: bool,
}

impl Rights {
    pub fn new(access: &Access, identity: &Identity, vhost: &str) -> Self {
        let names = [&access.configure, &access.write, &access.read].map(|pattern| Names::new(pattern, Pattern::new));
        let client_id = (identity.protocol == "mqtt").then_some(&*identity.client_id);
        let variables = TopicVariables { username: &identity.user, vhost, client_id };
        let topics = (!access.topics.is_empty()).then(|| Box::new(TopicRights::new(&access.topics, &variables)));
        Self { names, topics, administrator: access.administrator, impersonator: access.impersonator }
    }

    #[inline]
    pub fn allow(&mut self, right: Right, name: &str) -> bool {
        self.names[right as usize].contain(name)
    }
}

struct TopicRule {
    exchanges: Names,
    write: Names,
    read: Names,
}

pub struct TopicRights {
    rules: Vec<TopicRule>,
    /// The exchange that was last asked about, and which rules are for it.
    last: Option<(String, Vec<usize>)>,
}

impl TopicRights {
    fn new(topics: &[TopicAccess], variables: &TopicVariables<'_>) -> Self {
        let keys = |pattern| Names::new(pattern, |pattern| variables.compile(pattern));
        let rules = topics.iter().map(|topic| TopicRule {
            exchanges: Names::new(&topic.exchange, Pattern::new),
            write: keys(&topic.write),
            read: keys(&topic.read),
        });
        Self { rules: rules.collect(), last: None }
    }

    /// With no `key`, whether every key is allowed.
    pub fn allow(&mut self, right: Right, exchange: &str, key: Option<&str>) -> bool {
        let Self { rules, last } = self;
        last.take_if(|(name, _)| name != exchange);
        let (_, own) = last.get_or_insert_with(|| {
            (exchange.into(), (0..rules.len()).filter(|index| rules[*index].exchanges.contain(exchange)).collect())
        });
        own.is_empty()
            || own.iter().any(|index| {
                let keys = if right == Right::Write { &mut rules[*index].write } else { &mut rules[*index].read };
                matches!(keys, Names::All) || key.is_some_and(|key| keys.contain(key))
            })
    }
}
