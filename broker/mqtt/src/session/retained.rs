//! The retained messages that a subscription starts with. They go through the session's queue, so that its chain sees
//! them like any other.

use super::{Client, notes};
use crate::message::RETAINED_FOR;
use crate::topic::{self, Filter};
use bytes::Bytes;
use sluice_connection::{CallError, read_notes};
use sluice_engine::limits::{MAX_PAGE_BYTES, MAX_PAGE_ITEMS};
use sluice_engine::{EnqueueRetained, Reply, Request};
use sluice_message::Table;

impl Client {
    /// Runs the requests that bind a filter, and enqueues its retained messages right behind them: a live message that
    /// came between the two would be followed by an older one. So the topics are listed first.
    pub(super) async fn bind_with_retained(
        &mut self,
        filter: Filter<'_>,
        mut requests: Vec<Request>,
    ) -> Result<(), CallError> {
        let Some(prefix) = filter.fixed_prefix().map(|prefix| notes::key(notes::RETAINED, prefix)) else {
            requests.extend(self.enqueue(filter, &[notes::key(notes::RETAINED, filter.pattern)]));
            return self.call_with_queue(requests).await.map(drop);
        };
        let page = self.connection.notes_after(None, &prefix, None).await?;
        let listed = self.matching_keys(filter, &prefix, page).await?;
        requests.extend(self.enqueue(filter, &listed));

        // A topic may have got its first retained message between the list and the binding.
        requests.push(read_notes(None, &prefix, None));
        let Reply::Notes(page) = self.call_with_queue(requests).await? else { return Ok(()) };
        let mut added = self.matching_keys(filter, &prefix, page).await?;
        added.retain(|key| listed.binary_search(key).is_err());
        if !added.is_empty() {
            self.connection.call(self.enqueue(filter, &added)).await?;
        }
        Ok(())
    }

    /// The keys of the retained messages that match, in ascending order, from this page on. Between pages it skips
    /// what cannot match, so a wildcard costs at most a page for each name at its level.
    async fn matching_keys(
        &mut self,
        filter: Filter<'_>,
        prefix: &[u8],
        mut page: Vec<(Bytes, Bytes)>,
    ) -> Result<Vec<Bytes>, CallError> {
        let is_wanted = |key: &Bytes| {
            str::from_utf8(&key[notes::RETAINED.len()..]).is_ok_and(|topic| topic::matches(filter.pattern, topic))
        };
        let mut keys = Vec::new();
        while let Some(last) = page.last().map(|(key, _)| key.clone()) {
            let bytes: usize = page.iter().map(|(key, value)| key.len() + value.len()).sum();
            let is_full = page.len() == MAX_PAGE_ITEMS || bytes >= MAX_PAGE_BYTES;
            keys.extend(page.into_iter().map(|(key, _)| key).filter(is_wanted));
            if !is_full {
                break;
            }
            let skip = topic::skip_from(filter.pattern, &String::from_utf8_lossy(&last[notes::RETAINED.len()..]));
            let after = [&last[..notes::RETAINED.len()], &skip].concat();
            page = self.connection.notes_after(None, prefix, Some(after.into())).await?;
        }
        Ok(keys)
    }

    fn enqueue(&self, filter: Filter<'_>, keys: &[Bytes]) -> Vec<Request> {
        let headers = Table::new().with(RETAINED_FOR, filter.pattern);
        let kept = |notes: &[Bytes]| EnqueueRetained {
            queue: self.queue.clone(),
            notes: notes.into(),
            headers: headers.clone(),
        };
        keys.chunks(MAX_PAGE_ITEMS).map(|notes| Request::EnqueueRetained(kept(notes).into())).collect()
    }
}
