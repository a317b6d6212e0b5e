//! One kernel launch and its arguments.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;
use std::{fmt, ptr};

use bytemuck::NoUninit;
use smallvec::SmallVec;

use super::context::Context;
use super::device::CudaDevice;
use super::driver;
use super::library::Function;
use super::queue::Queue;
use super::transfer::Place;
use super::usage::{Operand, Usage};
use crate::buffer::{
    Buffer, BufferRef, Scalar, ScalarView, ScalarViewMut, SharedBuffer, View, ViewMut,
};
use crate::device::{Access, Region};
use crate::element::Element;
use crate::error::{Error, Result};

/// The extent of a grid or a block, made from `n`, `[x, y]` or `[x, y, z]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dim3([usize; 3]);

impl From<usize> for Dim3 {
    fn from(x: usize) -> Self {
        Self([x, 1, 1])
    }
}

impl From<[usize; 2]> for Dim3 {
    fn from([x, y]: [usize; 2]) -> Self {
        Self([x, y, 1])
    }
}

impl From<[usize; 3]> for Dim3 {
    fn from(extent: [usize; 3]) -> Self {
        Self(extent)
    }
}

/// A launch that is being put together, from [`Kernel::launch`](super::Kernel::launch).
#[must_use = "nothing is launched until `run`"]
pub struct Launch<'a> {
    queue: &'a Arc<Queue>,
    function: &'a Function,
    grid: Dim3,
    block: Dim3,
    shared_bytes: usize,
    /// The arguments' bytes, each starting on a word.
    words: SmallVec<[u64; 32]>,
    /// The bytes of `words` that each argument takes.
    arguments: SmallVec<[Range<usize>; 12]>,
    operands: SmallVec<[Operand<'a>; 8]>,
    /// The first operand of another context, and its position.
    stranger: Option<(usize, &'a Context)>,
}

impl<'a> Launch<'a> {
    pub(super) fn new(
        queue: &'a Arc<Queue>,
        function: &'a Function,
        grid: impl Into<Dim3>,
        block: impl Into<Dim3>,
    ) -> Self {
        Self {
            queue,
            function,
            grid: grid.into(),
            block: block.into(),
            shared_bytes: 0,
            words: SmallVec::new(),
            arguments: SmallVec::new(),
            operands: SmallVec::new(),
            stranger: None,
        }
    }

    /// Adds the next argument: `&x` for memory that the kernel reads, `&mut y` for
    /// memory that it writes, or a number.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let gpu = Cuda::new(0)?;
    /// # let mut x = Buffer::<i32, _>::zeros(&gpu, &[2])?;
    /// # let source = r#"extern "C" __global__ void set(int *x, int a) { x[threadIdx.x] = a; }"#;
    /// # let set = gpu.compile(source)?.kernel("set")?;
    /// // SAFETY: `set(int *x, int a)` writes one element in each thread.
    /// unsafe { set.launch(1, 2).arg(&mut x).arg(7).run() }?;
    /// assert_eq!(x.to_vec()?, [7, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn arg(mut self, argument: impl KernelArg<'a>) -> Self {
        argument.push(&mut self);
        self
    }

    /// Adds the next argument by value, for types that are not elements: a `usize`, or
    /// a `#[repr(C)]` struct.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let gpu = Cuda::new(0)?;
    /// # let mut x = Buffer::<i32, _>::zeros(&gpu, &[2])?;
    /// # let source = r#"extern "C" __global__ void set(int *x, size_t a) { x[threadIdx.x] = a; }"#;
    /// # let set = gpu.compile(source)?.kernel("set")?;
    /// // SAFETY: `set(int *x, size_t a)` writes one element in each thread.
    /// unsafe { set.launch(1, 2).arg(&mut x).value(7usize).run() }?;
    /// assert_eq!(x.to_vec()?, [7, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn value(mut self, value: impl NoUninit) -> Self {
        self.push_bytes(bytemuck::bytes_of(&value));
        self
    }

    /// Sets the bytes of `extern __shared__` memory that each block gets.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let gpu = Cuda::new(0)?;
    /// # let mut x = Buffer::<i32, _>::zeros(&gpu, &[2])?;
    /// # let source = r#"extern "C" __global__ void swap(int *x) { extern __shared__ int s[];
    /// #     int i = threadIdx.x; s[i] = i; __syncthreads(); x[i] = s[1 - i]; }"#;
    /// # let swap = gpu.compile(source)?.kernel("swap")?;
    /// // SAFETY: the two threads of `swap(int *x)` trade their indices through two shared ints.
    /// unsafe { swap.launch(1, 2).shared_memory(8).arg(&mut x).run() }?;
    /// assert_eq!(x.to_vec()?, [1, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn shared_memory(mut self, bytes: usize) -> Self {
        self.shared_bytes = bytes;
        self
    }

    /// Queues the kernel, behind earlier work on its arguments in any stream. A grid
    /// with no blocks does nothing.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let gpu = Cuda::new(0)?;
    /// # let mut x = Buffer::<i32, _>::zeros(&gpu, &[2])?;
    /// # let source = r#"extern "C" __global__ void ramp(int *x) { x[threadIdx.x] = threadIdx.x; }"#;
    /// # let ramp = gpu.compile(source)?.kernel("ramp")?;
    /// // SAFETY: `ramp(int *x)` writes one element in each thread.
    /// unsafe { ramp.launch(1, 2).arg(&mut x).run() }?;
    /// assert_eq!(x.to_vec()?, [0, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If an argument is of another context, the GPU refuses the grid, block or shared
    /// memory, or the arguments differ from the parameters in number or size. Drivers
    /// before CUDA 12.4 cannot check the last.
    ///
    /// # Safety
    /// The arguments have the types of the kernel's parameters. The kernel touches only
    /// their elements, writes only to those given as `&mut`, and has no data race.
    pub unsafe fn run(mut self) -> Result<()> {
        self.check_arguments()?;
        let ([gx, gy, gz], [bx, by, bz], shared) = self.checked_sizes()?;
        if self.grid.0.contains(&0) {
            return Ok(());
        }
        let bytes = self.words.as_mut_ptr().cast::<c_void>();
        let mut pointers: SmallVec<[_; 12]> = self
            .arguments
            .iter()
            .map(|argument| bytes.wrapping_byte_add(argument.start))
            .collect();
        let (function, parameters, extra) =
            (self.function.raw, pointers.as_mut_ptr(), ptr::null_mut());
        self.queue.submit(&self.operands, |stream| {
            self.function.with_shared_memory(shared, || {
                // SAFETY: the caller vouches for the kernel. The driver copies the arguments
                // now, and the usages keep the memory that they point to alive.
                let status = unsafe {
                    driver::cuLaunchKernel(
                        function,
                        gx,
                        gy,
                        gz,
                        bx,
                        by,
                        bz,
                        shared as u32,
                        stream,
                        parameters,
                        extra,
                    )
                };
                match status.code {
                    driver::Status::SUCCESS => Ok(()),
                    _ => status.check(&format!(
                        "launch {} with {}",
                        self.function.name,
                        self.sizes()
                    )),
                }
            })
        })
    }

    fn sizes(&self) -> String {
        format!(
            "grid {:?}, block {:?} and {} shared bytes",
            self.grid.0, self.block.0, self.shared_bytes
        )
    }

    fn operation(&self) -> String {
        format!("launch {}", self.function.name)
    }

    fn checked_sizes(&self) -> Result<([u32; 3], [u32; 3], i32)> {
        let sizes = self
            .grid
            .0
            .iter()
            .chain(&self.block.0)
            .chain([&self.shared_bytes]);
        if sizes.into_iter().any(|&size| i32::try_from(size).is_err()) {
            return Err(Error::invalid(
                self.operation(),
                format_args!("got {}", self.sizes()),
                "sizes below 2^31",
            ));
        }
        let narrow = |extent: Dim3| extent.0.map(|size| size as u32);
        Ok((
            narrow(self.grid),
            narrow(self.block),
            self.shared_bytes as i32,
        ))
    }

    fn check_arguments(&self) -> Result<()> {
        if let Some((index, context)) = self.stranger {
            self.queue.context.check_same(
                context,
                &format!("pass argument {index} to {}", self.function.name),
            )?;
        }
        let given = || self.arguments.iter().map(Range::len);
        match &self.function.parameters {
            Some(expected) if !given().eq(expected.iter().copied()) => Err(Error::invalid(
                self.operation(),
                format_args!("the arguments have {:?} bytes", given().collect::<Vec<_>>()),
                format_args!("{expected:?}"),
            )),
            _ => Ok(()),
        }
    }

    /// Adds one by-value argument.
    pub(super) fn push_bytes(&mut self, bytes: &[u8]) {
        let start = self.words.len() * 8;
        self.words
            .resize(self.words.len() + bytes.len().div_ceil(8), 0);
        bytemuck::cast_slice_mut(&mut self.words)[start..][..bytes.len()].copy_from_slice(bytes);
        self.arguments.push(start..start + bytes.len());
    }

    /// Orders the launch with other work on some memory of `context`.
    pub(super) fn touch(&mut self, context: &'a Context, usage: &'a Usage, access: Access) {
        if context.handle != self.queue.context.handle {
            self.stranger.get_or_insert((self.arguments.len(), context));
        }
        self.operands.push((usage, access));
    }

    /// Adds a pointer to element `[0, 0, …]`.
    pub(super) fn push_region<D: CudaDevice>(&mut self, region: Region<'a, D>, access: Access) {
        self.push_place(region.into(), access);
    }

    pub(super) fn push_place(&mut self, place: Place<'a>, access: Access) {
        self.touch(&place.queue.context, &place.storage.usage, access);
        self.push_bytes(&place.address().to_ne_bytes());
    }
}

impl fmt::Debug for Launch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch")
            .field("kernel", &self.function.name)
            .field("grid", &self.grid.0)
            .field("block", &self.block.0)
            .finish_non_exhaustive()
    }
}

/// What [`Launch::arg`] takes.
///
/// A borrowed buffer, view or scalar arrives as a pointer to its element `[0, 0, …]`;
/// pass the strides too if it is not contiguous. An [`Element`] arrives by value.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an argument for a CUDA kernel",
    note = "pass CUDA memory as `&x` or `&mut x`; pass a `usize` or a struct with `value`"
)]
pub trait KernelArg<'a>: Argument<'a> {}

#[diagnostic::do_not_recommend]
impl<'a, A: Argument<'a>> KernelArg<'a> for A {}

/// Seals [`KernelArg`].
pub trait Argument<'a> {
    fn push(self, launch: &mut Launch<'a>);
}

impl<'a, T: Element> Argument<'a> for T {
    fn push(self, launch: &mut Launch<'a>) {
        launch.push_bytes(bytemuck::bytes_of(&self));
    }
}

macro_rules! memory_arguments {
    ($access:ident: $($borrow:ty),+) => {$(
        impl<'a, T: Element, D: CudaDevice> Argument<'a> for $borrow {
            fn push(self, launch: &mut Launch<'a>) {
                launch.push_region(BufferRef::region(memory_arguments!($access self)), Access::$access);
            }
        }
    )+};
    (Read $holder:ident) => { $holder };
    // A mutable borrow is what forgets leaked host guards.
    (Write $holder:ident) => {{
        let memory: &mut BufferRef<T, D> = $holder;
        memory
    }};
}

memory_arguments!(Read:
    &'a BufferRef<T, D>, &'a Buffer<T, D>, &'a SharedBuffer<T, D>, &'a View<'_, T, D>, &'a ViewMut<'_, T, D>,
    &'a Scalar<T, D>, &'a ScalarView<'_, T, D>, &'a ScalarViewMut<'_, T, D>
);
memory_arguments!(Write:
    &'a mut BufferRef<T, D>, &'a mut Buffer<T, D>, &'a mut ViewMut<'_, T, D>,
    &'a mut Scalar<T, D>, &'a mut ScalarViewMut<'_, T, D>
);
