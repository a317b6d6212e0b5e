//! The loops that go down columns, with an array of partial results for each lane. Only a folder
//! makes them, so the contract of that trait holds.
//!
//! They are plain loops, since an iterator would be several calls for each element in a debug build.

use std::mem::MaybeUninit;

use super::fold::Fold;
use super::lanes::{Batch, FEW_LANES};
use crate::compute::host::{OPERANDS, Register, Room, Row, Source};
use crate::layout::strip::{Strip, Tile};
use crate::simd::{Isa, Simd, Vectorise};

/// The two arrays of some partial results.
#[derive(Clone, Copy)]
pub(in crate::backends::cpu) struct Partials {
    pub(super) values: *mut u8,
    pub(super) tags: *mut u8,
}

/// The columns that are kept in registers.
pub(super) const COLUMNS: usize = 32;

/// The fewest that are, beside an input that repeats.
pub(super) const REPEATED_COLUMNS: usize = 16;

/// The rows that they go down before they are stored. The processor follows only so many streams.
pub(super) const PASS: usize = 8;

pub(super) const NO_INPUT: usize = usize::MAX;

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
            while lane < lanes {
                let first = [top, lane];
                // Given a constant count, the compiler would combine integers across the turns.
                // A turn of many vectors gains nothing.
                let unrolls = const {
                    F::FINDS_POSITION
                        || F::Value::TYPE.is_float()
                            && size_of::<[F::Partial; COLUMNS]>() <= 4 * S::BYTES
                };
                match len {
                    REPEATED_COLUMNS..COLUMNS if const { REPEATED != NO_INPUT } => {
                        this.pass::<S, REPEATED_COLUMNS>(first, turns, partials, len)
                    }
                    FEW_LANES..COLUMNS if const { REPEATED == NO_INPUT } => {
                        this.pass::<S, FEW_LANES>(first, turns, partials, len)
                    }
                    ..COLUMNS => this.pass::<S, 1>(first, turns, partials, len),
                    _ if unrolls && turns == most => {
                        this.pass::<S, COLUMNS>(first, most, partials, len)
                    }
                    _ => this.pass::<S, COLUMNS>(first, turns, partials, len),
                }
                lane += joined;
            }
            (top, left) = (top + turns * lanes, left - turns);
        }
    }
}

impl<F: Fold, I: Source<Value = F::Value>, const REPEATED: usize> DownColumns<'_, F, I, REPEATED> {
    /// The widest instruction set whose vectors a group fills.
    pub(super) fn isa(&self, widest: Isa) -> Isa {
        let group = match self.joined_lanes() * self.tile.len {
            ..COLUMNS if REPEATED == NO_INPUT => FEW_LANES,
            ..COLUMNS => REPEATED_COLUMNS,
            _ => COLUMNS,
        };
        let bytes = group * size_of::<F::Partial>().max(size_of::<F::Tag>());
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

    /// Adds some turns of a lane to `len` columns, `G` columns at a time. There are at least so many.
    #[inline(always)]
    fn pass<S: Simd, const G: usize>(
        &self,
        [top, lane]: [usize; 2],
        turns: usize,
        partials: *mut F::Partial,
        len: usize,
    ) {
        let (tile, batch) = (self.tile, self.batch);
        let place = |column: usize| {
            let at = lane * tile.len + column;
            let values = partials.wrapping_add(at).cast::<MaybeUninit<[_; G]>>();
            let tags = self.tags.wrapping_add(at).cast::<MaybeUninit<[_; G]>>();
            (values, tags)
        };
        let (value, tag) = F::single(F::neutral(), (batch.position + top) as u32);
        // SAFETY: each group is within each row, where joined ones count as one, and within both
        // arrays. They are taken to be initialised only where an earlier pass wrote them.
        unsafe {
            // The last group steps back over its neighbour, so it first undoes that one's work.
            let (last, mut done) = (place(len - G), 0);
            let before = (*last.0, *last.1);
            while done < len {
                let column = done.min(len - G);
                if column < done {
                    (*last.0, *last.1) = before;
                }
                let (stored, mut turn) = (place(column), 0);
                let (mut values, mut tags) = match batch.is_first && top == 0 {
                    true => ([value; G], [tag; G]),
                    false => ((*stored.0).assume_init(), (*stored.1).assume_init()),
                };
                while turn < turns {
                    let row = top + turn * batch.lanes + lane;
                    let mut inputs = Row::new(tile, row, I::SIZES);
                    let (copies, room) = (Room::new(), Room::new());
                    if REPEATED != NO_INPUT {
                        inputs.spread(REPEATED, G, &copies);
                    }
                    let group = I::fetch::<S>(inputs.at(column), G, &room);
                    F::absorb::<S, G>(
                        &mut values,
                        &mut tags,
                        #[inline(always)]
                        |at| self.source.value::<S>(&group, at),
                        (batch.position + row) as u32,
                    );
                    turn += 1;
                }
                (*stored.0).write(values);
                (*stored.1).write(tags);
                done += G;
            }
        }
    }
}

/// The partial results of one block, for each lane in turn.
pub(super) struct Lanes<'a, F: Fold> {
    pub(super) values: &'a mut [F::Partial],
    pub(super) tags: &'a mut [F::Tag],
    pub(super) position: usize,
}

impl<F: Fold> Lanes<'_, F> {
    /// Combines the lanes, and calls `take` with each place in `out` and the total for it.
    #[inline(always)]
    fn join<T>(self, out: &mut [T], take: impl Fn(&mut T, F::Total)) {
        let Self {
            values,
            tags,
            position,
        } = self;
        let mut half = values.len() / 2;
        while half >= out.len() {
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
        let (values, tags) = (&values[..out.len()], &tags[..out.len()]);
        for at in 0..out.len() {
            take(&mut out[at], F::widen((values[at], tags[at]), position));
        }
    }
}

/// Adds a block to the totals, or starts them if it is the first.
pub(super) struct AddBlock<'a, F: Fold>(pub(super) Lanes<'a, F>, pub(super) bool);

impl<F: Fold> Vectorise for AddBlock<'_, F> {
    type Item = F::Total;

    #[inline(always)]
    fn run<S: Simd>(self, totals: &mut [MaybeUninit<F::Total>]) {
        let Self(lanes, is_first) = self;
        lanes.join(
            totals,
            #[inline(always)]
            |total, next| {
                total.write(if is_first {
                    next
                } else {
                    // SAFETY: an earlier block wrote the total.
                    F::merge(unsafe { total.assume_init() }, next)
                });
            },
        );
    }
}

/// Gives the outputs of a reduction that is one block.
pub(super) struct FinishBlock<'a, F: Fold>(pub(super) Lanes<'a, F>);

impl<F: Fold> Vectorise for FinishBlock<'_, F> {
    type Item = F::Output;

    #[inline(always)]
    fn run<S: Simd>(self, outputs: &mut [MaybeUninit<F::Output>]) {
        self.0.join(
            outputs,
            #[inline(always)]
            |output, total| _ = output.write(F::finish(total)),
        );
    }
}
