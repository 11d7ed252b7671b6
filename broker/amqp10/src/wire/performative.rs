//! What a frame says, as far as a broker or its load generator needs it.

use super::code;
use super::raw::{Malformed, Raw};

#[derive(Debug)]
pub enum Performative<'a> {
    Open(Open<'a>),
    Begin(Begin),
    Attach(Attach<'a>),
    Flow(Flow<'a>),
    Transfer(Transfer<'a>),
    Disposition(Disposition<'a>),
    Detach(Detach<'a>),
    /// With its error.
    End(Raw<'a>),
    Close(Raw<'a>),
}

#[derive(Debug)]
pub struct Open<'a> {
    pub container: &'a str,
    pub hostname: Option<&'a str>,
    pub max_frame_bytes: u32,
    pub channel_max: u16,
    /// 0 for none.
    pub idle_timeout_ms: u32,
    pub desired_capabilities: Raw<'a>,
    pub properties: Raw<'a>,
}

#[derive(Debug)]
pub struct Begin {
    pub remote_channel: Option<u16>,
    pub next_outgoing_id: u32,
    pub incoming_window: u32,
}

#[derive(Debug)]
pub struct Attach<'a> {
    pub name: &'a str,
    pub handle: u32,
    /// The role of the one who sent the frame.
    pub is_receiver: bool,
    /// 0 unsettled, 1 settled, 2 mixed.
    pub sender_mode: u8,
    /// 0 first, 1 second.
    pub receiver_mode: u8,
    pub source: Raw<'a>,
    pub target: Raw<'a>,
    pub delivery_count: u32,
    /// 0 for any size.
    pub max_message_bytes: u64,
    pub desired_capabilities: Raw<'a>,
    pub properties: Raw<'a>,
}

#[derive(Debug)]
pub struct Flow<'a> {
    pub next_incoming_id: u32,
    pub incoming_window: u32,
    pub handle: Option<u32>,
    pub delivery_count: Option<u32>,
    pub link_credit: Option<u32>,
    pub drain: bool,
    pub echo: bool,
    pub properties: Raw<'a>,
}

#[derive(Debug)]
pub struct Transfer<'a> {
    pub handle: u32,
    /// Only a delivery's first frame must have it.
    pub id: Option<u32>,
    pub format: u32,
    pub settled: bool,
    pub more: bool,
    pub state: Raw<'a>,
    pub aborted: bool,
    pub payload: &'a [u8],
}

#[derive(Debug)]
pub struct Disposition<'a> {
    pub is_receiver: bool,
    pub first: u32,
    pub last: u32,
    pub settled: bool,
    pub state: Raw<'a>,
}

#[derive(Debug)]
pub struct Detach<'a> {
    pub handle: u32,
    pub closed: bool,
    pub error: Raw<'a>,
}

#[inline]
fn required<T: TryFrom<u64>>(field: Raw, name: &'static str) -> Result<T, Malformed> {
    field.number()?.ok_or(Malformed::Missing(name))
}

impl<'a> Performative<'a> {
    /// Those that are not sent for each message are [validated](Raw::validate) whole.
    #[inline]
    pub fn parse(mut body: &'a [u8]) -> Result<Self, Malformed> {
        let (code, list) = Raw::take(&mut body)?.composite().ok_or(Malformed::Expected("a performative"))?;
        match code {
            code::TRANSFER => {
                let [handle, id, _, format, settled, more, _, state, _, aborted] = list.fields()?;
                Ok(Self::Transfer(Transfer {
                    handle: required(handle, "handle")?,
                    id: id.number()?,
                    format: format.number()?.unwrap_or(0),
                    settled: settled.flag()?,
                    more: more.flag()?,
                    state,
                    aborted: aborted.flag()?,
                    payload: body,
                }))
            }
            code::DISPOSITION => {
                let [role, first, last, settled, state] = list.fields()?;
                let first = required(first, "first")?;
                let (last, settled) = (last.number()?.unwrap_or(first), settled.flag()?);
                Ok(Self::Disposition(Disposition { is_receiver: role.flag()?, first, last, settled, state }))
            }
            _ => Self::parse_rarer(code, list),
        }
    }

    fn parse_rarer(code: u8, list: Raw<'a>) -> Result<Self, Malformed> {
        list.validate()?;
        Ok(match code {
            code::OPEN => {
                let [container, hostname, frame, channel, idle, _, _, _, desired_capabilities, properties] =
                    list.fields()?;
                Self::Open(Open {
                    container: container.text()?.ok_or(Malformed::Missing("container-id"))?,
                    hostname: hostname.text()?,
                    max_frame_bytes: frame.number()?.unwrap_or(u32::MAX),
                    channel_max: channel.number()?.unwrap_or(u16::MAX),
                    idle_timeout_ms: idle.number()?.unwrap_or(0),
                    desired_capabilities,
                    properties,
                })
            }
            code::BEGIN => {
                let [channel, next, window] = list.fields()?;
                Self::Begin(Begin {
                    remote_channel: channel.number()?,
                    next_outgoing_id: required(next, "next-outgoing-id")?,
                    incoming_window: required(window, "incoming-window")?,
                })
            }
            code::ATTACH => {
                let [name, handle, role, sender, receiver, source, target, _, _, count, size, _, desired, properties] =
                    list.fields()?;
                Self::Attach(Attach {
                    name: name.text()?.ok_or(Malformed::Missing("name"))?,
                    handle: required(handle, "handle")?,
                    is_receiver: role.flag()?,
                    sender_mode: sender.number()?.unwrap_or(2).min(2),
                    receiver_mode: receiver.number()?.unwrap_or(0).min(1),
                    source,
                    target,
                    delivery_count: count.number()?.unwrap_or(0),
                    max_message_bytes: size.number()?.unwrap_or(0),
                    desired_capabilities: desired,
                    properties,
                })
            }
            code::FLOW => {
                let [next, window, _, _, handle, count, credit, _, drain, echo, properties] = list.fields()?;
                Self::Flow(Flow {
                    next_incoming_id: next.number()?.unwrap_or(0),
                    incoming_window: required(window, "incoming-window")?,
                    handle: handle.number()?,
                    delivery_count: count.number()?,
                    link_credit: credit.number()?,
                    drain: drain.flag()?,
                    echo: echo.flag()?,
                    properties,
                })
            }
            code::DETACH => {
                let [handle, closed, error] = list.fields()?;
                Self::Detach(Detach { handle: required(handle, "handle")?, closed: closed.flag()?, error })
            }
            code::END => Self::End(list.fields::<1>()?[0]),
            code::CLOSE => Self::Close(list.fields::<1>()?[0]),
            _ => return Err(Malformed::Expected("a performative")),
        })
    }
}
