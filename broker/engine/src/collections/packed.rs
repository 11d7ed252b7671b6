//! A few columns of numbers, at as few bits as their departures from a straight line need.
//!
//! Ids, contents and times of arrival rise evenly, and sizes are alike, so most columns take no bits or few.

/// Row `n` has `base + n * step` and the number in its bits. All arithmetic wraps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Column {
    base: u64,
    step: u64,
    /// Of its first bit.
    offset: u32,
    width: u8,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packed<const COLUMNS: usize> {
    columns: [Column; COLUMNS],
    len: usize,
    bits: Box<[u64]>,
}

impl Column {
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

    /// The word that has a row's first bit, and the bit's place in it.
    #[inline]
    fn place_of(&self, row: usize) -> (usize, usize) {
        let bit = self.offset as usize + row * usize::from(self.width);
        (bit / 64, bit % 64)
    }
}

impl<const COLUMNS: usize> Packed<COLUMNS> {
    pub fn new(rows: &[[u64; COLUMNS]]) -> Self {
        let mut total_bits = 0;
        let columns = std::array::from_fn(|index| {
            let column = Column { offset: total_bits, ..Column::fitting(rows.iter().map(|row| row[index])) };
            total_bits += u32::from(column.width) * rows.len() as u32;
            column
        });
        let mut bits = vec![0; total_bits.div_ceil(64) as usize];
        for (index, column) in columns.iter().enumerate().filter(|(_, column)| column.width > 0) {
            for (row, values) in rows.iter().enumerate() {
                let ((word, shift), value) = (column.place_of(row), values[index].wrapping_sub(column.at(row)));
                bits[word] |= value << shift;
                if shift + usize::from(column.width) > 64 {
                    bits[word + 1] |= value >> (64 - shift);
                }
            }
        }
        Self { columns, len: rows.len(), bits: bits.into() }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn value(&self, row: usize, column: usize) -> u64 {
        let column = &self.columns[column];
        if column.width == 0 {
            return column.at(row);
        }
        let (word, shift) = column.place_of(row);
        let words = u128::from(self.bits[word]) | u128::from(self.bits.get(word + 1).copied().unwrap_or(0)) << 64;
        column.at(row).wrapping_add((words >> shift) as u64 & u64::MAX >> (64 - column.width))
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
        }
    }

    #[test]
    fn what_rises_evenly_takes_no_bits() {
        let rows: Vec<_> = (0..1024).map(|n| [7 + n, 1 << 40 | (10 * n), 16, 500 + n / 600]).collect();
        assert_eq!(Packed::new(&rows).bits.len() * 64, rows.len());
    }
}
