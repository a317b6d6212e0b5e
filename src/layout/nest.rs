//! The one planner of loop nests: it sorts and merges the axes of any number of operands.

use std::ops::Range;

use smallvec::SmallVec;

/// One number for each *track*: anything that moves by a stride along each axis, such as an
/// operand's offset or an element's index.
pub(crate) trait Tracks: Copy + AsRef<[isize]> + AsMut<[isize]> {
    /// Moves `steps` along an axis. It wraps, since a loop's last step may leave the operand.
    #[inline(always)]
    fn advance(&mut self, strides: &Self, steps: isize) {
        for (offset, stride) in self.as_mut().iter_mut().zip(strides.as_ref()) {
            *offset = offset.wrapping_add(stride.wrapping_mul(steps));
        }
    }

    #[inline]
    fn zeroed(&self) -> Self {
        let mut zeroed = *self;
        zeroed.as_mut().fill(0);
        zeroed
    }
}

impl<S: Copy + AsRef<[isize]> + AsMut<[isize]>> Tracks for S {}

/// One loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axis<S> {
    pub(crate) len: usize,
    pub(crate) strides: S,
}

impl<S: Tracks> Axis<S> {
    #[inline(always)]
    pub(crate) fn stride(&self, track: usize) -> isize {
        self.strides.as_ref()[track]
    }

    /// Ranks a track's stride for ordering loops. A broadcast axis goes outermost.
    #[inline]
    pub(crate) fn spacing(&self, track: usize) -> usize {
        self.stride(track).unsigned_abs().wrapping_sub(1)
    }

    /// Whether one step along this axis is a whole pass along `inner`, on every track.
    #[inline]
    pub(crate) fn continues(&self, inner: &Self) -> bool {
        let mut pairs = self.strides.as_ref().iter().zip(inner.strides.as_ref());
        pairs.all(|(&outer, &stride)| stride.checked_mul(inner.len as isize) == Some(outer))
    }

    /// Walks the same positions from the other end, and moves `origin` there.
    #[inline]
    pub(crate) fn reverse(&mut self, origin: &mut S) {
        origin.advance(&self.strides, self.len as isize - 1);
        for stride in self.strides.as_mut() {
            *stride = -*stride;
        }
    }
}

pub(crate) type Axes<S> = SmallVec<[Axis<S>; 3]>;

/// Loops within loops. No axis is empty, and neighbours that every track can walk as one are merged.
#[derive(Clone, Debug)]
pub(crate) struct Nest<S> {
    /// Innermost first.
    pub(crate) axes: Axes<S>,
    /// Where each track is at the first position.
    pub(crate) origin: S,
}

impl<S: Tracks> Nest<S> {
    /// Takes the axes innermost first, and keeps their order.
    #[inline]
    pub(crate) fn new(origin: S, axes: impl IntoIterator<Item = Axis<S>>) -> Self {
        let mut nest = Self {
            axes: SmallVec::new(),
            origin,
        };
        axes.into_iter().for_each(|axis| nest.wrap(axis));
        nest
    }

    /// Adds an axis outside the others, unless its length is 1.
    #[inline]
    pub(crate) fn wrap(&mut self, axis: Axis<S>) {
        match self.axes.last_mut() {
            _ if axis.len == 1 => {}
            Some(inner) if axis.continues(inner) => inner.len *= axis.len,
            _ => self.axes.push(axis),
        }
    }

    /// Reverses the axes along which `leader` runs backwards.
    #[inline]
    pub(crate) fn run_forwards(&mut self, leader: usize) {
        for axis in self.axes.iter_mut().filter(|axis| axis.stride(leader) < 0) {
            axis.reverse(&mut self.origin);
        }
    }

    /// Puts the axes in the memory order of `leader`, and merges those that then join up.
    #[inline]
    pub(crate) fn follow(&mut self, leader: usize) {
        if self.axes.len() > 1 {
            let mut axes = std::mem::take(&mut self.axes);
            axes.sort_by_key(|axis| axis.spacing(leader));
            axes.into_iter().for_each(|axis| self.wrap(axis));
        }
    }

    /// A track whose closest axis is that of the most tracks, so that the fewest are transposed if it
    /// leads. Those that repeat do not count, and the last wins a tie.
    #[inline]
    pub(crate) fn commonest_order(&self) -> usize {
        const REPEATS: isize = -1;
        let mut closest = self.origin;
        for (track, closest) in closest.as_mut().iter_mut().enumerate() {
            let axis = (0..self.axes.len())
                .min_by_key(|&axis| self.axes[axis].stride(track).unsigned_abs());
            *closest = axis
                .filter(|&axis| self.axes[axis].stride(track) != 0)
                .map_or(REPEATS, |axis| axis as isize);
        }
        let closest = closest.as_ref();
        let votes = |&track: &usize| {
            closest
                .iter()
                .filter(|&&axis| axis != REPEATS && axis == closest[track])
                .count()
        };
        (0..closest.len()).max_by_key(votes).unwrap_or(0)
    }

    /// The axis along which `track` is packed most closely, if that beats `inner`.
    #[inline]
    pub(crate) fn closer_than(&self, inner: &Axis<S>, track: usize) -> Option<usize> {
        let closest = (0..self.axes.len()).min_by_key(|&index| self.axes[index].spacing(track))?;
        let is_closer = self.axes[closest].spacing(track) < inner.spacing(track);
        (is_closer && inner.stride(track) != 0).then_some(closest)
    }

    /// The longest axis, or 0 if there is none.
    #[inline]
    pub(crate) fn longest(&self) -> usize {
        (0..self.axes.len())
            .rev()
            .max_by_key(|&index| self.axes[index].len)
            .unwrap_or(0)
    }

    /// Removes an axis. If there is no such axis, gives one of length 1.
    #[inline]
    pub(crate) fn take(&mut self, index: usize) -> Axis<S> {
        if index < self.axes.len() {
            return self.axes.remove(index);
        }
        self.unit()
    }

    /// An axis of length 1.
    #[inline]
    pub(crate) fn unit(&self) -> Axis<S> {
        Axis {
            len: 1,
            strides: self.origin.zeroed(),
        }
    }

    /// The number of positions.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.axes.iter().map(|axis| axis.len).product()
    }

    /// The number of positions that do not just repeat another's offset on `track`.
    #[inline]
    pub(crate) fn distinct(&self, track: usize) -> usize {
        let moving = self.axes.iter().filter(|axis| axis.stride(track) != 0);
        moving.map(|axis| axis.len).product()
    }

    /// Where each track is at `position`.
    #[inline]
    pub(crate) fn at(&self, mut position: usize) -> S {
        let mut offsets = self.origin;
        for axis in &self.axes {
            if position < axis.len {
                offsets.advance(&axis.strides, position as isize);
                break;
            }
            offsets.advance(&axis.strides, (position % axis.len) as isize);
            position /= axis.len;
        }
        offsets
    }

    /// Calls `visit` with [`at`](Self::at) of each position.
    #[inline]
    pub(crate) fn for_each(&self, positions: Range<usize>, mut visit: impl FnMut(&S)) {
        let Some(inner) = self.axes.first() else {
            return positions.for_each(|_| visit(&self.origin));
        };
        for (pass, steps) in passes(positions, inner.len) {
            let mut offsets = self.at(pass * inner.len + steps.start);
            for _ in steps {
                visit(&offsets);
                offsets.advance(&inner.strides, 1);
            }
        }
    }
}

/// Cuts `positions` at the multiples of `len`. Gives each pass's number, and its part of `0..len`.
#[inline]
pub(crate) fn passes(
    positions: Range<usize>,
    len: usize,
) -> impl Iterator<Item = (usize, Range<usize>)> {
    let (mut pass, mut start) = match positions.start {
        start if start < len => (0, start),
        start => (start / len, start % len),
    };
    let mut left = positions.len();
    std::iter::from_fn(move || {
        let steps = start..len.min(start + left);
        (pass, start, left) = (pass + 1, 0, left - steps.len());
        (!steps.is_empty()).then_some((pass - 1, steps))
    })
}

/// The two tracks of a copy, in bytes.
pub(crate) type Pair = [isize; 2];
pub(crate) const TARGET: usize = 0;
pub(crate) const SOURCE: usize = 1;

impl Axis<Pair> {
    #[inline(always)]
    pub(crate) fn target(&self) -> isize {
        self.strides[TARGET]
    }

    #[inline(always)]
    pub(crate) fn source(&self) -> isize {
        self.strides[SOURCE]
    }
}

impl Nest<Pair> {
    /// Orders a copy's loops so that the target is written forwards, in its memory's order.
    #[inline]
    pub(crate) fn of_copy(axes: impl IntoIterator<Item = Axis<Pair>>) -> Self {
        let mut nest = Self::new([0; 2], axes);
        nest.run_forwards(TARGET);
        nest.follow(TARGET);
        nest
    }

    /// Makes the innermost axis part of the element, if it has no gaps on either side and the two
    /// are within `limit` bytes. Gives the size of what is then moved at each position.
    #[inline]
    pub(crate) fn fold_into_element(&mut self, size: usize, limit: usize) -> usize {
        match self.axes.first() {
            Some(axis) if axis.strides == [size as isize; 2] && axis.len * size <= limit => {
                self.take(0).len * size
            }
            _ => size,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn axis(len: usize, strides: Pair) -> Axis<Pair> {
        Axis { len, strides }
    }

    #[test]
    fn sorting_and_merging_keep_the_pairs_of_offsets() {
        let axes = [
            axis(3, [-8, -2]),
            axis(1, [99, 7]),
            axis(2, [1, 0]),
            axis(4, [24, 6]),
        ];
        let pairs = |nest: &Nest<Pair>| {
            let mut pairs = Vec::new();
            nest.for_each(0..5, |&pair| pairs.push(pair));
            nest.for_each(5..nest.len(), |&pair| pairs.push(pair));
            pairs
        };
        let (mut expected, planned) = (pairs(&Nest::new([0; 2], axes)), Nest::of_copy(axes));
        expected.sort_unstable();
        assert_eq!(planned.axes[..], [axis(2, [1, 0]), axis(12, [8, 2])]);
        assert_eq!(pairs(&planned), expected);
    }

    #[test]
    fn the_last_track_leads_unless_more_share_another_order() {
        let leader = |inner: [isize; 3], outer: [isize; 3]| {
            let axes = [inner, outer].map(|strides| Axis { len: 9, strides });
            Nest::new([0; 3], axes).commonest_order()
        };
        assert_eq!(leader([9, 1, 1], [1, 9, 9]), 2);
        assert_eq!(leader([9, 0, 1], [1, 1, 9]), 2);
        assert_eq!(leader([9, 20, 1], [1, -2, 9]), 1);
    }

    #[test]
    #[cfg(target_pointer_width = "64")]
    fn positions_past_four_billion_find_their_offsets() {
        let (rows, columns) = (1 << 20, 1 << 21);
        let nest = Nest::new(
            [0; 2],
            [axis(rows, [1, columns]), axis(1 << 21, [1 << 20, 1])],
        );
        let mut sources = Vec::new();
        nest.for_each(5000 * rows - 1..5000 * rows + 1, |pair| {
            sources.push(pair[SOURCE])
        });
        assert_eq!(sources, [(rows as isize - 1) * columns + 4999, 5000]);
    }
}
