//! What can be passed to a caller's kernel.

use smallvec::SmallVec;

use super::device::OpenClDevice;
use super::queue::Queue;
use super::storage::Storage;
use crate::buffer::{
    Buffer, BufferRef, Scalar, ScalarView, ScalarViewMut, SharedBuffer, View, ViewMut,
};
use crate::device::{Access, Layout};
use crate::element::Element;

/// A value that [`Launch::arg`](super::Launch::arg) takes.
///
/// | Rust | parameter |
/// | --- | --- |
/// | `&x`, for a buffer, view or scalar | `global const T *` or `constant T *` |
/// | `&mut x` | `global T *` |
/// | an element, such as `2.0f32` or `[1u32; 4]` | `float`, `uint4` |
/// | [`LocalMemory`] | `local T *` |
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an argument for a kernel on `{D}`",
    note = "pass `&` or `&mut` of a buffer, view or scalar on that device type, or a number of fixed size"
)]
pub trait KernelArg<'a, D>: Bind<'a, D> {}

pub trait Bind<'a, D> {
    fn bind(self) -> Bound<'a>;
}

/// Memory that each work-group gets for itself, as a kernel argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocalMemory {
    bytes: usize,
}

impl LocalMemory {
    /// Room for `len` values of `T`.
    ///
    /// ```no_run
    /// # use devbuf::{opencl::LocalMemory, prelude::*};
    /// # let device = OpenCl::new(0)?;
    /// # let mut x = Buffer::from_slice(&device, &[1, 2])?;
    /// # let source = "kernel void swap(global int *x, local int *s) { int i = get_local_id(0);
    /// #     s[i] = x[i]; barrier(CLK_LOCAL_MEM_FENCE); x[i] = s[1 - i]; }";
    /// # let swap = device.compile(source)?.kernel("swap")?;
    /// // SAFETY: `swap(global int *x, local int *s)` trades `x`'s 1 and 2 through two local ints.
    /// unsafe { swap.launch(2).local(2).arg(&mut x).arg(LocalMemory::of::<i32>(2)).run() }?;
    /// assert_eq!(x.to_vec()?, [2, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub const fn of<T>(len: usize) -> Self {
        Self {
            bytes: len.saturating_mul(size_of::<T>()),
        }
    }
}

/// An argument without its Rust type.
#[derive(Debug)]
pub struct Bound<'a>(pub(super) Form<'a>);

#[derive(Debug)]
pub(super) enum Form<'a> {
    /// A pointer to the first element of the layout.
    Elements(Memory<'a>, &'a Layout),
    /// A pointer to the start of the storage.
    Base(Memory<'a>),
    /// An image.
    Object(Memory<'a>),
    Value(SmallVec<[u8; 16]>),
    Local(usize),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Memory<'a> {
    pub(super) queue: &'a Queue,
    pub(super) storage: &'a Storage,
    pub(super) access: Access,
}

impl<'a> Bound<'a> {
    pub(super) fn value(bytes: &[u8]) -> Self {
        Self(Form::Value(bytes.into()))
    }

    pub(super) fn object(queue: &'a Queue, storage: &'a Storage, access: Access) -> Self {
        Self(Form::Object(Memory {
            queue,
            storage,
            access,
        }))
    }

    fn elements<T: Element, D: OpenClDevice>(buffer: &'a BufferRef<T, D>, access: Access) -> Self {
        let region = buffer.region();
        let memory = Memory {
            queue: region.device().queue(),
            storage: region.storage(),
            access,
        };
        Self(Form::Elements(memory, region.layout()))
    }
}

impl<T: Element, D: OpenClDevice> KernelArg<'_, D> for T {}

impl<'a, T: Element, D: OpenClDevice> Bind<'a, D> for T {
    fn bind(self) -> Bound<'a> {
        Bound::value(bytemuck::bytes_of(&self))
    }
}

impl<D: OpenClDevice> KernelArg<'_, D> for LocalMemory {}

impl<'a, D: OpenClDevice> Bind<'a, D> for LocalMemory {
    fn bind(self) -> Bound<'a> {
        Bound(Form::Local(self.bytes))
    }
}

macro_rules! readable {
    ($($holder:ty),+) => {$(
        impl<'a, T: Element, D: OpenClDevice> KernelArg<'a, D> for &'a $holder {}

        impl<'a, T: Element, D: OpenClDevice> Bind<'a, D> for &'a $holder {
            fn bind(self) -> Bound<'a> {
                Bound::elements::<T, D>(self, Access::Read)
            }
        }
    )+};
}

macro_rules! writable {
    ($($holder:ty),+) => {$(
        readable!($holder);

        impl<'a, T: Element, D: OpenClDevice> KernelArg<'a, D> for &'a mut $holder {}

        impl<'a, T: Element, D: OpenClDevice> Bind<'a, D> for &'a mut $holder {
            fn bind(self) -> Bound<'a> {
                // Through `DerefMut`, which lets a buffer forget its leaked guards.
                let buffer: &'a mut BufferRef<T, D> = self;
                Bound::elements(buffer, Access::Write)
            }
        }
    )+};
}

readable!(SharedBuffer<T, D>, View<'_, T, D>, ScalarView<'_, T, D>);
writable!(BufferRef<T, D>, Buffer<T, D>, ViewMut<'_, T, D>, Scalar<T, D>, ScalarViewMut<'_, T, D>);
