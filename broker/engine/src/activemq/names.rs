//! Wildcards and virtual topics. A name is words between dots; `*` stands for one word, and `>` for all that follow.

pub fn has_wildcard(name: &str) -> bool {
    name.split('.').any(|word| word == "*" || word == ">")
}

pub fn fits_wildcard(pattern: &str, name: &str) -> bool {
    let mut words = name.split('.');
    for wanted in pattern.split('.') {
        match (wanted, words.next()) {
            (">", _) => return true,
            (_, Some(word)) if wanted == "*" || wanted == word => {}
            _ => return false,
        }
    }
    words.next().is_none()
}

/// The key that binds to the same names in a topic exchange.
pub fn topic_pattern(pattern: &str) -> String {
    pattern.split('.').map(|word| if word == ">" { "#" } else { word }).collect::<Vec<_>>().join(".")
}

/// `Consumer.GROUP.VirtualTopic.NAME` gets a copy of what is sent to the topic `VirtualTopic.NAME`, which may be a
/// pattern.
pub fn virtual_topic_of(queue: &str) -> Option<&str> {
    let (group, topic) = queue.strip_prefix("Consumer.")?.split_once('.')?;
    (!has_wildcard(group) && topic.starts_with("VirtualTopic.")).then_some(topic)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_stands_for_whole_words() {
        for (pattern, name) in [("a.*", "a.b"), ("a.>", "a.b.c"), ("a.>", "a"), ("*.b.*", "a.b.c"), (">", "a")] {
            assert!(fits_wildcard(pattern, name), "{pattern} {name}");
        }
        for (pattern, name) in [("a.*", "a"), ("a.*", "a.b.c"), ("a.>", "ab.c"), ("a*", "ab"), ("a", "a.b")] {
            assert!(!fits_wildcard(pattern, name), "{pattern} {name}");
        }
    }

    #[test]
    fn only_one_groups_queue_has_a_virtual_topic() {
        assert_eq!(virtual_topic_of("Consumer.a.VirtualTopic.b.c"), Some("VirtualTopic.b.c"));
        for name in ["Consumer.*.VirtualTopic.b", "Consumer.a.b.VirtualTopic.c", "VirtualTopic.b"] {
            assert_eq!(virtual_topic_of(name), None);
        }
    }
}
