//! What a hook is called for.

use crate::api::MessageId;
use crate::model::{ConsumerNumber, DestinationId, Details, Disposition, Identity, Lineage, Passage, QueuedMessage};
use crate::topology::ResolvedBinding;
use sluice_abi::{Hook, Removal};
use sluice_message::{Message, Table};

#[derive(Clone, Copy)]
pub struct HookContext<'a> {
    pub hook: Hook,
    /// Whose chain runs.
    pub destination: DestinationId,
    pub actor: Option<&'a Identity>,
    pub message: Option<&'a Message>,
    /// The message's id, or the one that it will have.
    pub id: MessageId,
    pub queued: Option<&'a QueuedMessage>,
    /// Where the chain's own destination does not have them: at remove, and in a user's chain.
    pub details: Option<&'a Details>,
    /// At publish, enqueue and place.
    pub passage: Option<&'a Passage>,
    pub subject: HookSubject<'a>,
    pub consumer: Option<ConsumerNumber>,
    /// At settle.
    pub disposition: Option<Disposition>,
    /// At remove.
    pub removal: Option<Removal>,
    /// There is a client to hear a refusal.
    pub refusable: bool,
    pub lineage: Lineage,
}

#[derive(Clone, Copy)]
pub enum HookSubject<'a> {
    Nothing,
    Table(&'a Table),
    Binding(&'a ResolvedBinding),
    /// A get has the empty tag.
    Receiver {
        queue: DestinationId,
        tag: &'a str,
    },
    Timer(&'a [u8]),
}

impl HookSubject<'_> {
    /// That of a recover hook after a swap, which consumers and their deliveries have outlasted.
    pub fn swapped() -> Table {
        Table::new().with("swapped", true)
    }
}

impl<'a> HookContext<'a> {
    #[inline]
    pub fn new(hook: Hook, destination: DestinationId) -> Self {
        Self {
            hook,
            destination,
            actor: None,
            message: None,
            id: MessageId::NONE,
            queued: None,
            details: None,
            passage: None,
            subject: HookSubject::Nothing,
            consumer: None,
            disposition: None,
            removal: None,
            refusable: matches!(hook, Hook::Publish | Hook::Enqueue | Hook::Place),
            lineage: Lineage::default(),
        }
    }

    #[inline]
    pub fn about_message(self, id: MessageId, queued: Option<&'a QueuedMessage>, message: &'a Message) -> Self {
        Self { id, queued, message: Some(message), ..self }
    }

    pub fn about(self, subject: HookSubject<'a>) -> Self {
        Self { subject, ..self }
    }
}
