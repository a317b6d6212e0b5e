//! Loop nests: axes put in memory order and merged.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::class::TRACKS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Axis {
    pub(super) len: u64,
    /// In elements, and 0 for an unused track.
    pub(super) strides: [i64; TRACKS],
}

impl Axis {
    /// Whether one step along this axis is a whole pass along `inner`, on every track.
    fn continues(&self, inner: &Self) -> bool {
        let mut pairs = self.strides.iter().zip(&inner.strides);
        pairs.all(|(&outer, &stride)| stride.checked_mul(inner.len as i64) == Some(outer))
    }
}

/// Axes from the outermost to the innermost.
#[derive(Debug, Default)]
pub(super) struct Nest(SmallVec<[Axis; 3]>);

impl Nest {
    /// Adds an axis outside the others, unless its length is 1.
    pub(super) fn wrap(&mut self, axis: Axis) {
        if axis.len == 1 {
            return;
        }
        match self.0.first_mut() {
            Some(inner) if axis.continues(inner) => inner.len *= axis.len,
            _ => self.0.insert(0, axis),
        }
    }

    /// Reverses the axes along which `leader` runs backwards, and moves `origins` to match.
    pub(super) fn run_forwards(&mut self, leader: usize, origins: &mut [i64; TRACKS]) {
        for axis in self.0.iter_mut().filter(|axis| axis.strides[leader] < 0) {
            for (origin, stride) in origins.iter_mut().zip(&mut axis.strides) {
                *origin += *stride * (axis.len as i64 - 1);
                *stride = -*stride;
            }
        }
    }

    /// Puts the axes in the memory order of `leader`, and merges those that then join up.
    pub(super) fn follow(&mut self, leader: usize) {
        if self.0.len() > 1 {
            let mut axes = std::mem::take(&mut self.0);
            axes.sort_by_key(|axis| Reverse(spacing(axis.strides[leader])));
            axes.into_iter().rev().for_each(|axis| self.wrap(axis));
        }
    }

    /// Gives a nest of one element an axis, so that it shares the kernel of longer ones.
    pub(super) fn ensure_axis(&mut self, strides: [i64; TRACKS]) {
        if self.0.is_empty() {
            self.0.push(Axis { len: 1, strides });
        }
    }

    pub(super) fn axes(&self) -> &[Axis] {
        &self.0
    }

    /// The innermost axis. There must be one.
    pub(super) fn inner(&self) -> &Axis {
        &self.0[self.0.len() - 1]
    }

    /// How many passes are made along the innermost axis.
    pub(super) fn rows(&self) -> u64 {
        self.0.iter().rev().skip(1).map(|axis| axis.len).product()
    }
}

/// Ranks a stride for ordering loops. A broadcast axis goes outermost.
pub(super) fn spacing(stride: i64) -> u64 {
    stride.unsigned_abs().wrapping_sub(1)
}
