//! A shuffle of bytes from memory to memory, by a table.

use super::vector::CACHE_LINE;

/// Writes up to a cache line of neighbouring bytes, which come from anywhere within its reach.
#[derive(Debug)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(crate) struct Pick {
    /// The offsets of the first byte that is written, and of the lowest that is read.
    pub(super) to: usize,
    pub(super) from: isize,
    /// Where each byte comes from, after that one.
    pub(super) places: [u8; CACHE_LINE],
    /// A bit for each byte that is read, and for each that is written.
    pub(super) read: u128,
    pub(super) written: u64,
}

impl Pick {
    pub(crate) const REACH: usize = 2 * CACHE_LINE;

    /// The picks that fill an array with the bytes at these offsets.
    pub(crate) fn all(sources: &[isize]) -> Vec<Self> {
        let (mut picks, mut to) = (Vec::new(), 0);
        while let Some(&first) = sources.get(to) {
            let (mut from, mut last, mut len) = (first, first, 0);
            while let Some(&next) = sources.get(to + len)
                && len < CACHE_LINE
                && last.max(next).abs_diff(from.min(next)) < Self::REACH
            {
                (from, last, len) = (from.min(next), last.max(next), len + 1);
            }
            let (mut places, mut read) = ([0; _], 0);
            for (place, source) in places.iter_mut().zip(&sources[to..to + len]) {
                *place = (source - from) as u8;
                read |= 1 << *place;
            }
            let written = u64::MAX >> (CACHE_LINE - len);
            picks.push(Self {
                to,
                from,
                places,
                read,
                written,
            });
            to += len;
        }
        picks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn picks_touch_only_their_own_bytes() {
        let sources = [7, -3, 7, 124, 125, -2];
        let masks = |pick: &Pick| (pick.to, pick.written, pick.from, pick.read);
        assert_eq!(
            Vec::from_iter(Pick::all(&sources).iter().map(masks)),
            [
                (0, 0b1111, -3, 1 | 1 << 10 | 1 << 127),
                (4, 0b11, -2, 1 | 1 << 127)
            ]
        );
    }
}
