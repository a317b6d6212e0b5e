//! A set of byte ranges that finds an overlap without visiting them all.

use std::collections::BTreeMap;

use super::extent::Extent;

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

/// How many ranges are kept in a list. Most borrows last one call, and never reach the tree.
const LISTED: usize = 8;

/// Equal ranges are told apart by their tickets, which are above 0.
pub(super) struct Ranges {
    listed: Vec<(Extent, u64)>,
    /// Maps each of the other ranges to its end.
    tree: BTreeMap<Key, usize>,
}

impl Ranges {
    pub(super) const fn new() -> Self {
        Self {
            listed: Vec::new(),
            tree: BTreeMap::new(),
        }
    }

    #[inline]
    pub(super) fn insert(&mut self, extent: &Extent, ticket: u64) {
        if self.listed.len() == LISTED {
            let keyed = |(extent, ticket)| (Key::new(&extent, ticket), extent.end);
            self.tree.extend(self.listed.drain(..).map(keyed));
        }
        self.listed.push((*extent, ticket));
    }

    /// Says whether the range was there.
    #[inline]
    pub(super) fn remove(&mut self, extent: &Extent, ticket: u64) -> bool {
        match self
            .listed
            .iter()
            .rposition(|&(_, listed)| listed == ticket)
        {
            Some(index) => {
                self.listed.swap_remove(index);
                true
            }
            None => self.tree.remove(&Key::new(extent, ticket)).is_some(),
        }
    }

    /// Some range that shares a byte with `extent`, and its ticket.
    #[inline]
    pub(super) fn overlapping(&self, extent: &Extent) -> Option<(Extent, u64)> {
        let overlaps = |other: &Extent| {
            other.space == extent.space && other.start < extent.end && extent.start < other.end
        };
        match self.listed.iter().find(|(other, _)| overlaps(other)) {
            None if !self.tree.is_empty() => self.overlapping_in_tree(extent),
            found => found.copied(),
        }
    }

    fn overlapping_in_tree(&self, extent: &Extent) -> Option<(Extent, u64)> {
        let space = extent.space;
        let key = |group, start| Key {
            space,
            group,
            start,
            ticket: 0,
        };
        let mut next_group = 0;
        loop {
            let (first, _) = self
                .tree
                .range(key(next_group, 0)..key(u32::MAX, 0))
                .next()?;
            let longest = usize::MAX >> (usize::BITS - 1 - first.group);
            let near = key(first.group, extent.start.saturating_sub(longest))
                ..key(first.group, extent.end);
            if let Some((found, &end)) = self.tree.range(near).find(|&(_, &end)| end > extent.start)
            {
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
