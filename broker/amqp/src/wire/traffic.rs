//! The two methods that make up nearly all traffic. They can be read without the cost of a whole `Method`.

use super::{Malformed, fields::Fields};

/// The fields after a method's class and number.
#[inline(always)]
fn fields_of(payload: &[u8]) -> Result<Fields<'_>, Malformed> {
    payload.get(4..).map(Fields).ok_or(Malformed::Truncated)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PublishFields<'a> {
    pub exchange: &'a str,
    pub routing_key: &'a str,
    pub mandatory: bool,
    pub immediate: bool,
}

impl<'a> PublishFields<'a> {
    #[inline(always)]
    pub fn parse(payload: &'a [u8]) -> Result<Self, Malformed> {
        let mut fields = fields_of(payload)?;
        let (exchange, routing_key) = (fields.first_name()?, fields.text()?);
        let [mandatory, immediate] = fields.bits()?;
        fields.end().map(|()| Self { exchange, routing_key, mandatory, immediate })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AckFields {
    pub tag: u64,
    pub multiple: bool,
}

impl AckFields {
    #[inline(always)]
    pub fn parse(payload: &[u8]) -> Result<Self, Malformed> {
        let mut fields = fields_of(payload)?;
        let ack = Self { tag: fields.u64()?, multiple: fields.bit()? };
        fields.end().map(|()| ack)
    }
}
