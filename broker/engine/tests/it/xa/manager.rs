//! What a transaction manager and its application do.

use crate::rig::*;
use sluice_engine::*;
use sluice_message::Message;

pub fn xid(number: u32) -> Xid {
    Xid { format: 7, global: number.to_be_bytes().to_vec().into(), branch: "b".into() }
}

pub fn send_step(message: Message) -> Step {
    Step::Publish(Publish { message, mandatory: true, confirm: true })
}

pub fn ack_step(delivery: &Delivery) -> Step {
    Step::Settle(Settle { tag: delivery.tag, multiple: false, outcome: Outcome::Ack })
}

pub fn kind(answer: XaResult) -> XaErrorKind {
    answer.expect_err("an error").kind
}

fn answer_in(event: Option<Event>) -> XaResult {
    let Some(Event::Reply(Reply::Xa(answer))) = event else { panic!("expected an answer, got {event:?}") };
    *answer
}

impl Rig {
    pub fn xa(&mut self, request: XaRequest) -> XaResult {
        answer_in(Some(self.call(Request::Xa(request.into()))))
    }

    /// Opens or joins a branch, and adds steps to it.
    pub fn work(&mut self, number: u32, steps: impl IntoIterator<Item = Step>) {
        self.xa(XaRequest::Start(xid(number))).unwrap();
        steps.into_iter().for_each(|step| self.request(0, Request::Xa(XaRequest::AddStep(xid(number), step).into())));
    }

    pub fn try_prepare(&mut self, number: u32, steps: impl IntoIterator<Item = Step>) -> XaResult {
        self.work(number, steps);
        self.xa(XaRequest::Prepare(xid(number)))
    }

    /// Prepares a branch that sends persistent messages to `q`.
    pub fn prepare(&mut self, number: u32, bodies: &[&str]) {
        let steps = bodies.iter().map(|body| send_step(persistent("q", body)));
        assert_eq!(self.try_prepare(number, steps), Ok(XaReply::Done));
    }

    pub fn commit_branch(&mut self, number: u32) {
        assert_eq!(self.xa(XaRequest::Commit { xid: xid(number), one_phase: false }), Ok(XaReply::Done));
    }

    pub fn roll_back_branch(&mut self, number: u32) {
        assert_eq!(self.xa(XaRequest::Rollback(xid(number))), Ok(XaReply::Done));
    }

    pub fn in_doubt(&mut self) -> Vec<Xid> {
        let Ok(XaReply::Xids(xids)) = self.xa(XaRequest::Recover) else { panic!("no XIDs") };
        xids
    }

    /// Through a checkpoint that lets the older log go.
    pub fn checkpoint_and_crash(&mut self) {
        self.engine.request_checkpoint();
        self.settle_down();
        self.crash();
    }

    /// Connects one more client, which is no administrator. It uses the session with its own number.
    pub fn join(&mut self, client: u32, user: &str, client_id: &str) {
        let access = Access { administrator: false, ..Access::full() };
        let peer = Peer { user: user.into(), client_id: client_id.into(), access, ..Peer::default() };
        self.tell(client, Command::Connect(peer.into()));
    }

    pub fn tell(&mut self, client: u32, command: Command) {
        assert!(self.engine.execute(ClientId(client.into()), command).is_none());
        self.settle_down();
    }

    pub fn add_as(&mut self, client: u32, number: u32, step: Step) {
        let request = Request::Xa(XaRequest::AddStep(xid(number), step).into());
        self.tell(client, Command::Session(SessionId(client), request));
    }

    pub fn xa_as(&mut self, client: u32, request: XaRequest) -> XaResult {
        self.tell(client, Command::Session(SessionId(client), Request::Xa(request.into())));
        answer_in(self.events(client).pop())
    }
}
