//! A set of byte ranges that finds an overlap without visiting them all.

use std::collections::BTreeMap;

use super::Extent;

/// Ranges are grouped by the power of two of their length, so that in each group only those that
/// start a known distance before a given range can reach it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    space: usize,
    group: u32,
    start: usize,
    ticket: u64,
}

impl Key {
    fn new(extent: &Extent, ticket: u64) -> Self {
        let group = (extent.end - extent.start).max(1).ilog2();
        Self {
            space: extent.space,
            group,
            start: extent.start,
            ticket,
        }
    }
}

/// Maps each range to its end. Equal ranges are told apart by their tickets, which are above 0.
pub(super) struct Ranges(BTreeMap<Key, usize>);

impl Ranges {
    pub(super) const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub(super) fn insert(&mut self, extent: &Extent, ticket: u64) {
        self.0.insert(Key::new(extent, ticket), extent.end);
    }

    /// Says whether the range was there.
    pub(super) fn remove(&mut self, extent: &Extent, ticket: u64) -> bool {
        self.0.remove(&Key::new(extent, ticket)).is_some()
    }

    /// Some range that shares a byte with `extent`, and its ticket.
    pub(super) fn overlapping(&self, extent: &Extent) -> Option<(Extent, u64)> {
        if self.0.is_empty() {
            return None;
        }
        let space = extent.space;
        let key = |group, start| Key {
            space,
            group,
            start,
            ticket: 0,
        };
        let mut next_group = 0;
        loop {
            let (first, _) = self.0.range(key(next_group, 0)..key(u32::MAX, 0)).next()?;
            let longest = usize::MAX >> (usize::BITS - 1 - first.group);
            let near = key(first.group, extent.start.saturating_sub(longest))
                ..key(first.group, extent.end);
            if let Some((found, &end)) = self.0.range(near).find(|&(_, &end)| end > extent.start) {
                return Some((
                    Extent {
                        space,
                        start: found.start,
                        end,
                    },
                    found.ticket,
                ));
            }
            next_group = first.group + 1;
        }
    }
}
