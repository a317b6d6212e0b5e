//! The loops of `across` and `fill`: whole groups, which become vectors, and then any rest singly.

use std::hint::assert_unchecked;

use crate::kernel::support::fold::{FOLD_RUN, Fold, Foldable, LANES, Step};
use crate::kernel::support::target::{Machine, Size};
use crate::kernel::support::value::Value;
use crate::simd::Simd;

const GROUP: u64 = LANES as u64;

/// The indices `0..len`, on the host.
pub(super) struct Lanes<'a, X: Machine, const N: usize> {
    target: &'a X,
    len: u64,
    /// The lengths of the arrays that they are used in.
    likely: [Size<X>; N],
    /// Where groups end: 0, or from a group to the least of those lengths.
    grouped: u64,
    /// Whether to leave the work to the general loop if any of those lengths is too short.
    can_give_up: bool,
}

impl<'a, X: Machine, const N: usize> Lanes<'a, X, N> {
    /// The last group steps back over indices that are done, unless they `have_effects`.
    #[inline(always)]
    pub(super) fn new(
        target: &'a X,
        len: Size<X>,
        likely: [Size<X>; N],
        have_effects: bool,
        can_give_up: bool,
    ) -> Self {
        let len = len.number();
        let sure = likely
            .iter()
            .fold(len, |least, len| Ord::min(least, len.number()));
        let grouped = if have_effects || sure < GROUP {
            sure - sure % GROUP
        } else {
            sure
        };
        Self {
            target,
            len: if can_give_up {
                target.accept((sure, sure == len))
            } else {
                len
            },
            likely,
            grouped,
            can_give_up,
        }
    }

    /// An index that is not in a group.
    #[inline(always)]
    fn single(&self, index: u64) -> Size<X> {
        if self.can_give_up && index < self.len {
            // SAFETY: `len` is then no more than any of the other lengths.
            unsafe { self.assume_fits(index) };
        }
        Value::beside(self.target.node(), index)
    }

    /// Removes the checks of `index`. The compiler would delete a loop that only did so.
    ///
    /// # Safety
    /// It is below `len` and all of `likely`.
    #[inline(always)]
    unsafe fn assume_fits(&self, index: u64) {
        macro_rules! assume_below {
            ($($at:literal)*) => {$(
                if let Some(len) = self.likely.get($at) {
                    assert_unchecked(index < len.number());
                }
            )*};
        }
        // SAFETY: the caller's promise.
        unsafe {
            assert_unchecked(index < self.len);
            assume_below!(0 1 2 3 4 5 6 7);
        }
    }

    /// Visits each lane of the group that has `start`, which is below `grouped`. Gives its first index.
    #[inline(always)]
    fn group(&self, start: u64, mut visit: impl FnMut(usize, Size<X>)) -> u64 {
        let first = Ord::min(start, self.grouped - GROUP);
        for lane in 0..LANES {
            let index = first + lane as u64;
            // SAFETY: it is below `grouped`, which is no more than any of the lengths.
            unsafe { self.assume_fits(index) };
            visit(lane, Value::beside(self.target.node(), index));
        }
        first
    }

    #[inline(always)]
    pub(super) fn fold<I: Simd, F: Fold, V: Foldable<F, X>>(
        &self,
        term: impl Fn(Size<X>) -> V,
    ) -> V {
        let (mut total, mut start, mut terms) = (V::identity(self.target), 0, V::start());
        while start < self.grouped && !self.target.has_failed() {
            let (mut lanes, end) = (
                V::start(),
                Ord::min(self.grouped, start.saturating_add(GROUP * FOLD_RUN)),
            );
            while start < end {
                let first = self.group(
                    start,
                    #[inline(always)]
                    |lane, index| term(index).step::<I>(Step::Put(lane), &mut terms, &lanes),
                );
                total.step::<I>(Step::Merge((start - first) as usize), &mut lanes, &terms);
                start = first + GROUP;
            }
            total.step::<I>(Step::Finish, &mut lanes, &terms);
        }
        while start < self.len && !self.target.has_failed() {
            let (mut single, mut unused) = (V::start(), V::start());
            term(self.single(start)).step::<I>(Step::Put(0), &mut single, &unused);
            total.step::<I>(Step::Add, &mut unused, &single);
            start += 1;
        }
        total
    }

    /// Calls `set` with `new` of each index, but not before the last call of `new` for that index.
    #[inline(always)]
    pub(super) fn fill<V: Copy>(&self, blank: V, new: impl Fn(Size<X>) -> V, set: impl Fn(u64, V)) {
        if self.grouped > 0 {
            let (mut start, mut held, mut held_first) = (0, [blank; LANES], 0);
            while start < self.grouped {
                let mut values = [blank; LANES];
                let first = self.group(
                    start,
                    #[inline(always)]
                    |lane, index| values[lane] = new(index),
                );
                if start > 0 {
                    set_group(held_first, &held, &set);
                }
                (start, held, held_first) = (first + GROUP, values, first);
            }
            set_group(held_first, &held, &set);
        }
        for index in self.grouped..self.len {
            set(index, new(self.single(index)));
        }
    }
}

#[inline(always)]
fn set_group<V: Copy>(first: u64, values: &[V; LANES], set: &impl Fn(u64, V)) {
    for (lane, &value) in values.iter().enumerate() {
        set(first + lane as u64, value);
    }
}
