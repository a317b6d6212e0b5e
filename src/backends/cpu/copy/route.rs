//! A copy as one plane, repeated along some outer axes.

use std::ops::Range;

use super::lines::MAX_ELEMENT;
use super::method::Method;
use super::plane::{Plane, Stores};
use crate::layout::nest::{Axis, Nest, Pair, SOURCE, passes};
use crate::simd::{self, Isa};

/// Threads that share out this many rows get nearly equal loads, and whole rows are the better cut.
const ENOUGH_ROWS: usize = 1024;

/// A plane of so few elements costs more to start than to copy.
const FEW_ELEMENTS: usize = 32;

/// How to copy between two sets of strides, at any addresses.
#[derive(Debug)]
pub(in crate::backends::cpu) struct Route {
    size: usize,
    columns: Axis<Pair>,
    rows: Axis<Pair>,
    outer: Nest<Pair>,
    prefetches: bool,
}

impl Route {
    /// `nest` is from [`Nest::of_copy`], for elements of `size` bytes.
    pub(in crate::backends::cpu) fn new(mut nest: Nest<Pair>, mut size: usize) -> Self {
        if nest.axes.len() > 1 {
            size = nest.fold_into_element(size, MAX_ELEMENT);
        }
        let columns = nest.take(0);
        let closer = nest.closer_than(&columns, SOURCE);
        let mut index = closer.unwrap_or(0);
        if nest.axes.len() > 1 && columns.len * nest.axes[index].len <= FEW_ELEMENTS {
            index = nest.longest();
        }
        let mut rows = nest.take(index);
        if closer.is_some() && rows.source() < 0 {
            rows.reverse(&mut nest.origin);
        }
        Self {
            size,
            columns,
            rows,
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
        self.outer.len() * self.rows.len * self.columns.len * self.size
    }

    /// How many equal parts the copy has for threads to share: rows, or else columns.
    pub(super) fn slices(&self) -> usize {
        self.outer.len() * self.slices_per_plane()
    }

    /// Chooses the loop once, for a copy that is made many times.
    #[inline]
    pub(in crate::backends::cpu) fn prepare(self, isa: Isa) -> FixedRoute {
        let plane = self.plane(std::ptr::null_mut(), std::ptr::null(), [0; 2]);
        let method = Method::choose(isa, &plane, Stores::Cached);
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
        isa: Isa,
        target: *mut u8,
        source: *const u8,
        slices: Range<usize>,
        stores: Stores,
    ) {
        for (index, slices) in passes(slices, self.slices_per_plane()) {
            let plane = self.plane(target, source, self.outer.at(index));
            let part = match self.is_cut_into_rows() {
                true => plane.part(slices, 0..self.columns.len),
                false => plane.part(0..self.rows.len, slices),
            };
            let method = Method::choose(isa, &part, stores);
            // SAFETY: the caller's promise, with the method that was chosen for this part.
            unsafe {
                match stores {
                    Stores::Streamed if method.transposes() => method.copy_streamed(part),
                    _ => method.copy(part),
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
            rows: self.rows,
            columns: self.columns,
            prefetches: self.prefetches,
        }
    }

    fn is_cut_into_rows(&self) -> bool {
        self.rows.len >= self.columns.len.min(ENOUGH_ROWS)
    }

    fn slices_per_plane(&self) -> usize {
        if self.is_cut_into_rows() {
            self.rows.len
        } else {
            self.columns.len
        }
    }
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
            // SAFETY: the caller's promise, and every plane is like the one that was prepared.
            unsafe { method.copy(route.plane(target, source, offsets)) };
        });
    }
}
