//! A message's sections, found and checked.

use crate::wire::{Malformed, Raw, code};

/// Those that are missing are null. They may come in any order, since RabbitMQ's Python client puts an empty body first.
#[derive(Clone, Copy)]
pub struct Sections<'a> {
    pub header: Raw<'a>,
    pub annotations: Raw<'a>,
    pub properties: Raw<'a>,
    pub application_properties: Raw<'a>,
    /// All the body's sections, as they were encoded.
    pub body: &'a [u8],
    /// The code and the value of the first of them, and how many there are.
    pub first: Option<(u8, Raw<'a>)>,
    pub count: usize,
    pub footer: Raw<'a>,
}

impl<'a> Sections<'a> {
    #[inline]
    pub fn parse(message: &'a [u8]) -> Result<Self, Malformed> {
        let null = Raw::NULL;
        let mut sections = Self {
            header: null,
            annotations: null,
            properties: null,
            application_properties: null,
            body: &[],
            first: None,
            count: 0,
            footer: null,
        };
        let (mut rest, mut last, mut seen, mut from_body) = (message, 0, 0u16, message);
        while !rest.is_empty() {
            let here = rest;
            let (code, value) = Raw::take(&mut rest)?.composite().ok_or(Malformed::Expected("a message section"))?;
            value.validate()?;
            let is_body = matches!(code, code::DATA | code::SEQUENCE | code::VALUE);
            let bit = 1 << (code % 16);
            let is_new = match sections.first {
                Some((first, _)) if is_body => code == first && code == last && code != code::VALUE,
                _ => seen & bit == 0,
            };
            let has_its_type = match code {
                code::HEADER | code::PROPERTIES | code::SEQUENCE => value.is_list() || value.is_null(),
                code::DATA => value.bytes().is_ok(),
                code::VALUE => true,
                _ => value.is_map() || value.is_null(),
            };
            if !is_new || !has_its_type {
                return Err(Malformed::Expected("the sections of a message, each once and with its type"));
            }
            (last, seen) = (code, seen | bit);
            match code {
                code::HEADER => sections.header = value,
                // They are for the next hop only.
                code::DELIVERY_ANNOTATIONS => {}
                code::MESSAGE_ANNOTATIONS => sections.annotations = value,
                code::PROPERTIES => sections.properties = value,
                code::APPLICATION_PROPERTIES => sections.application_properties = value,
                code::FOOTER => sections.footer = value,
                _ if is_body => {
                    if sections.first.is_none() {
                        (sections.first, from_body) = (Some((code, value)), here);
                    }
                    (sections.body, sections.count) = (&from_body[..from_body.len() - rest.len()], sections.count + 1);
                }
                _ => return Err(Malformed::Expected("a message section")),
            }
        }
        Ok(sections)
    }

    /// The body, if it is one `amqp-value`; otherwise null.
    pub fn value(&self) -> Raw<'a> {
        if let Some((code::VALUE, value)) = self.first { value } else { Raw::NULL }
    }

    pub fn annotation(&self, name: &str) -> Option<Raw<'a>> {
        self.annotations.entries().find_map(|(key, value)| (key.bytes() == Ok(Some(name.as_bytes()))).then_some(value))
    }
}
