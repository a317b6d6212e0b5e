//! The loop that transposes squares in registers.
//!
//! It needs elements of 1, 2, 4 or 8 bytes, dense target rows and dense source columns.

use std::hint::black_box;

use bytemuck::Zeroable;

use super::plane::{Mover, Plane, overlapping_steps};
use crate::simd::{CACHE_LINE, LANE, MAX_LANES, READ_AHEAD, Simd, prefetch, prefetch_all};

/// For a plane that is a vector high if it is `TALL`, a vector wide if it is `WIDE`, and otherwise a
/// lane. `N` elements fill a lane.
pub(super) struct Squares<const N: usize, const TALL: bool, const WIDE: bool>;

impl<const N: usize, const TALL: bool, const WIDE: bool> Mover for Squares<N, TALL, WIDE> {
    #[inline(always)]
    unsafe fn copy<S: Simd>(plane: Plane) {
        let (size, long) = (LANE / N, S::BYTES * N / LANE);
        let (height, width) = (if TALL { long } else { N }, if WIDE { long } else { N });
        let per_line = CACHE_LINE / size / height;
        let (across, down) = (plane.columns.source(), plane.rows.target());
        // There are more source columns than the processor follows, so the block below is asked for,
        // unless they follow each other.
        let (below, mut next) = (plane.rows.len * size, plane.source);
        let is_one_run = across == below as isize && width * below <= READ_AHEAD;
        for column in overlapping_steps(plane.columns.len, width) {
            if plane.prefetches && is_one_run {
                prefetch_all(
                    plane.at(0, column).1.wrapping_add(READ_AHEAD),
                    width * below,
                );
            }
            for (turn, row) in overlapping_steps(plane.rows.len, height).enumerate() {
                let (target, source) = plane.at(row, column);
                // The squares that read the same cache lines share out the prefetches.
                if WIDE && plane.prefetches && !is_one_run {
                    if turn % per_line == 0 {
                        next = source.wrapping_add(below);
                    }
                    for _ in 0..width.div_ceil(per_line) {
                        prefetch(next);
                        next = next.wrapping_offset(across);
                    }
                }
                // SAFETY: the squares are in the plane.
                unsafe {
                    match TALL && WIDE {
                        // The compiler would set up an address for each column, for a loop of one turn.
                        true => vector_square::<S, N>(target, down, black_box(source), across),
                        false => lane_squares::<S, N, TALL>(target, down, source, across),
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

/// Transposes a square in each lane. They are side by side, or with `TALL` one above another.
///
/// # Safety
/// As for [`vector_square`], for all of them.
#[inline(always)]
unsafe fn lane_squares<S: Simd, const N: usize, const TALL: bool>(
    target: *mut u8,
    down: isize,
    source: *const u8,
    across: isize,
) {
    let mut lines = [S::Vector::zeroed(); N];
    // SAFETY: the caller's promise. Each lane is a column of one square, and then a row of it.
    unsafe {
        for (column, line) in (0..).zip(&mut lines) {
            let source = source.offset(column * across);
            *line = match TALL {
                true => source.cast::<S::Vector>().read_unaligned(),
                false => S::load_lanes(source, N as isize * across),
            };
        }
        for (row, line) in (0..).zip(transposed::<S, N>(lines)) {
            let target = target.offset(row * down);
            match TALL {
                true => S::store_lanes(target, N as isize * down, line),
                false => target.cast::<S::Vector>().write_unaligned(line),
            }
        }
    }
}

/// Riffling lines that are ever closer together transposes the square in each lane.
#[inline(always)]
fn transposed<S: Simd, const N: usize>(mut lines: [S::Vector; N]) -> [S::Vector; N] {
    // The rounds are spelt out so that the lines stay in registers.
    macro_rules! riffle {
        ($($apart:literal)*) => {$(
            for pair in 0..if $apart < N { N / 2 } else { 0 } {
                let first = pair + pair / $apart * $apart;
                [lines[first], lines[first + $apart]] = S::riffle(LANE / N, lines[first], lines[first + $apart]);
            }
        )*};
    }
    riffle!(8 4 2 1);
    lines
}
