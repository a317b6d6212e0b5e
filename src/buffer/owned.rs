//! The buffer that owns its memory.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use super::{Allocation, BufferRef, RawBuffer, SharedBuffer};
use crate::device::Device;
use crate::element::{Element, Footprint};
use crate::error::{Rejected, Result};
use crate::layout::Layout;

/// Elements of type `T` in the memory of a device `D`, with one owner.
///
/// Most methods come from [`BufferRef`]. A new buffer is row-major; one that was
/// imported or permuted keeps its strides. It holds its device alive, so it can
/// outlive the value that it was made from and move to any thread.
///
/// ```
/// use devbuf::prelude::*;
///
/// let cpu = Cpu::new();
/// let x = Buffer::from_slice(&cpu, &[1.0f32, 2., 3., 4., 5., 6.])?.into_shape(&[2, 3])?;
/// let mut y = Buffer::zeros(&cpu, &[3, 2])?;
/// y.copy_from(&x.view().transpose())?;
/// assert_eq!(y.to_vec()?, [1., 4., 2., 5., 3., 6.]);
/// # Ok::<(), Error>(())
/// ```
pub struct Buffer<T, D: Device> {
    raw: RawBuffer<D>,
    element: PhantomData<T>,
}

impl<T: Element, D: Device> Buffer<T, D> {
    /// Allocates elements whose bytes are all zero.
    ///
    /// # Errors
    /// If the shape is too large, memory runs out or the device fails.
    pub fn zeros(device: &D, shape: &[usize]) -> Result<Self> {
        // SAFETY: the memory is new, and zero bytes are a valid `T`.
        Ok(unsafe { Self::from_raw(RawBuffer::zeros(device, Footprint::of::<T>(), shape)?) })
    }

    /// Allocates elements that all equal `value`.
    ///
    /// # Errors
    /// As [`zeros`](Self::zeros).
    pub fn full(device: &D, shape: &[usize], value: T) -> Result<Self> {
        // SAFETY: it is filled before it is returned.
        let mut buffer = unsafe { Self::uninit(device, shape) }?;
        buffer.fill(value)?;
        Ok(buffer)
    }

    /// Copies `values` into a buffer of rank 1.
    ///
    /// # Errors
    /// If memory runs out or the device fails.
    pub fn from_slice(device: &D, values: &[T]) -> Result<Self> {
        // SAFETY: it is written whole before it is returned.
        let mut buffer = unsafe { Self::uninit(device, &[values.len()]) }?;
        buffer.write_from(values)?;
        Ok(buffer)
    }

    /// Makes a buffer of rank 1. The CPU keeps the vector's own memory, with its
    /// own alignment; other devices copy it.
    ///
    /// # Errors
    /// Hands the vector back if memory runs out or the device fails.
    pub fn from_vec(device: &D, mut values: Vec<T>) -> Result<Self, Rejected<Vec<T>>> {
        let layout = Layout::row_major::<T>(&[values.len()]).ok();
        let address = NonNull::new(values.as_mut_ptr().cast());
        let in_place = layout.zip(address).and_then(|(layout, address)| {
            // SAFETY: the allocation holds the vector, untouched, for as long as the storage.
            Some((
                unsafe { device.wrap_host(address, layout.byte_len()) }?,
                layout,
            ))
        });
        let Some((storage, layout)) = in_place else {
            return Self::from_slice(device, &values).map_err(|error| Rejected::new(values, error));
        };
        let allocation = Allocation::new(device, storage).keep_alive(values);
        // SAFETY: the layout is exactly the vector's elements, which are now only ours.
        Ok(unsafe { Self::from_parts(allocation, layout) })
    }

    /// Allocates without initialising, for the output of a kernel.
    ///
    /// # Errors
    /// As [`zeros`](Self::zeros).
    ///
    /// # Safety
    /// Every element must be written before any is read, exported or borrowed
    /// through a host guard.
    #[inline]
    pub unsafe fn uninit(device: &D, shape: &[usize]) -> Result<Self> {
        // SAFETY: the memory is new, and the caller initialises it.
        unsafe {
            Ok(Self::from_raw(RawBuffer::uninit(
                device,
                Layout::row_major::<T>(shape)?,
            )?))
        }
    }

    /// Makes a buffer of memory that a backend obtained by itself.
    ///
    /// # Safety
    /// The storage belongs to the context of the allocation's device. `layout` was
    /// made for `T`, lies within the storage and does not overlap itself. Its
    /// elements are aligned, initialised and writable, and nothing else uses them.
    #[inline]
    pub unsafe fn from_parts(allocation: Allocation<D>, layout: Layout) -> Self {
        // SAFETY: the caller's contract covers both.
        unsafe { Self::from_raw(RawBuffer::new(allocation, layout)) }
    }

    /// False if Python lent the buffer a storage that another holds too. [`into_parts`](Self::into_parts)
    /// then gives a new import of the memory in its place.
    pub fn owns_storage(&self) -> bool {
        !self.raw.handle.is_shared()
    }

    /// Takes the buffer apart, for a backend to reach its storage.
    pub fn into_parts(self) -> (Allocation<D>, Layout) {
        let RawBuffer { handle, mut layout } = self.into_raw();
        let mut allocation = handle.into_inner().expect("a buffer holds the only count");
        allocation.separate(&mut layout);
        (allocation, layout)
    }

    /// # Safety
    /// `raw` holds the only count of a writable allocation, and aligned `T`s that
    /// do not overlap.
    #[inline]
    pub(crate) unsafe fn from_raw(raw: RawBuffer<D>) -> Self {
        Self {
            raw,
            element: PhantomData,
        }
    }

    #[inline]
    pub(crate) fn into_raw(mut self) -> RawBuffer<D> {
        self.reset_mappings();
        self.raw
    }

    #[inline]
    fn reset_mappings(&mut self) {
        // SAFETY: this is the only count, and `&mut self` outlasts every view.
        unsafe { self.raw.handle.get_mut() }.reset_mappings();
    }

    /// Gives the same elements, in row-major order, another shape.
    ///
    /// # Errors
    /// Hands the buffer back if the counts differ or its strides would need a copy.
    pub fn into_shape(self, shape: &[usize]) -> Result<Self, Rejected<Self>> {
        let layout = self.raw.layout.reshape(shape);
        self.relabel(layout)
    }

    /// Reorders the axes: axis `i` of the result is axis `axes[i]`. No data moves.
    ///
    /// # Errors
    /// Hands the buffer back unless `axes` names each axis once.
    pub fn into_permuted(self, axes: &[usize]) -> Result<Self, Rejected<Self>> {
        let layout = self.raw.layout.permute(axes);
        self.relabel(layout)
    }

    /// Treats the same bytes as another element type, as
    /// [`View::reinterpret`](super::View::reinterpret) does.
    ///
    /// # Errors
    /// Hands the buffer back if its layout or alignment does not suit `U`.
    pub fn into_reinterpreted<U: Element>(self) -> Result<Buffer<U, D>, Rejected<Self>> {
        let layout = self.raw.reinterpreted(Footprint::of::<U>());
        self.relabel(layout)
    }

    fn relabel<U: Element>(self, layout: Result<Layout>) -> Result<Buffer<U, D>, Rejected<Self>> {
        match layout {
            // SAFETY: each caller derives a layout of `U`s over the same bytes.
            Ok(layout) => Ok(unsafe { Buffer::from_raw(RawBuffer { layout, ..self.raw }) }),
            Err(error) => Err(Rejected::new(self, error)),
        }
    }

    /// Makes the buffer read-only and cheap to clone. Nothing is copied or allocated.
    #[inline]
    pub fn into_shared(self) -> SharedBuffer<T, D> {
        // SAFETY: the only writer is gone.
        unsafe { SharedBuffer::from_raw(self.into_raw()) }
    }
}

impl<T: Element, D: Device> Deref for Buffer<T, D> {
    type Target = BufferRef<T, D>;

    #[inline]
    fn deref(&self) -> &BufferRef<T, D> {
        // SAFETY: only `&mut self` can write the elements.
        unsafe { BufferRef::from_raw(&self.raw) }
    }
}

impl<T: Element, D: Device> DerefMut for Buffer<T, D> {
    #[inline]
    fn deref_mut(&mut self) -> &mut BufferRef<T, D> {
        self.reset_mappings();
        // SAFETY: the type's invariant, from `from_raw`.
        unsafe { BufferRef::from_raw_mut(&mut self.raw) }
    }
}

impl<T: Element, D: Device> fmt::Debug for Buffer<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe("Buffer", f)
    }
}
