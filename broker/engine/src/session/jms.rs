//! How sessions watch for queues, and clients claim their ids.

use super::jms_tables::Watcher;
use super::rights::Right;
use super::table::Sessions;
use crate::activemq::fits_wildcard;
use crate::api::{ClientId, ConsumerKey, Event, NamedBy, TEMPORARY_PREFIX, Watched};
use crate::model::{DestinationId, SessionKey};
use crate::record::RecordWriter;
use crate::topology::{DestinationState, Topology};

fn is_temporary(queue: &DestinationState) -> bool {
    queue.queue().spec.named_by == NamedBy::Protocol && queue.name.text.starts_with(TEMPORARY_PREFIX)
}

fn watchers_of(key: SessionKey) -> std::ops::RangeInclusive<Watcher> {
    (key, ConsumerKey(0))..=(key, ConsumerKey(u32::MAX))
}

impl Sessions {
    pub fn count_watches(&self, key: SessionKey) -> usize {
        self.jms.patterns.range(watchers_of(key)).count() + self.jms.of_temporaries.range(watchers_of(key)).count()
    }

    /// Begins a watch, and reports the queues that exist.
    pub fn watch(&mut self, records: &RecordWriter, topology: &Topology, watcher: Watcher, pattern: Option<&str>) {
        let found: Vec<_> = match pattern {
            Some(pattern) => {
                self.jms.patterns.insert(watcher, pattern.into());
                let fitting = topology.iter().filter(|(_, it)| it.is_queue() && fits_wildcard(pattern, &it.name.text));
                fitting.filter(|(_, it)| !it.closing && self.may_watch(watcher, it)).map(|(id, _)| id).collect()
            }
            None => {
                self.jms.of_temporaries.insert(watcher);
                self.jms.temporaries.iter().copied().collect()
            }
        };
        found.into_iter().for_each(|id| self.tell_watcher(records, watcher, &topology[id], true));
    }

    pub fn unwatch(&mut self, watcher: Watcher) {
        self.jms.patterns.remove(&watcher);
        self.jms.of_temporaries.remove(&watcher);
    }

    pub fn unwatch_all(&mut self, key: SessionKey) {
        self.jms.patterns.extract_if(watchers_of(key), |_, _| true).for_each(drop);
        self.jms.of_temporaries.extract_if(watchers_of(key), |_| true).for_each(drop);
    }

    /// A queue has been made, or deleted.
    pub fn tell_watchers(&mut self, records: &RecordWriter, topology: &Topology, id: DestinationId, exists: bool) {
        let queue = &topology[id];
        let watchers: Vec<_> = if is_temporary(queue) {
            _ = if exists { self.jms.temporaries.insert(id) } else { self.jms.temporaries.remove(&id) };
            self.jms.of_temporaries.iter().copied().collect()
        } else {
            let fitting = self.jms.patterns.iter().filter(|(_, pattern)| fits_wildcard(pattern, &queue.name.text));
            let fitting: Vec<_> = fitting.map(|(watcher, _)| *watcher).collect();
            fitting.into_iter().filter(|watcher| self.may_watch(*watcher, queue)).collect()
        };
        watchers.into_iter().for_each(|watcher| self.tell_watcher(records, watcher, queue, exists));
    }

    fn may_watch(&mut self, (session, _): Watcher, queue: &DestinationState) -> bool {
        let is_shared = !queue.is_built_in() && queue.queue().owner.is_none();
        is_shared && self.allows(self.sessions[session].client, Right::Read, &queue.name.text)
    }

    fn tell_watcher(&mut self, records: &RecordWriter, watcher: Watcher, queue: &DestinationState, exists: bool) {
        let watched = Watched { key: watcher.1, queue: queue.name.text.to_string(), exists };
        self.post_after_topology(records, watcher.0, Event::Watched(watched.into()));
    }

    pub fn holder_of(&self, client_id: &str) -> Option<&(ClientId, String)> {
        self.jms.claims.get(client_id)
    }

    pub fn claim(&mut self, client_id: &str, client: ClientId, connection: &str) {
        self.jms.claims.insert(client_id.into(), (client, connection.into()));
    }

    pub fn drop_claim(&mut self, client_id: &str, client: ClientId) {
        if self.holder_of(client_id).is_some_and(|holder| holder.0 == client) {
            self.jms.claims.remove(client_id);
        }
    }
}
