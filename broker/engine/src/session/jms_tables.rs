//! Who watches for queues, and who holds which client id.

use crate::api::{ClientId, ConsumerKey};
use crate::model::{DestinationId, SessionKey};
use hashbrown::HashMap;
use std::collections::{BTreeMap, BTreeSet};

pub type Watcher = (SessionKey, ConsumerKey);

#[derive(Default)]
pub struct JmsTables {
    pub(super) patterns: BTreeMap<Watcher, String>,
    /// Every JMS connection is among these, so they are apart from those that each new queue is shown to.
    pub(super) of_temporaries: BTreeSet<Watcher>,
    pub(super) temporaries: BTreeSet<DestinationId>,
    /// By client id: its holder, and that one's name for its connection.
    pub(super) claims: HashMap<String, (ClientId, String)>,
}
