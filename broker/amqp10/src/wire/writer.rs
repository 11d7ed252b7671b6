//! Encodes values.

use super::raw::Raw;

/// Appends values to a buffer, and counts them for the list or map that they are in.
pub struct Writer<'a> {
    out: &'a mut Vec<u8>,
    count: u32,
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, count: 0 }
    }

    /// What `fill` writes.
    pub fn collect(fill: impl FnOnce(&mut Writer)) -> Vec<u8> {
        let mut out = Vec::new();
        fill(&mut Writer::new(&mut out));
        out
    }

    /// A value of a fixed width.
    #[inline]
    pub fn fixed(&mut self, format: u8, data: &[u8]) -> &mut Self {
        self.out.push(format);
        self.encoded(data)
    }

    /// One whole value.
    #[inline]
    pub fn encoded(&mut self, bytes: &[u8]) -> &mut Self {
        self.out.extend_from_slice(bytes);
        self.count += 1;
        self
    }

    pub fn raw(&mut self, Raw { format, data }: Raw) -> &mut Self {
        self.out.push(format);
        match format >> 4 {
            0xa | 0xc | 0xe => self.out.push(data.len() as u8),
            0xb | 0xd | 0xf => self.out.extend_from_slice(&(data.len() as u32).to_be_bytes()),
            _ => {}
        }
        self.encoded(data)
    }

    #[inline]
    pub fn null(&mut self) -> &mut Self {
        self.encoded(&[0x40])
    }

    #[inline]
    pub fn nulls(&mut self, count: usize) -> &mut Self {
        (0..count).fold(self, |writer, _| writer.null())
    }

    /// Null, or what `write` makes of the value.
    #[inline]
    pub fn optional<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T) -> &mut Self) -> &mut Self {
        match value {
            Some(value) => write(self, value),
            None => self.null(),
        }
    }

    #[inline]
    pub fn bool(&mut self, flag: bool) -> &mut Self {
        self.encoded(&[0x42 - u8::from(flag)])
    }

    #[inline]
    pub fn ubyte(&mut self, number: u8) -> &mut Self {
        self.fixed(0x50, &[number])
    }

    pub fn byte(&mut self, number: i8) -> &mut Self {
        self.fixed(0x51, &number.to_be_bytes())
    }

    pub fn ushort(&mut self, number: u16) -> &mut Self {
        self.fixed(0x60, &number.to_be_bytes())
    }

    /// Always in five bytes, so that it can be written over.
    #[inline]
    pub fn uint(&mut self, number: u32) -> &mut Self {
        self.fixed(0x70, &number.to_be_bytes())
    }

    pub fn ulong(&mut self, number: u64) -> &mut Self {
        self.fixed(0x80, &number.to_be_bytes())
    }

    pub fn char(&mut self, code: u32) -> &mut Self {
        self.fixed(0x73, &code.to_be_bytes())
    }

    pub fn uuid(&mut self, bits: u128) -> &mut Self {
        self.fixed(0x98, &bits.to_be_bytes())
    }

    /// Of 4, 8 or 16 bytes.
    pub fn decimal(&mut self, bytes: &[u8]) -> &mut Self {
        self.fixed(0x74 + 0x10 * (bytes.len() / 8) as u8, bytes)
    }

    #[inline]
    pub fn timestamp(&mut self, ms: i64) -> &mut Self {
        self.fixed(0x83, &ms.to_be_bytes())
    }

    #[inline]
    pub fn binary(&mut self, bytes: &[u8]) -> &mut Self {
        self.binary_prefix(bytes.len()).encoded(bytes)
    }

    #[inline]
    pub fn string(&mut self, text: &str) -> &mut Self {
        self.string_prefix(text.len()).encoded(text.as_bytes())
    }

    #[inline]
    pub fn symbol(&mut self, text: &str) -> &mut Self {
        self.prefix(0xa3, text.len()).encoded(text.as_bytes())
    }

    /// All of a binary but its bytes.
    #[inline]
    pub fn binary_prefix(&mut self, size: usize) -> &mut Self {
        self.prefix(0xa0, size)
    }

    /// All of a string but its bytes.
    #[inline]
    pub fn string_prefix(&mut self, size: usize) -> &mut Self {
        self.prefix(0xa1, size)
    }

    #[inline]
    fn prefix(&mut self, short_format: u8, size: usize) -> &mut Self {
        let [a, b, c, d] = (size as u32).to_be_bytes();
        match size {
            0..=255 => self.out.extend_from_slice(&[short_format, d]),
            _ => self.out.extend_from_slice(&[short_format | 0x10, a, b, c, d]),
        }
        self
    }

    /// An array of symbols of up to 255 bytes, or null if there are none.
    pub fn symbols(&mut self, symbols: &[&str]) -> &mut Self {
        self.short_texts(0xa3, symbols)
    }

    /// Likewise of strings.
    pub fn strings(&mut self, strings: &[&str]) -> &mut Self {
        self.short_texts(0xa1, strings)
    }

    fn short_texts(&mut self, format: u8, texts: &[&str]) -> &mut Self {
        if texts.is_empty() {
            return self.null();
        }
        self.compound(0xf0, |array| {
            array.out.push(format);
            for text in texts.iter().map(|text| &text[..text.floor_char_boundary(255)]) {
                array.fixed(text.len() as u8, text.as_bytes());
            }
        })
    }

    /// Makes the next value one of the standard's composite types.
    #[inline]
    pub fn described(&mut self, code: u8) -> &mut Self {
        self.out.extend_from_slice(&[0x00, 0x53, code]);
        self
    }

    /// Gives the next value a descriptor that is a name.
    pub fn named(&mut self, name: &str) -> &mut Self {
        self.out.push(0x00);
        Writer::new(self.out).symbol(name);
        self
    }

    /// A composite type with no fields.
    #[inline]
    pub fn unit(&mut self, code: u8) -> &mut Self {
        self.described(code).encoded(&[0x45])
    }

    #[inline]
    pub fn list(&mut self, fill: impl FnOnce(&mut Writer)) -> &mut Self {
        self.compound(0xd0, fill)
    }

    /// `fill` writes keys and values in turn.
    #[inline]
    pub fn map(&mut self, fill: impl FnOnce(&mut Writer)) -> &mut Self {
        self.compound(0xd1, fill)
    }

    #[inline]
    fn compound(&mut self, format: u8, fill: impl FnOnce(&mut Writer)) -> &mut Self {
        let start = self.out.len() + 1;
        self.encoded(&[format, 0, 0, 0, 0, 0, 0, 0, 0]);
        let mut inner = Writer::new(self.out);
        fill(&mut inner);
        let size_and_count = ((inner.out.len() - start - 4) as u64) << 32 | u64::from(inner.count);
        self.out[start..start + 8].copy_from_slice(&size_and_count.to_be_bytes());
        self
    }
}
