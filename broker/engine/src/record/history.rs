//! The record that carries a part of a destination's history. The steps in it are not the log's to read.

use super::codec::{Read, Reader, Writer, bad};
use crate::model::DestinationName;
use sluice_abi::Attachment;

/// The bytes of a page from `offset` on. A page is known by the number of its first step.
pub struct PagePiece<Bytes> {
    pub first: u64,
    pub last: u64,
    pub offset: usize,
    pub bytes: Bytes,
}

impl PagePiece<Vec<u8>> {
    pub fn borrowed(&self) -> PagePiece<&[u8]> {
        PagePiece { first: self.first, last: self.last, offset: self.offset, bytes: &self.bytes }
    }
}

/// It goes by name, since a history outlasts its destination.
pub struct HistoryPiece {
    pub name: DestinationName,
    pub class: u8,
    pub page: PagePiece<Vec<u8>>,
}

pub fn write(record: &mut Writer<'_>, name: &DestinationName, class: u8, page: PagePiece<&[u8]>) {
    record.number(name.attachment as u8).bytes(&*name.text).number(class);
    record.number(page.first).number(page.last - page.first).number(page.offset as u64).bytes(page.bytes);
}

pub fn read(reader: &mut Reader<'_>) -> Read<HistoryPiece> {
    let attachment =
        Attachment::from_code(reader.number::<u8>()?.into()).ok_or_else(|| bad("an unknown kind of node"))?;
    let (name, class) = (DestinationName { attachment, text: reader.text()?.into() }, reader.number()?);
    let first = reader.id()?;
    let page = PagePiece { first, last: first + reader.id()?, offset: reader.number()?, bytes: reader.bytes()?.into() };
    Ok(HistoryPiece { name, class, page })
}
