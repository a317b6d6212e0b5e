//! Compares every instruction set and kind of store with a plain loop, over random layouts.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::layout::nest::{Axis, Nest};

/// Where the elements of one side lie in a block of bytes.
#[derive(Clone, Debug)]
struct Side {
    first: usize,
    strides: Vec<isize>,
    bytes: usize,
}

#[derive(Clone, Debug)]
struct Case {
    shape: Vec<usize>,
    size: usize,
    dst: Side,
    src: Side,
}

impl Side {
    /// Nests the axes in `order`, innermost first. Each has a step, and padding after it.
    fn new(
        shape: &[usize],
        size: usize,
        order: &[usize],
        spacing: &[(isize, usize)],
        lead: usize,
    ) -> Self {
        let mut strides = vec![0; shape.len()];
        let (mut span, mut first) = (1, 0);
        for (&axis, &(step, padding)) in order.iter().zip(spacing) {
            let last = shape[axis].saturating_sub(1);
            strides[axis] = step * span as isize;
            if step < 0 {
                first += last * strides[axis].unsigned_abs();
            }
            span += last * strides[axis].unsigned_abs() + padding;
        }
        Self {
            first: lead + first * size,
            strides,
            bytes: lead + span * size,
        }
    }

    fn dense(shape: &[usize], size: usize, order: &[usize], lead: usize) -> Self {
        Self::new(shape, size, order, &vec![(1, 0); shape.len()], lead)
    }

    fn offset(&self, shape: &[usize], size: usize, mut index: usize) -> usize {
        let mut elements = 0;
        for (len, stride) in shape.iter().zip(&self.strides) {
            elements += (index % len) as isize * stride;
            index /= len;
        }
        self.first
            .checked_add_signed(elements * size as isize)
            .unwrap()
    }
}

fn side(shape: Vec<usize>, size: usize, steps: &'static [isize]) -> impl Strategy<Value = Side> {
    let step = prop_oneof![4 => Just(1), 1 => prop::sample::select(steps)];
    let padding = prop_oneof![5 => Just(0), 1 => 1..4usize];
    let order = Just(Vec::from_iter(0..shape.len())).prop_shuffle();
    (
        order,
        prop::collection::vec((step, padding), shape.len()),
        0..64usize,
    )
        .prop_map(move |(order, spacing, lead)| Side::new(&shape, size, &order, &spacing, lead))
}

fn case(shape: impl Strategy<Value = Vec<usize>>) -> impl Strategy<Value = Case> {
    let size = prop_oneof![
        3 => prop::sample::select(&[1usize, 2, 4, 8]),
        1 => prop::sample::select(&[3usize, 5, 6, 12, 16, 24, 40, 70, 300]),
    ];
    (shape, size).prop_flat_map(|(shape, size)| {
        let dst = side(shape.clone(), size, &[-2, -1, 2]);
        let src = side(shape.clone(), size, &[-2, -1, 0, 3]);
        (dst, src).prop_map(move |(dst, src)| Case {
            shape: shape.clone(),
            size,
            dst,
            src,
        })
    })
}

/// Bytes with no short period, so that an element in the wrong place shows.
fn noise(len: usize, mut state: u32) -> Vec<u8> {
    let mut next = || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 24) as u8
    };
    (0..len).map(|_| next()).collect()
}

/// Checks the gaps as well as the elements.
fn check(case: &Case, threads: usize) {
    let Case {
        shape,
        size,
        dst,
        src,
    } = case;
    let (source, before) = (noise(src.bytes, 1), noise(dst.bytes, 2));
    let mut expected = before.clone();
    for index in 0..shape.iter().product() {
        let (to, from) = (
            dst.offset(shape, *size, index),
            src.offset(shape, *size, index),
        );
        expected[to..to + size].copy_from_slice(&source[from..from + size]);
    }

    if shape.contains(&0) {
        return;
    }
    let axes = (0..shape.len()).map(|axis| Axis {
        len: shape[axis],
        strides: [dst, src].map(|side| side.strides[axis] * *size as isize),
    });
    let nest = Nest::of_copy(axes);
    for isa in Isa::best().and_narrower() {
        for stores in [Stores::Cached, Stores::Staged, Stores::Streamed] {
            let route =
                Route::new(isa, nest.clone(), *size).with_far_source(stores == Stores::Streamed);
            // The destination starts `lead` bytes into a cache line, wherever it was allocated.
            let mut block = vec![0u8; dst.bytes + simd::CACHE_LINE];
            let start = block.as_ptr().addr().wrapping_neg() % simd::CACHE_LINE;
            let actual = &mut block[start..start + dst.bytes];
            actual.copy_from_slice(&before);
            let (target, source) = (actual.as_mut_ptr().wrapping_add(dst.first), source.as_ptr());
            // SAFETY: each side lies in a block of its own, and no destination step is zero.
            unsafe { share(threads, &route, target, source.add(src.first), stores) };
            assert!(*actual == *expected, "{isa:?}, {stores:?}: {case:?}");

            // Threads may cut the work anywhere.
            actual.copy_from_slice(&before);
            let (target, slices) = (actual.as_mut_ptr().wrapping_add(dst.first), route.slices());
            for part in [0..1, 1..slices.min(3), slices.min(3)..slices] {
                let _streaming = simd::Streaming;
                // SAFETY: as above.
                unsafe { route.copy_slices(target, source.add(src.first), part, stores) };
            }
            assert!(
                *actual == *expected,
                "in parts, {isa:?}, {stores:?}: {case:?}"
            );
        }
    }
}

/// The same, on one thread.
fn check_sides(shape: &[usize], size: usize, dst: Side, src: Side) {
    let case = Case {
        shape: shape.to_vec(),
        size,
        dst,
        src,
    };
    check(&case, 1);
}

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn any_layout_up_to_rank_seven_is_copied(case in case(prop_oneof![
        prop::collection::vec(0..7usize, 0..5),
        prop::collection::vec(1..4usize, 5..8),
    ])) {
        check(&case, 1);
    }

    #[test]
    fn batches_of_planes_are_copied(case in case((1..3usize, 1..80usize, 1..80usize).prop_map(|(a, b, c)| vec![a, b, c]))) {
        check(&case, 1);
    }

    #[test]
    fn many_pixels_of_two_short_axes_are_copied(case in case((1..4usize, 1..700usize, 1..7usize, 1..7usize).prop_map(|(a, b, c, d)| vec![a, b, c, d]))) {
        let dst = Side::dense(&case.shape, case.size, &[3, 2, 1, 0], case.dst.first % 64);
        check(&Case { dst, ..case }, 1);
    }

    #[test]
    fn pixels_of_a_few_channels_are_copied(case in case((1..1200usize, 2..18usize).prop_map(|(a, b)| vec![a, b]))) {
        check(&case, 1);
    }
}

#[test]
fn transposes_are_right_on_both_sides_of_every_block_edge() {
    for size in [1, 2, 4, 8] {
        for row_bytes in [
            256,
            256 + size,
            320,
            320 + size,
            512,
            512 + size,
            576 - size,
        ] {
            for (rows, lead) in [(16, 0), (64, 1), (65, 0), (67, 48)] {
                let shape = vec![rows, row_bytes / size];
                let dst = Side::dense(&shape, size, &[1, 0], lead);
                let src = Side::dense(&shape, size, &[0, 1], 3);
                check_sides(&shape, size, dst, src);
            }
        }
    }
}

#[test]
fn sides_near_a_power_of_two_are_transposed() {
    for (size, long, short) in [(1, 1024, 16), (1, 1025, 67), (2, 1023, 33), (4, 1024, 35)] {
        for order in [[0, 1], [1, 0]] {
            let dst = Side::dense(&[long, short], size, &order, 5);
            let src = Side::dense(&[long, short], size, &[order[1], order[0]], 3);
            check_sides(&[long, short], size, dst, src);
        }
    }
}

#[test]
fn every_number_of_channels_is_packed_and_unpacked() {
    let lengths = [16, 18, 19, 35, 66, 67, 333, 513];
    for (size, len) in [1, 2, 4, 8]
        .into_iter()
        .flat_map(|size| lengths.map(|len| (size, len)))
    {
        for shape in (2..=16).flat_map(|channels| [vec![len, channels], vec![channels, len]]) {
            let dst = Side::dense(&shape, size, &[1, 0], 0);
            let src = Side::dense(&shape, size, &[0, 1], 5);
            check_sides(&shape, size, dst, src);
        }
    }
}

#[test]
fn images_of_few_channels_are_transposed_whole() {
    for size in [1, 2, 4, 8] {
        for (channels, pixels, len) in [
            (2, 16, 16),
            (3, 17, 67),
            (3, 301, 33),
            (7, 35, 290),
            (15, 19, 64),
        ] {
            for shape in [[channels, pixels, len], [len, pixels, channels]] {
                let dst = Side::dense(&shape, size, &[2, 1, 0], 5);
                let src = Side::dense(&shape, size, &[0, 1, 2], 3);
                check_sides(&shape, size, dst, src);
            }
        }
    }
}

#[test]
fn every_small_step_is_gathered_and_every_short_row_repeated_or_reversed() {
    for size in [1, 2, 4, 8] {
        let steps = (-3..=9).map(|step| (vec![2, 203], [(step, 1), (1, 0)]));
        let rows = (2..=17)
            .chain([32, 33, 64, 65, 128, 129, 257])
            .flat_map(|len| {
                let height = if len <= 17 { 203 } else { 2 + 1400 / len };
                [(0, 0), (-1, 0), (-1, 1)].map(|inner| (vec![height, len], [inner, (1, 0)]))
            });
        for (shape, spacing) in steps.chain(rows) {
            let dst = Side::dense(&shape, size, &[1, 0], 0);
            let src = Side::new(&shape, size, &[1, 0], &spacing, 3);
            check_sides(&shape, size, dst, src);
        }
    }
}

#[test]
fn pixels_are_thinned_mirrored_repeated_and_transposed_in_long_and_short_rows() {
    let spacings = [
        ([3, 2, 1, 0], [(1, 0), (1, 1), (1, 0), (1, 5)]),
        ([3, 2, 1, 0], [(2, 0), (-1, 0), (1, 0), (1, 0)]),
        ([3, 2, 1, 0], [(-1, 0), (1, 0), (-1, 0), (1, 1)]),
        ([3, 2, 1, 0], [(1, 0), (1, 0), (0, 0), (1, 0)]),
        ([3, 2, 1, 0], [(0, 0), (1, 0), (1, 0), (-1, 0)]),
        ([2, 3, 1, 0], [(1, 0), (1, 0), (1, 0), (1, 2)]),
    ];
    for size in [1, 2, 3, 4, 8] {
        for shape in [
            [2, 1501, 1, 3],
            [131, 23, 2, 3],
            [3, 70, 5, 5],
            [70, 90, 1, 11],
        ] {
            for (order, spacing) in &spacings {
                let dst = Side::dense(&shape, size, &[3, 2, 1, 0], 7);
                check_sides(
                    &shape,
                    size,
                    dst,
                    Side::new(&shape, size, order, spacing, 3),
                );
            }
        }
    }
}

#[test]
fn three_channels_are_packed_and_unpacked_from_every_alignment() {
    for size in [1, 2, 4, 8] {
        for lead in 0..simd::CACHE_LINE {
            let shape = vec![3, 1 + 4 * lead];
            for (dst_order, src_order) in [([0, 1], [1, 0]), ([1, 0], [0, 1])] {
                let dst = Side::dense(&shape, size, &dst_order, lead);
                let src = Side::dense(&shape, size, &src_order, 1);
                check_sides(&shape, size, dst, src);
            }
        }
    }
}

#[test]
fn an_element_of_any_size_fills_a_long_run() {
    for (size, len) in [(1, 20_001), (3, 5000), (4, 4096), (24, 999), (5000, 3)] {
        let shape = vec![len];
        let dst = Side::dense(&shape, size, &[0], 5);
        let src = Side::new(&shape, size, &[0], &[(0, 0)], 0);
        check_sides(&shape, size, dst, src);
    }
}

#[test]
fn threads_share_rows_columns_and_planes() {
    let permutations: [(&[usize], &[usize]); 4] = [
        (&[210_001], &[0]),
        (&[451, 453], &[0, 1]),
        (&[3, 70_001], &[0, 1]),
        (&[3, 261, 263], &[1, 2, 0]),
    ];
    for (shape, order) in permutations {
        let row_major = Vec::from_iter((0..shape.len()).rev());
        let (dst, src) = (
            Side::dense(shape, 8, &row_major, 8),
            Side::dense(shape, 8, order, 0),
        );
        assert!(threads::worthwhile_now(2 * dst.bytes) >= 2);
        check(
            &Case {
                shape: shape.to_vec(),
                size: 8,
                dst,
                src,
            },
            0,
        );
    }
}
