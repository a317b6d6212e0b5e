//! The loop that goes down whole columns with their lanes in registers, and gives their outputs. Only a
//! folder makes it, so the contract of that trait holds.
//!
//! Its inner loops are plain, since an iterator would be several calls for each element in a debug build.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::columns::{NO_INPUT, column_bytes};
use super::fold::Fold;
use super::lanes::FEW_LANES;
use crate::compute::host::{OPERANDS, Room, Row, Source};
use crate::layout::nest::Axis;
use crate::layout::strip::Tile;
use crate::simd::{Isa, LANE, READ_AHEAD, Simd, Vectorise};

/// With one lane, this many vectors of columns are worked out together.
const TOGETHER: usize = 4;

/// How far along each row of a far plane is asked for. The processor follows only a few rows.
const AHEAD: isize = 512;

/// A stack of planes, of which the tile is the first. A row's columns take at least [`LANE`] bytes.
pub(super) struct Planes<'a, F, I, const REPEATED: usize> {
    pub(super) source: &'a I,
    pub(super) tile: &'a Tile<OPERANDS>,
    pub(super) layers: &'a Axis<[isize; OPERANDS]>,
    pub(super) lanes: usize,
    pub(super) fold: PhantomData<F>,
}

impl<F: Fold, I: Source<Value = F::Value>, const REPEATED: usize> Vectorise
    for Planes<'_, F, I, REPEATED>
{
    type Item = F::Output;

    #[inline(always)]
    fn run<S: Simd>(self, outputs: &mut [MaybeUninit<F::Output>]) {
        // Copies, which the compiler knows that no store changes.
        let (source, tile, layers) = (&{ *self.source }, &mut { *self.tile }, &{ *self.layers });
        // Only from rows that are close together does looking down lead to a later tile.
        for strip in &mut tile.strips {
            if strip.ahead != 0 && strip.pitch.unsigned_abs() >= READ_AHEAD {
                strip.ahead = AHEAD;
            }
        }
        let this = Planes::<F, I, REPEATED> {
            source,
            tile,
            layers,
            ..self
        };
        macro_rules! widest {
            ($($width:literal)*) => {$(
                if const { Self::is_compiled::<S>($width) } && tile.len >= $width {
                    if const { Self::NEEDS_LANES } && this.lanes > 1 {
                        return this.reduce::<S, $width, FEW_LANES, 1>(outputs);
                    }
                    return this.reduce::<S, $width, 1, TOGETHER>(outputs);
                }
            )*};
        }
        widest!(64 32 16 8 4 2);
        unreachable!("the rows are narrower than a vector");
    }
}

impl<F: Fold, I: Source<Value = F::Value>, const REPEATED: usize> Planes<'_, F, I, REPEATED> {
    const NEEDS_LANES: bool = F::HAS_FEW_LANES && !F::ANY_ORDER && !F::FINDS_POSITION;

    /// The narrowest rows take half a vector of a wider instruction set, for its conversions and FMA.
    const fn is_compiled<S: Simd>(width: usize) -> bool {
        let bytes = width * column_bytes::<F>();
        bytes == S::BYTES || bytes == LANE && S::BYTES == 2 * LANE
    }

    pub(super) fn isa(&self, widest: Isa) -> Isa {
        let bytes = self.tile.len * column_bytes::<F>();
        widest.within(bytes.max(2 * LANE)).unwrap_or(widest)
    }

    /// Takes `N` vectors of `W` columns at a time, each in `L` lanes. They are side by side if they fit,
    /// or else in neighbouring planes, or failing that all the same. The last steps back over the others.
    #[inline(always)]
    fn reduce<S: Simd, const W: usize, const L: usize, const N: usize>(
        &self,
        outputs: &mut [MaybeUninit<F::Output>],
    ) {
        let (tile, layers) = (self.tile, self.layers);
        let (down, across) = match tile.len >= N * W {
            true => (0, W),
            false => (usize::from(layers.len >= N), 0),
        };
        let (depth, width) = (1 + (N - 1) * down, W + (N - 1) * across);
        let (value, tag) = F::single(F::neutral(), 0);
        let prefetches =
            tile.streams && layers.len == 1 && tile.strips.iter().any(|strip| strip.ahead != 0);
        let mut layer = 0;
        while layer < layers.len {
            layer = layer.min(layers.len - depth);
            let mut column = 0;
            while column < tile.len {
                column = column.min(tile.len - width);
                if prefetches {
                    for row in 0..tile.height {
                        Row::new(tile, row, I::SIZES).prefetch(tile, column, width);
                    }
                }
                let mut vectors = [[([value; W], [tag; W]); L]; N];
                let (mut row, mut top) = (Row::new(tile, 0, I::SIZES), 0);
                row.advance(&layers.strides, layer);
                macro_rules! absorb {
                    ($lane:expr) => {{
                        let mut next = row;
                        for (index, lanes) in vectors.iter_mut().enumerate() {
                            let (mut inputs, copies, room) = (next, Room::new(), Room::new());
                            let (values, tags) = &mut lanes[$lane];
                            // SAFETY: these columns are within a row of one of the planes.
                            unsafe {
                                if REPEATED != NO_INPUT {
                                    inputs.spread(REPEATED, W, &copies);
                                }
                                let fetched =
                                    I::fetch::<S>(inputs.at(column + index * across), W, &room);
                                F::absorb::<S, W>(
                                    values,
                                    tags,
                                    #[inline(always)]
                                    |at| self.source.value::<S>(&fetched, at),
                                    top as u32,
                                );
                            }
                            next.advance(&layers.strides, down);
                        }
                        row.move_down(tile, 1);
                        top += 1;
                    }};
                }
                while top < tile.height {
                    let unused = (top + L).saturating_sub(tile.height);
                    for lane in 0..L {
                        if lane >= unused {
                            absorb!(lane);
                        }
                    }
                }
                for (index, lanes) in vectors.iter().enumerate() {
                    let place = (layer + index * down) * tile.len + column + index * across;
                    for (at, output) in outputs[place..][..W].iter_mut().enumerate() {
                        let lane = |lane: usize| (lanes[lane % L].0[at], lanes[lane % L].1[at]);
                        let pair = |first| F::combine(lane(first), lane(first + 4));
                        let four = |first| F::combine(pair(first), pair(first + 2));
                        let partial = if L == 1 {
                            lane(0)
                        } else {
                            F::combine(four(0), four(1))
                        };
                        output.write(F::finish(F::widen(partial, 0)));
                    }
                }
                column += width;
            }
            layer += depth;
        }
    }
}
