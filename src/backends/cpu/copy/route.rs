//! A copy as one plane, repeated along some outer axes.

use std::ops::Range;

use super::lines::MAX_ELEMENT;
use super::loops::is_word;
use super::method::{Method, is_woven};
use super::plane::{Plane, Stores};
use super::shuffle::Shuffle;
use crate::layout::nest::{Axis, Nest, Pair, SOURCE, TARGET, passes};
use crate::simd::{self, Isa, LANE};

/// Threads that share out this many rows get nearly equal loads, and whole rows are the better cut.
const ENOUGH_ROWS: usize = 1024;

/// A plane of so few elements costs more to start than to copy, unless vectors transpose it.
const FEW_ELEMENTS: usize = 32;

/// Planes of up to this many bytes are stacked, so that one call does many.
const STACKED_BYTES: usize = 2048;

/// Fewer rows than this hardly overfill their place in the cache.
const CROWD: usize = 32;

/// How to copy between two sets of strides, at any addresses.
#[derive(Debug)]
pub(in crate::backends::cpu) struct Route {
    isa: Isa,
    size: usize,
    columns: Axis<Pair>,
    rows: Axis<Pair>,
    layers: Axis<Pair>,
    /// Whether threads take layers, and not parts of a plane.
    shares_layers: bool,
    outer: Nest<Pair>,
    prefetches: bool,
    /// For planes whose elements are not dense runs of the source.
    shuffle: Option<Box<Shuffle>>,
}

impl Route {
    /// `nest` is from [`Nest::of_copy`], for elements of `size` bytes.
    pub(in crate::backends::cpu) fn new(isa: Isa, mut nest: Nest<Pair>, mut size: usize) -> Self {
        if nest.axes.len() > 1 {
            size = nest.fold_into_element(size, MAX_ELEMENT);
        }
        let shuffle = Shuffle::take(isa, &mut nest, &mut size);
        let columns = nest.take(0);
        let woven = shuffle
            .is_none()
            .then(|| take_woven(&mut nest, size, columns))
            .flatten();
        let [layers, rows, columns] = woven.unwrap_or_else(|| {
            let rows = take_rows(&mut nest, size, columns);
            let is_stacked = shuffle.is_none() && rows.len * columns.len * size <= STACKED_BYTES;
            [
                if is_stacked {
                    nest.take(0)
                } else {
                    nest.unit()
                },
                rows,
                columns,
            ]
        });
        Self {
            isa,
            size,
            columns,
            rows,
            layers,
            shares_layers: layers.len > 1 && woven.is_none(),
            shuffle,
            outer: nest,
            prefetches: simd::reads_need_prefetching(),
        }
    }

    /// Says whether the source is part of more than the caches hold.
    pub(in crate::backends::cpu) fn with_far_source(mut self, is_far: bool) -> Self {
        self.prefetches |= is_far;
        self
    }

    /// How many bytes are written.
    pub(super) fn bytes(&self) -> usize {
        self.outer.len() * self.layers.len * self.rows.len * self.columns.len * self.size
    }

    /// How many equal parts the copy has for threads to share: layers, rows, or else columns.
    pub(super) fn slices(&self) -> usize {
        self.outer.len() * self.slices_per_plane()
    }

    /// Chooses the loop once, for a copy that is made many times.
    #[inline]
    pub(in crate::backends::cpu) fn prepare(self) -> FixedRoute {
        let plane = self.plane(std::ptr::null_mut(), std::ptr::null(), [0; 2]);
        let method = Method::choose(self.isa, &plane, Stores::Cached);
        FixedRoute {
            route: self,
            method,
        }
    }

    /// Does some of the copy.
    ///
    /// # Safety
    /// The pointers address the first elements, of which every [`Plane`] is then valid. The caller
    /// does what `stores` asks.
    pub(super) unsafe fn copy_slices(
        &self,
        target: *mut u8,
        source: *const u8,
        slices: Range<usize>,
        stores: Stores,
    ) {
        let stores = match stores {
            Stores::Cached if self.has_crowded_rows() => Stores::Staged,
            stores => stores,
        };
        for (index, slices) in passes(slices, self.slices_per_plane()) {
            let mut part = self.plane(target, source, self.outer.at(index));
            if self.shares_layers {
                part.skip_layers(slices.start);
                part.layers.len = slices.len();
            } else if self.is_cut_into_rows() {
                part = part.part(slices, 0..self.columns.len);
            } else {
                part = part.part(0..self.rows.len, slices);
            }
            if let Some(shuffle) = &self.shuffle {
                // SAFETY: the caller's promise, and the shuffle was made for this route.
                unsafe { shuffle.copy(&part) };
                continue;
            }
            let method = Method::choose(self.isa, &part, stores);
            // SAFETY: the caller's promise, with the loop that was chosen for this part.
            unsafe {
                match stores != Stores::Cached && part.layers.len == 1 && method.transposes() {
                    true => method.copy_staged(part, stores),
                    false => method.copy(&part),
                }
            }
        }
    }

    #[inline]
    fn plane(&self, target: *mut u8, source: *const u8, [to, from]: Pair) -> Plane {
        Plane {
            target: target.wrapping_offset(to),
            source: source.wrapping_offset(from),
            size: self.size,
            layers: self.layers,
            rows: self.rows,
            columns: self.columns,
            prefetches: self.prefetches,
        }
    }

    /// Whether the rows that a transpose writes together, one for each element of a cache line, would
    /// evict each other. Wider elements have fewer, so their pitch is counted in elements, not bytes.
    fn has_crowded_rows(&self) -> bool {
        self.size < size_of::<u64>()
            && self.rows.len >= CROWD
            && simd::is_aliased(self.rows.target() / self.size as isize)
    }

    fn is_cut_into_rows(&self) -> bool {
        self.rows.len >= self.columns.len.min(ENOUGH_ROWS)
    }

    fn slices_per_plane(&self) -> usize {
        if self.shares_layers {
            self.layers.len
        } else if self.is_cut_into_rows() {
            self.rows.len
        } else {
            self.columns.len
        }
    }
}

/// The axis that makes the best plane with `columns`.
fn take_rows(nest: &mut Nest<Pair>, size: usize, columns: Axis<Pair>) -> Axis<Pair> {
    let closer = nest.closer_than(&columns, SOURCE);
    let mut index = closer.unwrap_or(0);
    let is_tiny = |rows: &Axis<Pair>| {
        let has_square =
            closer.is_some() && is_word(size) && rows.len.min(columns.len) * size >= LANE;
        rows.len * columns.len <= FEW_ELEMENTS && !has_square
    };
    if nest.axes.len() > 1 && is_tiny(&nest.axes[index]) {
        index = nest.longest();
    }
    let mut rows = nest.take(index);
    if closer.is_some() && rows.source() < 0 {
        rows.reverse(&mut nest.origin);
    }
    rows
}

/// The layers, rows and columns of a transpose, if one side has a square only with the pixels that
/// its channels belong to.
fn take_woven(nest: &mut Nest<Pair>, size: usize, columns: Axis<Pair>) -> Option<[Axis<Pair>; 3]> {
    let closer = nest.closer_than(&columns, SOURCE)?;
    let rows = nest.axes[closer];
    let (channels, dense, side) = match rows.len < columns.len {
        true => (rows, columns, SOURCE),
        false => (columns, rows, TARGET),
    };
    let is_pixels = |&axis: &Axis<Pair>| is_woven(size, [channels, axis, dense], side);
    let index =
        (0..nest.axes.len()).find(|&index| index != closer && is_pixels(&nest.axes[index]))?;
    let pixels = nest.take(index);
    nest.take(closer - usize::from(index < closer));
    Some(match side {
        SOURCE => [channels, pixels, dense],
        _ => [channels, dense, pixels],
    })
}

/// A route with its loop, which writes through the cache.
pub(in crate::backends::cpu) struct FixedRoute {
    route: Route,
    method: Method,
}

impl FixedRoute {
    /// Does the whole copy on this thread.
    ///
    /// # Safety
    /// The pointers address the first elements, of which every [`Plane`] is then valid.
    #[inline]
    pub(in crate::backends::cpu) unsafe fn copy(&self, target: *mut u8, source: *const u8) {
        let Self { route, method } = self;
        route.outer.for_each(0..route.outer.len(), |&offsets| {
            let plane = &route.plane(target, source, offsets);
            // SAFETY: the caller's promise, and every plane is like the one that was prepared.
            unsafe {
                match &route.shuffle {
                    Some(shuffle) => shuffle.copy(plane),
                    None => method.copy(plane),
                }
            }
        });
    }
}
