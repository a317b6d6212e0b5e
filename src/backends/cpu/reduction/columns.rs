//! The loops that go down columns, with an array of partial results for each lane. Only a folder
//! makes them, so the contract of that trait holds.
//!
//! They are plain loops, since an iterator would be several calls for each element in a debug build.

use std::mem::MaybeUninit;

use super::fold::Fold;
use super::lanes::Batch;
use crate::compute::host::{OPERANDS, Register, Room, Row, Source};
use crate::layout::strip::{Strip, Tile};
use crate::simd::{Isa, Simd, Vectorise};

/// The two arrays of some partial results.
#[derive(Clone, Copy)]
pub(in crate::backends::cpu) struct Partials {
    pub(super) values: *mut u8,
    pub(super) tags: *mut u8,
}

/// So many columns fill a group of most types.
pub(super) const COLUMNS: usize = 32;

/// Fewer than this are taken one by one.
pub(super) const FEW_COLUMNS: usize = 8;

/// The rows that they go down before they are stored. The processor follows only so many streams.
pub(super) const PASS: usize = 8;

pub(super) const NO_INPUT: usize = usize::MAX;

/// The bytes of a column in the wider of the two arrays.
pub(super) const fn column_bytes<F: Fold>() -> usize {
    match size_of::<F::Tag>() > size_of::<F::Partial>() {
        true => size_of::<F::Tag>(),
        false => size_of::<F::Partial>(),
    }
}

/// Row `r` of the tile goes to lane `r % lanes`, and the height is a multiple of those. The input that
/// repeats is a constant, so that its elements stay in registers.
pub(super) struct DownColumns<'a, F: Fold, I, const REPEATED: usize> {
    pub(super) source: &'a I,
    pub(super) tile: &'a Tile<OPERANDS>,
    pub(super) batch: &'a Batch,
    pub(super) tags: *mut F::Tag,
}

impl<F: Fold, I: Source<Value = F::Value>, const REPEATED: usize> Vectorise
    for DownColumns<'_, F, I, REPEATED>
{
    type Item = F::Partial;

    #[inline(always)]
    fn run<S: Simd>(self, partials: &mut [MaybeUninit<F::Partial>]) {
        // Copies, which the compiler knows that no store changes.
        let (source, tile, batch) = (&{ *self.source }, &{ *self.tile }, &{ *self.batch });
        let this = DownColumns::<F, I, REPEATED> {
            source,
            tile,
            batch,
            ..self
        };
        let (lanes, joined) = (this.batch.lanes, this.joined_lanes());
        let (len, partials) = (joined * tile.len, partials.as_mut_ptr().cast());
        // The compiler keeps tags in registers only for a shorter pass.
        let most = if size_of::<F::Tag>() == 0 { PASS } else { 4 };
        let (mut top, mut left) = (0, tile.height / lanes);
        while left > 0 {
            let (turns, mut lane) = (left.min(most), 0);
            macro_rules! pass {
                ($half:literal, $unrolls:expr) => {
                    match const { $unrolls && Self::unrolls::<S>($half) } && turns == most {
                        true => this.pass::<S, $half>([top, lane], most, partials, len),
                        false => this.pass::<S, $half>([top, lane], turns, partials, len),
                    }
                };
            }
            while lane < lanes {
                match Self::half(len) {
                    32 if const { Self::WIDEST_HALF == 32 } => pass!(32, true),
                    16 if const { Self::WIDEST_HALF == 16 } => pass!(16, true),
                    // Without a repeat, rows this narrow are seldom left unjoined.
                    8 => pass!(8, REPEATED != NO_INPUT),
                    _ => pass!(1, false),
                }
                lane += joined;
            }
            (top, left) = (top + turns * lanes, left - turns);
        }
    }
}

impl<F: Fold, I: Source<Value = F::Value>, const REPEATED: usize> DownColumns<'_, F, I, REPEATED> {
    const SIZE: usize = column_bytes::<F>();
    const WIDEST_HALF: usize = if Self::SIZE < 4 { 32 } else { 16 };

    /// The columns in each half of a group, for rows of `len`. They are never more than `len`.
    #[inline(always)]
    fn half(len: usize) -> usize {
        match len {
            ..FEW_COLUMNS => 1,
            _ if len <= Self::WIDEST_HALF => FEW_COLUMNS,
            _ => Self::WIDEST_HALF,
        }
    }

    /// Whether a full pass repays a loop of its own. Given a constant count, the compiler would
    /// combine integers across the turns. A turn of many vectors gains nothing.
    const fn unrolls<S: Simd>(half: usize) -> bool {
        F::FINDS_POSITION || F::Value::TYPE.is_float() && half * Self::SIZE <= 2 * S::BYTES
    }

    /// The widest instruction set whose vectors half a group fills.
    pub(super) fn isa(&self, widest: Isa) -> Isa {
        let half = Self::half(self.joined_lanes() * self.tile.len);
        let bytes = half.max(FEW_COLUMNS) * Self::SIZE;
        widest.within(bytes).unwrap_or(widest)
    }

    /// Where rows follow each other, a turn of every lane is one long row.
    #[inline(always)]
    fn joined_lanes(&self) -> usize {
        let follows = |(strip, size): (&Strip, usize)| {
            size == 0
                || strip.pitch
                    == if strip.repeats {
                        0
                    } else {
                        (self.tile.len * size) as isize
                    }
        };
        match self.tile.strips.iter().zip(I::SIZES).all(follows) {
            true => self.batch.lanes,
            false => 1,
        }
    }

    /// Adds some turns of a lane to `len` columns, of which there are at least `H`. A group is two
    /// halves of so many. Where those overlap, both work out the same.
    #[inline(always)]
    fn pass<S: Simd, const H: usize>(
        &self,
        [top, lane]: [usize; 2],
        turns: usize,
        partials: *mut F::Partial,
        len: usize,
    ) {
        let (tile, batch, mut done) = (self.tile, self.batch, 0);
        let values = |column| partials.wrapping_add(lane * tile.len + column).cast();
        let tags = |column| self.tags.wrapping_add(lane * tile.len + column).cast();
        let (value, tag) = F::single(F::neutral(), (batch.position + top) as u32);
        while done < len {
            let end = match len - done > 2 * H {
                true => (done + 2 * H).min(len - H),
                false => len,
            };
            let mut halves = [
                (done, [value; H], [tag; H]),
                (end - H, [value; H], [tag; H]),
            ];
            // SAFETY: each half is within each row, where joined ones count as one, and within both
            // arrays. They are read only where an earlier pass wrote them.
            unsafe {
                for half in halves.iter_mut().filter(|_| !batch.is_first || top > 0) {
                    (half.1, half.2) = (*values(half.0), *tags(half.0));
                }
                let (mut next, mut turn) = (Row::new(tile, top + lane, I::SIZES), 0);
                while turn < turns {
                    let (mut inputs, copies) = (next, Room::new());
                    if REPEATED != NO_INPUT {
                        inputs.spread(REPEATED, H, &copies);
                    }
                    for (column, values, tags) in &mut halves {
                        let room = Room::new();
                        let fetched = I::fetch::<S>(inputs.at(*column), H, &room);
                        F::absorb::<S, H>(
                            values,
                            tags,
                            #[inline(always)]
                            |at| self.source.value::<S>(&fetched, at),
                            (batch.position + top + turn * batch.lanes + lane) as u32,
                        );
                    }
                    next.move_down(tile, batch.lanes);
                    turn += 1;
                }
                for half in halves {
                    (*values(half.0), *tags(half.0)) = (half.1, half.2);
                }
            }
            done = end;
        }
    }
}

/// Combines the lanes of one block, and adds that to the totals, or starts them if it is the first.
pub(super) struct AddBlock<'a, F: Fold> {
    /// The partial results of each lane in turn.
    pub(super) values: &'a mut [F::Partial],
    pub(super) tags: &'a mut [F::Tag],
    pub(super) batch: Batch,
}

impl<F: Fold> Vectorise for AddBlock<'_, F> {
    type Item = F::Total;

    #[inline(always)]
    fn run<S: Simd>(self, totals: &mut [MaybeUninit<F::Total>]) {
        let Self {
            values,
            tags,
            batch,
        } = self;
        let mut half = values.len() / 2;
        while half >= totals.len() {
            let (values, upper_values) = values.split_at_mut(half);
            let (tags, upper_tags) = tags.split_at_mut(half);
            // With a bounds check in the loop, the compiler leaves its last turn scalar.
            let (upper_values, upper_tags) = (&upper_values[..half], &upper_tags[..half]);
            for at in 0..half {
                (values[at], tags[at]) =
                    F::combine((values[at], tags[at]), (upper_values[at], upper_tags[at]));
            }
            half /= 2;
        }
        let (values, tags) = (&values[..totals.len()], &tags[..totals.len()]);
        for at in 0..totals.len() {
            let next = F::widen((values[at], tags[at]), batch.position);
            totals[at] = MaybeUninit::new(match batch.is_first {
                true => next,
                // SAFETY: an earlier block wrote the total.
                false => F::merge(unsafe { totals[at].assume_init() }, next),
            });
        }
    }
}
