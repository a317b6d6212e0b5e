//! The loops that transpose squares in registers.
//!
//! They need elements of 1, 2, 4 or 8 bytes, and the squares' target rows and source columns to be dense.

use std::hint::black_box;

use bytemuck::Zeroable;

use super::plane::{Mover, Plane, overlapping_steps};
use crate::layout::nest::{SOURCE, TARGET};
use crate::simd::{CACHE_LINE, LANE, MAX_LANES, READ_AHEAD, Simd, prefetch, prefetch_all};

/// How far ahead a far source is asked for, in a plane so wide that its first columns matter little.
const COLUMNS_AHEAD: isize = 32;
const WIDE_PLANE: usize = 384;

/// The same where each pixel's channels are columns of their own.
const PIXELS_AHEAD: isize = 16;

/// For a plane that is a vector high if it is `TALL`, a vector wide if it is `WIDE`, and otherwise a
/// lane. `N` elements fill a lane.
pub(super) struct Squares<const N: usize, const TALL: bool, const WIDE: bool>;

impl<const N: usize, const TALL: bool, const WIDE: bool> Mover for Squares<N, TALL, WIDE> {
    #[inline(always)]
    unsafe fn copy<S: Simd>(plane: Plane) {
        let (size, long) = (LANE / N, S::BYTES * N / LANE);
        let (height, width) = (if TALL { long } else { N }, if WIDE { long } else { N });
        let (across, down) = (plane.columns.source(), plane.rows.target());
        let Prefetches { ahead, runs, bytes } = Prefetches::new(&plane, size, width);
        let share = runs.div_ceil(plane.rows.len.div_ceil(height));
        for column in overlapping_steps(plane.columns.len, width) {
            let (mut next, mut left) = (plane.at(0, column).1.wrapping_offset(ahead), runs);
            for row in overlapping_steps(plane.rows.len, height) {
                for _ in 0..share.min(left) {
                    prefetch_all::<false>(next, bytes);
                    (next, left) = (next.wrapping_offset(across), left - 1);
                }
                let (target, source) = plane.at(row, column);
                // SAFETY: the squares are in the plane.
                unsafe {
                    match TALL && WIDE {
                        // The compiler would set up an address for each column, for a loop of one turn.
                        true => vector_square::<S, N>(target, down, black_box(source), across),
                        false => lane_squares::<S, N, TALL>(
                            |row| target.offset(row as isize * down),
                            |column| source.offset(column as isize * across),
                            N as isize * if TALL { down } else { across },
                        ),
                    }
                }
            }
        }
    }
}

/// What is asked for while squares go down some columns, since there are more of those than the
/// processor follows: `runs` of `bytes`, a column apart, from `ahead` of the first column.
struct Prefetches {
    ahead: isize,
    runs: usize,
    bytes: usize,
}

impl Prefetches {
    #[inline(always)]
    fn new(plane: &Plane, size: usize, width: usize) -> Self {
        let (column, across) = (plane.rows.len * size, plane.columns.source());
        // A column may start anywhere in a cache line.
        let reach = column + CACHE_LINE - 1;
        let (ahead, runs, bytes) = if !plane.prefetches {
            (0, 0, 0)
        } else if across == column as isize && width * column <= READ_AHEAD {
            (READ_AHEAD as isize, 1, width * column)
        } else if column > CACHE_LINE && plane.columns.len >= WIDE_PLANE {
            // Memory gives a few lines of one column faster than one line of a few.
            (across.wrapping_mul(COLUMNS_AHEAD), width, reach)
        } else {
            // The block below comes next.
            (reach as isize, width, column)
        };
        Self { ahead, runs, bytes }
    }
}

/// For a plane whose layers are the channels of pixels, which are dense along the target's rows if it is
/// `TALL`, and otherwise along the source's columns. It has `N` pixels that way, and a vector the other.
pub(super) struct Woven<const N: usize, const TALL: bool>;

impl<const N: usize, const TALL: bool> Mover for Woven<N, TALL> {
    const TAKES_LAYERS: bool = true;

    #[inline(always)]
    unsafe fn copy<S: Simd>(plane: Plane) {
        let (pixels, dense, planar) = match TALL {
            true => (plane.columns, plane.rows, SOURCE),
            false => (plane.rows, plane.columns, TARGET),
        };
        let (channels, apart) = (plane.layers, N as isize * dense.strides[1 - planar]);
        for first in overlapping_steps(pixels.len, N) {
            let (mut pixel, mut channel) = (0, 0);
            for square in 0..channels.len {
                // Where the square's lines are on the side that has no pixels.
                let lines: [isize; N] = std::array::from_fn(|_| {
                    let offset = pixel * pixels.stride(planar) + channel * channels.stride(planar);
                    channel += 1;
                    if channel == channels.len as isize {
                        (pixel, channel) = (pixel + 1, 0);
                    }
                    offset
                });
                for start in overlapping_steps(dense.len, S::BYTES * N / LANE) {
                    let (target, source) = if TALL {
                        plane.at(start, first)
                    } else {
                        plane.at(first, start)
                    };
                    let offset = |at: usize, line: usize| match at == planar {
                        true => lines[line],
                        false => (square * LANE) as isize + line as isize * dense.stride(at),
                    };
                    for line in lines.iter().filter(|_| TALL && plane.prefetches) {
                        prefetch::<false>(
                            source.wrapping_offset(line + PIXELS_AHEAD * pixels.source()),
                        );
                    }
                    // SAFETY: the squares are in the plane.
                    unsafe {
                        lane_squares::<S, N, TALL>(
                            |row| target.offset(offset(TARGET, row)),
                            |column| source.offset(offset(SOURCE, column)),
                            apart,
                        );
                    }
                }
            }
        }
    }
}

/// Transposes a square whose side is a vector. Whole loads leave room for more to wait for memory.
///
/// # Safety
/// Its columns are readable, and `across` bytes apart. Its rows are writable, and `down` apart.
#[inline(always)]
unsafe fn vector_square<S: Simd, const N: usize>(
    target: *mut u8,
    down: isize,
    source: *const u8,
    across: isize,
) {
    let (lanes, mut bands) = (S::BYTES / LANE, [[S::Vector::zeroed(); N]; MAX_LANES]);
    for column in 0..N {
        let mut columns = [S::Vector::zeroed(); MAX_LANES];
        for (lane, vector) in columns[..lanes].iter_mut().enumerate() {
            let offset = (column + lane * N) as isize * across;
            // SAFETY: the caller's promise.
            *vector = unsafe { source.offset(offset).cast::<S::Vector>().read_unaligned() };
        }
        for (band, vector) in bands.iter_mut().zip(S::transpose_lanes(columns)) {
            band[column] = vector;
        }
    }
    for (band, &lines) in bands[..lanes].iter().enumerate() {
        for (row, line) in transposed::<S, N>(lines).into_iter().enumerate() {
            let offset = (band * N + row) as isize * down;
            // SAFETY: the caller's promise.
            unsafe {
                target
                    .offset(offset)
                    .cast::<S::Vector>()
                    .write_unaligned(line)
            };
        }
    }
}

/// Transposes a square in each lane, given the first's rows and columns. The others are `apart` bytes
/// further in the source, or with `TALL` in the target, and follow it on the other side.
///
/// # Safety
/// Every square's columns are readable, and its rows writable.
#[inline(always)]
pub(super) unsafe fn lane_squares<S: Simd, const N: usize, const TALL: bool>(
    row: impl Fn(usize) -> *mut u8,
    column: impl Fn(usize) -> *const u8,
    apart: isize,
) {
    let mut lines = [S::Vector::zeroed(); N];
    // SAFETY: the caller's promise. Each lane is a column of one square, and then a row of it.
    unsafe {
        for (index, line) in lines.iter_mut().enumerate() {
            *line = match TALL {
                true => column(index).cast::<S::Vector>().read_unaligned(),
                false => S::load_lanes(column(index), apart),
            };
        }
        for (index, line) in transposed::<S, N>(lines).into_iter().enumerate() {
            match TALL {
                true => S::store_lanes(row(index), apart, line),
                false => row(index).cast::<S::Vector>().write_unaligned(line),
            }
        }
    }
}

/// Riffling lines that are ever closer together transposes the square in each lane.
#[inline(always)]
fn transposed<S: Simd, const N: usize>(mut lines: [S::Vector; N]) -> [S::Vector; N] {
    // Every pair is spelt out, since the compiler leaves a loop over sixteen lines in memory.
    macro_rules! riffle {
        ($apart:literal: $($first:literal)*) => {$(
            if const { $first + $apart < N } {
                let (a, b) = ($first, $first + $apart);
                [lines[a], lines[b]] = S::riffle(LANE / N, lines[a], lines[b]);
            }
        )*};
    }
    riffle!(8: 0 1 2 3 4 5 6 7);
    riffle!(4: 0 1 2 3 8 9 10 11);
    riffle!(2: 0 1 4 5 8 9 12 13);
    riffle!(1: 0 2 4 6 8 10 12 14);
    lines
}
