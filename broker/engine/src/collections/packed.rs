//! A few columns of numbers, at as few bits as their departures from a straight line need.
//!
//! Ids, contents and times of arrival rise evenly, and sizes are alike, so most columns take no bits or few.

/// Row `n` has `base + n * step` and the number in its `width` bits. All arithmetic wraps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Line {
    pub base: u64,
    pub step: u64,
    pub width: u8,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packed<const COLUMNS: usize> {
    lines: [Line; COLUMNS],
    /// Of each column's first bit.
    offsets: [u32; COLUMNS],
    len: usize,
    bits: Box<[u64]>,
}

impl Line {
    fn fitting(values: impl DoubleEndedIterator<Item = u64> + ExactSizeIterator + Clone) -> Self {
        let (first, last) = (values.clone().next().unwrap_or(0), values.clone().next_back().unwrap_or(0));
        let line = Self {
            base: first,
            step: last.saturating_sub(first) / (values.len().max(2) - 1) as u64,
            ..Self::default()
        };
        let departures = values.enumerate().map(|(row, value)| value.wrapping_sub(line.at(row)) as i64);
        let (least, most) = departures.fold((0, 0), |(least, most): (i64, i64), it| (least.min(it), most.max(it)));
        let width = (u64::BITS - most.abs_diff(least).leading_zeros()) as u8;
        Self { base: first.wrapping_add_signed(least), width, ..line }
    }

    #[inline]
    fn at(&self, row: usize) -> u64 {
        self.base.wrapping_add(self.step.wrapping_mul(row as u64))
    }
}

impl<const COLUMNS: usize> Packed<COLUMNS> {
    pub fn new(rows: &[[u64; COLUMNS]]) -> Self {
        let lines = std::array::from_fn(|column| Line::fitting(rows.iter().map(|row| row[column])));
        let mut packed = Self::blank(lines, rows.len());
        for (column, line) in lines.iter().enumerate().filter(|(_, line)| line.width > 0) {
            for (row, values) in rows.iter().enumerate() {
                let ((word, shift), value) = (packed.place_of(row, column), values[column].wrapping_sub(line.at(row)));
                packed.bits[word] |= value << shift;
                if shift + usize::from(line.width) > 64 {
                    packed.bits[word + 1] |= value >> (64 - shift);
                }
            }
        }
        packed
    }

    fn blank(lines: [Line; COLUMNS], len: usize) -> Self {
        let mut end = 0;
        let offsets = lines.map(|line| {
            let offset = end;
            end += u32::from(line.width) * len as u32;
            offset
        });
        Self { lines, offsets, len, bits: vec![0; end.div_ceil(64) as usize].into() }
    }

    /// `None` if the bytes do not fit the lines.
    pub fn from_parts(lines: [Line; COLUMNS], len: u16, bytes: &[u8]) -> Option<Self> {
        let mut packed = lines.iter().all(|line| line.width <= 64).then(|| Self::blank(lines, len.into()))?;
        packed.bits.iter_mut().zip(bytes.as_chunks().0).for_each(|(word, bytes)| *word = u64::from_le_bytes(*bytes));
        (size_of_val(&*packed.bits) == bytes.len()).then_some(packed)
    }

    pub fn parts(&self) -> (&[Line; COLUMNS], Vec<u8>) {
        (&self.lines, self.bits.iter().flat_map(|word| word.to_le_bytes()).collect())
    }

    /// The word that has a value's first bit, and the bit's place in it.
    #[inline]
    fn place_of(&self, row: usize, column: usize) -> (usize, usize) {
        let bit = self.offsets[column] as usize + row * usize::from(self.lines[column].width);
        (bit / 64, bit % 64)
    }

    /// What it takes in memory.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.bits)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn value(&self, row: usize, column: usize) -> u64 {
        let line = &self.lines[column];
        if line.width == 0 {
            return line.at(row);
        }
        let (word, shift) = self.place_of(row, column);
        let words = u128::from(self.bits[word]) | u128::from(self.bits.get(word + 1).copied().unwrap_or(0)) << 64;
        line.at(row).wrapping_add((words >> shift) as u64 & u64::MAX >> (64 - line.width))
    }

    #[inline]
    pub fn column(&self, column: usize) -> impl Iterator<Item = u64> + Clone {
        (0..self.len).map(move |row| self.value(row, column))
    }

    #[inline]
    pub fn row(&self, row: usize) -> [u64; COLUMNS] {
        std::array::from_fn(|column| self.value(row, column))
    }

    /// The first row that is not `before`, which must hold for a prefix of them.
    pub fn partition_point(&self, before: impl Fn(usize) -> bool) -> usize {
        let (mut low, mut high) = (0, self.len);
        while low < high {
            let middle = low.midpoint(high);
            if before(middle) { low = middle + 1 } else { high = middle }
        }
        low
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_numbers_come_out_as_they_went_in() {
        let mut random = fastrand::Rng::with_seed(1);
        for width in 0..=64 {
            let (start, mask) = (random.u64(..), u64::MAX.checked_shr(64 - width).unwrap_or(0));
            let mut row = |n: u64| [start.wrapping_add(3 * n), random.u64(..) & mask, start ^ random.u64(..) & mask];
            let rows: Vec<_> = (0..=u64::from(width) * 3).map(&mut row).collect();
            let packed = Packed::new(&rows);
            assert!((0..packed.len()).map(|row| packed.row(row)).eq(rows));
            let (lines, bytes) = packed.parts();
            assert_eq!(Packed::from_parts(*lines, packed.len() as u16, &bytes).as_ref(), Some(&packed));
        }
    }

    #[test]
    fn what_rises_evenly_takes_no_bits() {
        let rows: Vec<_> = (0..1024).map(|n| [7 + n, 1 << 40 | (10 * n), 16, 500 + n / 600]).collect();
        assert_eq!(Packed::new(&rows).bits.len() * 64, rows.len());
    }
}
