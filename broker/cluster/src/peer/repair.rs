//! Replaces a replica's damaged bodies with the copies of other members.

use super::dial::Peers;
use crate::format::peer::Request;
use crate::ids::GroupId;
use crate::storage::{Storage, blocking};
use futures_util::{StreamExt, stream::FuturesUnordered};
use sluice_engine::ContentId;
use sluice_message::Message;
use sluice_runtime::member::Loaded;
use std::{collections::HashSet, io, sync::Arc, time::Duration};

/// How many bodies are asked for at once: few, as each may be large.
const AT_ONCE: usize = 8;
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Mender {
    pub peers: Arc<Peers>,
    pub group: GroupId,
    pub storage: Arc<Storage>,
}

impl Mender {
    /// For contents that the store did not give. A body counts as lost only once every other voter has said so.
    pub async fn load(&self, unread: Vec<ContentId>) -> io::Result<Loaded> {
        let (damaged, mut loaded) = (self.damaged(unread.clone()).await?, Loaded::default());
        let known: HashSet<_> = damaged.iter().collect();
        loaded.answers.extend(unread.into_iter().filter(|id| !known.contains(id)).map(|id| (id, None)));
        for ids in damaged.chunks(AT_ONCE) {
            let (copies, all_answered) = self.mend(ids).await?;
            for (&id, copy) in ids.iter().zip(copies) {
                match copy.is_some() || all_answered {
                    true => loaded.answers.push((id, copy)),
                    false => loaded.postponed.push(id),
                }
            }
        }
        Ok(loaded)
    }

    /// For what was read to be sent to a member. It fails if a body has been repaired, so that it is read again.
    /// Otherwise the member goes without, knows that it does, and asks for the body when it needs it.
    pub(super) async fn check_whole(&self, unread: Vec<ContentId>) -> io::Result<()> {
        let (damaged, mut repaired) = (self.damaged(unread).await?, false);
        for ids in damaged.chunks(AT_ONCE) {
            repaired |= self.mend(ids).await?.0.iter().any(Option::is_some);
        }
        if repaired {
            return Err(io::Error::other("it lacked bodies that are now repaired"));
        }
        if !damaged.is_empty() {
            let (count, group) = (damaged.len(), self.group);
            tracing::error!("a member goes without {count} damaged bodies of vhost #{group}: no other gave a copy");
        }
        Ok(())
    }

    async fn damaged(&self, unread: Vec<ContentId>) -> io::Result<Vec<ContentId>> {
        if unread.is_empty() {
            return Ok(unread);
        }
        let storage = self.storage.clone();
        blocking(move || storage.damaged(&unread)).await
    }

    /// The copies that were found and stored, and whether no voter failed to answer.
    async fn mend(&self, ids: &[ContentId]) -> io::Result<(Vec<Option<Message>>, bool)> {
        let (request, mut answers) = (Request::Bodies(self.group, ids.into()), FuturesUnordered::new());
        for voter in self.storage.applied().members.voter_ids().filter(|&voter| voter != self.peers.own_id()) {
            answers.push(self.peers.call::<Vec<Option<Message>>>(voter, &request, PATIENCE));
        }
        let (mut copies, mut all_answered) = (vec![None; ids.len()], true);
        while copies.iter().any(Option::is_none)
            && let Some(answer) = answers.next().await
        {
            all_answered &= answer.is_ok();
            for (copy, theirs) in copies.iter_mut().zip(answer.unwrap_or_default()) {
                *copy = copy.take().or(theirs);
            }
        }
        let sound: Vec<_> = ids.iter().zip(&copies).filter_map(|(id, copy)| Some((*id, copy.clone()?))).collect();
        if !sound.is_empty() {
            let (storage, count) = (self.storage.clone(), sound.len());
            blocking(move || storage.repair(sound)).await?;
            tracing::warn!(
                "repaired {count} damaged bodies of vhost #{} from other members: check this disk",
                self.group
            );
        }
        Ok((copies, all_answered))
    }
}
