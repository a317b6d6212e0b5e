//! Shapes, strides and all their checked arithmetic.

pub(crate) mod nest;
pub(crate) mod strip;
pub(crate) mod tiles;
mod transform;
mod walk;

pub(crate) use transform::broadcast_shapes;

use std::ops::Range;

use smallvec::SmallVec;

use crate::element::{Element, Footprint};
use crate::error::{Error, Result};

/// The most axes a buffer or a tensor may have.
pub const MAX_RANK: usize = 64;

pub(crate) const INLINE_RANK: usize = 4;

/// One value for each axis, with no heap allocation at the usual ranks.
pub(crate) type PerAxis<T> = SmallVec<[T; INLINE_RANK]>;

/// Where the elements of a buffer or view lie within its storage.
///
/// Element `[i, j, …]` starts at byte
/// `offset + (i * strides[0] + j * strides[1] + …) * element_size`.
///
/// A layout is checked when it is made: its rank is at most [`MAX_RANK`], and
/// both its total size and every byte offset fit in `0..=isize::MAX`. Strides
/// that carry no meaning are normalised: a contiguous or empty layout has
/// row-major strides, and any other has stride 1 on its axes of length 1.
#[derive(Debug, PartialEq, Eq)]
pub struct Layout {
    shape: PerAxis<usize>,
    strides: PerAxis<isize>,
    offset: usize,
    len: usize,
    element: Footprint,
    contiguous: WideBool,
}

/// A `bool` that fills a word. Views are moved often, and a one-byte field splits each
/// move into odd pieces that the processor cannot forward from store to load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WideBool(usize);

impl WideBool {
    #[inline]
    pub(crate) fn get(self) -> bool {
        self.0 != 0
    }
}

impl From<bool> for WideBool {
    #[inline]
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

/// Why a shape and strides do not make a layout.
#[derive(Clone, Copy)]
pub(crate) enum Flaw {
    Rank,
    Size,
    Span,
}

impl Layout {
    /// A row-major layout of `T` that starts at byte 0.
    ///
    /// # Errors
    /// If the rank or the size is too large.
    #[inline]
    pub fn row_major<T: Element>(shape: &[usize]) -> Result<Self> {
        Self::dense(Footprint::of::<T>(), shape)
    }

    /// A layout of `T` with strides in elements, whose lowest element is at byte 0.
    ///
    /// # Errors
    /// If the slices differ in length, or the rank, size or span is too large.
    pub fn strided<T: Element>(shape: &[usize], strides: &[isize]) -> Result<Self> {
        if shape.len() != strides.len() {
            return Err(Error::invalid(
                "make a layout",
                format_args!("got {} strides", strides.len()),
                format_args!("one for each of {} axes", shape.len()),
            ));
        }
        Self::checked(
            Footprint::of::<T>(),
            per_axis(shape),
            Some(per_axis(strides)),
        )
        .map_err(|flaw| flaw.into_error(shape))
    }

    /// One `T`, at rank 0.
    #[inline(always)]
    pub(crate) fn single<T: Element>() -> Self {
        Self::usual(Footprint::of::<T>(), 0, |_| 1, |_, _| true).expect("an element has a size")
    }

    #[inline]
    pub(crate) fn dense(element: Footprint, shape: &[usize]) -> Result<Self> {
        Self::checked(element, per_axis(shape), None).map_err(|flaw| flaw.into_error(shape))
    }

    /// What [`checked`](Self::checked) gives for the usual layout, which is row-major, not empty and
    /// of inline rank. Every index is a constant, so that the result can stay in registers.
    #[inline(always)]
    pub(crate) fn usual(
        element: Footprint,
        rank: usize,
        len_of: impl Fn(usize) -> usize,
        has_stride: impl Fn(usize, isize) -> bool,
    ) -> Option<Self> {
        if rank > INLINE_RANK {
            return None;
        }
        let (mut shape, mut strides, mut len) = ([0; INLINE_RANK], [0; INLINE_RANK], 1usize);
        for axis in (0..INLINE_RANK).rev() {
            if axis < rank {
                (shape[axis], strides[axis]) = (len_of(axis), len as isize);
                len = len.checked_mul(shape[axis])?;
                if !has_stride(axis, strides[axis]) {
                    return None;
                }
            }
        }
        if len.checked_mul(element.size())? as isize <= 0 {
            return None;
        }
        Some(Self {
            shape: PerAxis::from_buf_and_len(shape, rank),
            strides: PerAxis::from_buf_and_len(strides, rank),
            offset: 0,
            len,
            element,
            contiguous: true.into(),
        })
    }

    /// Whether it holds no heap memory.
    #[inline(always)]
    pub(crate) fn is_inline(&self) -> bool {
        !self.shape.spilled() && !self.strides.spilled()
    }

    /// Establishes the type's invariants. `strides` has one entry for each axis.
    #[inline(always)]
    pub(crate) fn checked(
        element: Footprint,
        shape: PerAxis<usize>,
        strides: Option<PerAxis<isize>>,
    ) -> Result<Self, Flaw> {
        if shape.len() > MAX_RANK {
            return Err(Flaw::Rank);
        }
        let len = checked_len(&shape, element).ok_or(Flaw::Size)?;
        let mut layout = Self {
            contiguous: strides.is_none().into(),
            strides: strides.unwrap_or_else(|| per_axis_from(shape.len(), |_| 0)),
            shape,
            offset: 0,
            len,
            element,
        };
        layout.normalise();
        if !layout.is_contiguous() {
            layout.offset = layout.reach().ok_or(Flaw::Span)?.0;
        }
        Ok(layout)
    }

    /// Detects contiguity, and overwrites the strides that no element depends on.
    #[inline(always)]
    fn normalise(&mut self) {
        if self.len == 0 {
            self.offset = 0;
        }
        self.contiguous =
            (self.is_contiguous() || self.len == 0 || is_row_major(&self.shape, &self.strides))
                .into();
        let (mut dense, contiguous) = (1, self.is_contiguous());
        for (&len, stride) in self.shape.iter().zip(self.strides.iter_mut()).rev() {
            if contiguous {
                *stride = dense;
                dense *= len.max(1) as isize;
            } else if len == 1 {
                *stride = 1;
            }
        }
    }

    /// How many bytes a non-empty layout covers below and from its first element.
    fn reach(&self) -> Option<(usize, usize)> {
        let size = self.element_size();
        let (mut below, mut above) = (0usize, size);
        for (&len, &stride) in self.shape.iter().zip(&self.strides) {
            let bytes = stride
                .unsigned_abs()
                .checked_mul(len - 1)?
                .checked_mul(size)?;
            let side = if stride < 0 { &mut below } else { &mut above };
            *side = side.checked_add(bytes)?;
        }
        isize::try_from(below.checked_add(above)?).ok()?;
        Some((below, above))
    }

    /// The same layout, `bytes` further into its storage.
    ///
    /// # Errors
    /// If it would end past `isize::MAX`.
    pub fn shifted(mut self, bytes: usize) -> Result<Self> {
        if self.is_empty() {
            return Ok(self);
        }
        if bytes > isize::MAX as usize - self.span().end {
            let found = format_args!("the offset is {bytes} bytes");
            return Err(Error::invalid(
                "make a layout",
                found,
                "an end within isize::MAX",
            ));
        }
        self.offset += bytes;
        Ok(self)
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The step along each axis, in elements. It may be negative or zero.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The byte at which element `[0, 0, …]` starts.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements: 1 at rank 0.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether some axis has length 0.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The size of one element in bytes, never 0.
    #[inline]
    pub fn element_size(&self) -> usize {
        self.element.size()
    }

    /// The size of all elements in bytes, gaps not counted.
    #[inline]
    pub fn byte_len(&self) -> usize {
        self.len * self.element_size()
    }

    /// Whether the elements follow each other in row-major order with no gaps.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.contiguous.get()
    }

    /// The bytes from the lowest element to the end of the highest.
    #[inline]
    pub fn span(&self) -> Range<usize> {
        if self.is_contiguous() {
            return self.offset..self.offset + self.byte_len();
        }
        let (below, above) = self.reach().expect("checked when the layout was made");
        self.offset - below..self.offset + above
    }

    /// Whether two indices may name the same element.
    ///
    /// Never false for a layout that overlaps, and never true for one made from
    /// a contiguous layout without broadcasting.
    pub fn may_overlap_itself(&self) -> bool {
        if self.is_contiguous() {
            return false;
        }
        let mut axes: PerAxis<(usize, usize)> = (self.strides.iter().zip(&self.shape))
            .filter(|&(_, &len)| len > 1)
            .map(|(stride, &len)| (stride.unsigned_abs(), len))
            .collect();
        axes.sort_unstable();
        let mut covered = 0;
        axes.iter().any(|&(stride, len)| {
            let overlaps = stride <= covered;
            covered += stride * (len - 1);
            overlaps
        })
    }

    #[inline]
    pub(crate) fn footprint(&self) -> Footprint {
        self.element
    }

    /// The same layout for another element type of the same size.
    #[inline(always)]
    pub(crate) fn with_footprint(mut self, element: Footprint) -> Self {
        assert_eq!(element.size(), self.element.size());
        self.element = element;
        self
    }

    /// The same layout with its first element at `offset`, where the caller has found room for it.
    #[inline(always)]
    pub(crate) fn with_offset(mut self, offset: usize) -> Self {
        self.offset = offset;
        self
    }

    /// The same layout with its lowest element at byte 0.
    #[inline(always)]
    pub fn rebased(&self) -> Self {
        #[cold]
        fn in_general(layout: &Layout) -> (PerAxis<usize>, PerAxis<isize>, usize) {
            let offset = layout.offset - layout.span().start;
            (per_axis(&layout.shape), per_axis(&layout.strides), offset)
        }

        // This arm has no side effects, so it costs nothing if the result is not used.
        if self.is_contiguous() && self.is_inline() {
            let mut copy = self.clone();
            copy.offset = 0;
            return copy;
        }
        let (shape, strides, offset) = in_general(self);
        Self {
            shape,
            strides,
            offset,
            ..*self
        }
    }

    /// A row-major layout of the same shape that starts at byte 0.
    pub(crate) fn packed(&self) -> Self {
        let mut packed = Self {
            offset: 0,
            contiguous: true.into(),
            ..self.clone()
        };
        packed.normalise();
        packed
    }
}

impl Clone for Layout {
    // The derived one goes through `SmallVec`'s iterator, which is most of a view's cost.
    #[inline]
    fn clone(&self) -> Self {
        if self.is_inline() {
            // SAFETY: with both vectors inline, the layout is plain data that owns nothing.
            return unsafe { std::ptr::read(self) };
        }
        self.clone_spilled()
    }
}

impl Layout {
    #[cold]
    fn clone_spilled(&self) -> Self {
        Self {
            shape: per_axis(&self.shape),
            strides: per_axis(&self.strides),
            ..*self
        }
    }
}

impl Flaw {
    #[cold]
    fn into_error(self, shape: &[usize]) -> Error {
        let (found, expected) = match self {
            Self::Rank => (format!("the rank is {}", shape.len()), "at most 64"),
            Self::Size => (
                format!("the shape is {shape:?}"),
                "at most isize::MAX bytes",
            ),
            Self::Span => (
                "the strides overflow".into(),
                "a span within isize::MAX bytes",
            ),
        };
        Error::invalid("make a layout", found, expected)
    }
}

#[inline(always)]
pub(crate) fn per_axis<T: Copy + Default>(values: &[T]) -> PerAxis<T> {
    per_axis_from(values.len(), |axis| values[axis])
}

/// Fills the inline case with straight-line code instead of a `memcpy` call.
#[inline(always)]
pub(crate) fn per_axis_from<T: Default>(rank: usize, value: impl Fn(usize) -> T) -> PerAxis<T> {
    if rank > INLINE_RANK {
        return PerAxis::from_vec((0..rank).map(value).collect());
    }
    let at = |axis| {
        if axis < rank {
            value(axis)
        } else {
            T::default()
        }
    };
    PerAxis::from_buf_and_len([at(0), at(1), at(2), at(3)], rank)
}

/// The element count. Axes of length 0 do not excuse the others from fitting,
/// so that row-major strides always do.
#[inline(always)]
fn checked_len(shape: &[usize], element: Footprint) -> Option<usize> {
    let (mut bytes, mut count) = (element.size(), 1usize);
    for &len in shape {
        bytes = bytes.checked_mul(len.max(1))?;
        count *= len;
    }
    isize::try_from(bytes).is_ok().then_some(count)
}

#[inline(always)]
fn is_row_major(shape: &[usize], strides: &[isize]) -> bool {
    let mut dense = 1;
    shape.iter().zip(strides).rev().all(|(&len, &stride)| {
        let fits = len == 1 || stride == dense;
        dense *= len as isize;
        fits
    })
}
