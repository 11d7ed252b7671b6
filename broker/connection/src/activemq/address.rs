//! Queues and topics by name, alone or several in one composite name.

use sluice_engine::{has_wildcard, virtual_topic_of};

/// The most destinations in a composite one.
pub const MAX_MEMBERS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address<'a> {
    Queue(&'a str),
    Topic(&'a str),
    TemporaryQueue(&'a str),
    TemporaryTopic(&'a str),
}

impl<'a> Address<'a> {
    pub fn name(self) -> &'a str {
        let (Self::Queue(name) | Self::Topic(name) | Self::TemporaryQueue(name) | Self::TemporaryTopic(name)) = self;
        name
    }

    /// The destinations between the commas of its name. Each is of this kind, unless it starts like `topic://`.
    pub fn members(self) -> Result<Vec<Self>, String> {
        let mut members = Vec::new();
        for text in self.name().split(',').map(str::trim).filter(|text| !text.is_empty()) {
            let member = match (text.split_once("://"), self) {
                (Some(("queue", name)), _) => Self::Queue(name),
                (Some(("topic", name)), _) => Self::Topic(name),
                (Some(("temp-queue", name)), _) => Self::TemporaryQueue(name),
                (Some(("temp-topic", name)), _) => Self::TemporaryTopic(name),
                (_, Self::Queue(_)) => Self::Queue(text),
                (_, Self::Topic(_)) => Self::Topic(text),
                (_, Self::TemporaryQueue(_)) => Self::TemporaryQueue(text),
                (_, Self::TemporaryTopic(_)) => Self::TemporaryTopic(text),
            };
            if members.contains(&member) {
                continue;
            }
            if members.len() == MAX_MEMBERS {
                return Err(format!("a composite destination may have {MAX_MEMBERS} members"));
            }
            members.push(member);
        }
        if members.is_empty() || members.iter().any(|member| member.name().is_empty()) {
            return Err("a destination's name is empty".into());
        }
        Ok(members)
    }
}

/// Whether a subscriber to this name reads many queues. A virtual topic's consumer queue is one queue, even if it
/// names its topics by a wildcard.
pub fn is_queue_pattern(name: &str) -> bool {
    name.contains(['*', '>']) && has_wildcard(name) && virtual_topic_of(name).is_none()
}

pub fn check_send(queue: &str) -> Result<(), String> {
    match is_queue_pattern(queue) {
        true => Err(format!("a message cannot be sent to the wildcard {queue:?}: name the queue")),
        false => Ok(()),
    }
}

/// The queues behind subscriptions to topics are their subscribers' alone.
pub fn is_matched_by_wildcards(queue: &str) -> bool {
    let private = ["amq.", "amqp-subscription-", "jms-subscription-", "mqtt-subscription-", "stomp-subscription-"];
    !private.iter().any(|prefix| queue.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::{Address::*, *};

    #[test]
    fn a_composite_names_each_member_once() {
        assert_eq!(Queue("a, b,topic://a,,queue://b").members(), Ok(vec![Queue("a"), Queue("b"), Topic("a")]));
        assert_eq!(Topic("http://a").members(), Ok(vec![Topic("http://a")]));
        let many = (0..=MAX_MEMBERS).map(|number| format!("{number},")).collect::<String>();
        for name in ["", " , ", "a,topic://", &many] {
            assert!(Queue(name).members().is_err(), "{name}");
        }
    }
}
