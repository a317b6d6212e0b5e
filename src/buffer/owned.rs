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
/// ```
/// use devbuf::{ops, prelude::*};
///
/// let device = Cpu::new(); // or Cuda::new(0)?, OpenCl::new(0)?, …
/// let mut x = Buffer::from_slice(&device, &[1.0f32, 2., 3., 4., 5., 6.])?.into_shape(&[2, 3])?;
/// assert_eq!(x.to_string(), "[[1. 2. 3.]\n [4. 5. 6.]]");
///
/// let right = x.slice(1, 1..)?; // x[:, 1:], with no copy
/// assert_eq!(right.map(|x| x * x + 1.0)?.to_vec()?, [5., 10., 26., 37.]);
///
/// x.view_mut().index_axis(0, 0)?.fill(0.0)?; // x[0] = 0
/// assert_eq!((&x * 2.0)?.sum()?, 30.0);
/// assert_eq!(ops::item(&x, &[1, 2])?, 6.0);
/// # Ok::<(), Error>(())
/// ```
///
/// | to | call |
/// | --- | --- |
/// | make one | [`from_slice`](Self::from_slice), [`from_vec`](Self::from_vec), [`zeros`](Self::zeros), [`full`](Self::full), and then [`into_shape`](Self::into_shape) |
/// | slice or transpose it | [`slice`](super::Sliceable::slice), [`index_axis`](super::Sliceable::index_axis), [`transpose`](super::Sliceable::transpose), [`reshape`](super::Sliceable::reshape), …; to write a part, [`view_mut`](BufferRef::view_mut) first |
/// | compute | [`map`](BufferRef::map), [`zip_map`](BufferRef::zip_map), [`sum`](BufferRef::sum), [operators](crate::compute::Operand), [`ops`](crate::ops), [a kernel](crate::kernel) |
/// | read it | `println!("{x}")`, [`to_vec`](BufferRef::to_vec), [`host`](BufferRef::host) |
/// | copy or move it | [`to_contiguous`](BufferRef::to_contiguous), [`to_device`](BufferRef::to_device), [`into_dlpack`](Self::into_dlpack) |
///
/// Most methods come from [`BufferRef`]. A new buffer is row-major; one that was
/// imported or permuted keeps its strides. It holds its device alive, so it can
/// outlive the value that it was made from and move to any thread.
#[doc(alias = "ndarray", alias = "Tensor", alias = "array")]
pub struct Buffer<T, D: Device> {
    raw: RawBuffer<D>,
    element: PhantomData<T>,
}

impl<T: Element, D: Device> Buffer<T, D> {
    /// Allocates elements whose bytes are all zero.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert_eq!(Buffer::<u8, _>::zeros(&Cpu::new(), &[2])?.to_vec()?, [0, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shape is too large, memory runs out or the device fails.
    pub fn zeros(device: &D, shape: &[usize]) -> Result<Self> {
        // SAFETY: the memory is new, and zero bytes are a valid `T`.
        Ok(unsafe { Self::from_raw(RawBuffer::zeros(device, Footprint::of::<T>(), shape)?) })
    }

    /// Allocates elements that all equal `value`.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert_eq!(Buffer::full(&Cpu::new(), &[2], 7)?.to_vec()?, [7, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`zeros`](Self::zeros).
    #[doc(alias = "ones")]
    pub fn full(device: &D, shape: &[usize], value: T) -> Result<Self> {
        // SAFETY: it is filled before it is returned.
        let mut buffer = unsafe { Self::uninit(device, shape) }?;
        buffer.fill(value)?;
        Ok(buffer)
    }

    /// Copies `values` into a buffer of rank 1.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert_eq!(Buffer::from_slice(&Cpu::new(), &[1, 2, 3])?.shape(), [3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If memory runs out or the device fails.
    #[doc(alias = "asarray", alias = "tensor")]
    pub fn from_slice(device: &D, values: &[T]) -> Result<Self> {
        // SAFETY: it is written whole before it is returned.
        let mut buffer = unsafe { Self::uninit(device, &[values.len()]) }?;
        buffer.write_from(values)?;
        Ok(buffer)
    }

    /// Makes a buffer of rank 1. The CPU keeps the vector's own memory, with its
    /// own alignment; other devices copy it.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert_eq!(Buffer::from_vec(&Cpu::new(), vec![1, 2])?.to_vec()?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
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
    /// ```
    /// # use devbuf::prelude::*;
    /// // SAFETY: it is filled before it is read.
    /// let mut x = unsafe { Buffer::uninit(&Cpu::new(), &[2]) }?;
    /// x.fill(1u8)?;
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`zeros`](Self::zeros).
    ///
    /// # Safety
    /// Every element must be written before any is read, exported or borrowed
    /// through a host guard.
    #[inline]
    #[doc(alias = "empty")]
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
    /// ```
    /// # use devbuf::prelude::*;
    /// # let x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4, 5, 6])?.into_shape(&[2, 3])?;
    /// assert_eq!(x.into_shape(&[3, 2])?.shape(), [3, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Hands the buffer back if the counts differ or its strides would need a copy.
    #[doc(alias = "reshape")]
    pub fn into_shape(self, shape: &[usize]) -> Result<Self, Rejected<Self>> {
        let layout = self.raw.layout.reshape(shape);
        self.relabel(layout)
    }

    /// Reorders the axes: axis `i` of the result is axis `axes[i]`. No data moves.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4, 5, 6])?.into_shape(&[2, 3])?;
    /// assert_eq!(x.into_permuted(&[1, 0])?.to_vec()?, [1, 4, 2, 5, 3, 6]);
    /// # Ok::<(), Error>(())
    /// ```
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
    /// ```
    /// # use devbuf::prelude::*;
    /// let one = Buffer::from_slice(&Cpu::new(), &[1.0f32])?;
    /// assert_eq!(one.into_reinterpreted::<u32>()?.to_vec()?, [0x3f80_0000]);
    /// # Ok::<(), Error>(())
    /// ```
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
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4, 5, 6])?.into_shape(&[2, 3])?;
    /// let shared = x.into_shared();
    /// assert_eq!(shared.clone().to_vec()?, shared.to_vec()?);
    /// # Ok::<(), Error>(())
    /// ```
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
