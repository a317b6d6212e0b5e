//! Compiles a kernel once and launches it, on any [`Launcher`].

use std::any::Any;
use std::cell::Cell;
use std::fmt;
use std::hash::Hash;
use std::mem::MaybeUninit;
use std::sync::Arc;

use smallvec::SmallVec;

use super::arguments::Arguments;
use super::builder::Builder;
use super::cache::Cache;
#[cfg(feature = "ops")]
use super::gemm::Gemm;
use super::ir::{Kernel, Space};
use super::launcher::{Dispatch, Launcher};
use super::profile::Profile;
use super::trace;
use crate::compute::ir::Type;
use crate::device::{Access, DeviceId};
use crate::error::{Error, Result};

/// A [`Launcher`] whose type is forgotten, apart from its storage's.
#[doc(hidden)]
pub struct Gpu<'a, S>(&'a dyn AnyLauncher<S>);

/// A compiled kernel, and what a launch needs to know of it.
pub(crate) struct Prepared {
    compiled: Box<dyn Any + Send + Sync>,
    group_size: usize,
    buffers: usize,
    arguments: usize,
    has_arguments_in_buffer: bool,
}

impl Prepared {
    pub(crate) fn group_size(&self) -> usize {
        self.group_size
    }
}

impl<'a, S> Gpu<'a, S> {
    pub(crate) fn new(launcher: &'a impl Launcher<Storage = S>) -> Self {
        Self(launcher)
    }

    pub(crate) fn profile(&self) -> Profile {
        self.0.profile()
    }

    /// The kernel that `build` writes, which is compiled only if the context has none for `key`.
    ///
    /// So `key`, with its type, must determine the kernel and `group_size`. Groups are smaller than
    /// that if the device or the compiled code demands it.
    pub(crate) fn kernel<K: Hash + Eq + Clone + Send + 'static>(
        &self,
        key: &K,
        group_size: usize,
        build: impl Fn(&Builder),
    ) -> Result<Arc<Prepared>> {
        let was_compiled = Cell::new(false);
        let kernel = self.untraced_kernel(key, group_size, |builder| {
            was_compiled.set(true);
            build(builder);
        });
        if matches!(kernel, Ok(_) | Err(Error::Compile { .. })) {
            let size = kernel
                .as_ref()
                .map_or(group_size, |kernel| kernel.group_size);
            let source = || self.0.source(&Builder::write(self.profile(), size, &build));
            trace::record(source, was_compiled.get());
        }
        kernel
    }

    /// As [`kernel`](Self::kernel), but `trace` does not list it.
    pub(crate) fn untraced_kernel<K: Hash + Eq + Clone + Send + 'static>(
        &self,
        key: &K,
        group_size: usize,
        build: impl Fn(&Builder),
    ) -> Result<Arc<Prepared>> {
        let prepare = || self.prepare(group_size, &build).map(Arc::new);
        self.0.cache()?.get_or_build(key, "", prepare)
    }

    fn prepare(&self, mut group_size: usize, build: &dyn Fn(&Builder)) -> Result<Prepared> {
        loop {
            let kernel = Builder::write(self.profile(), group_size, build);
            self.check_support(&kernel)?;
            let (compiled, max_group_size) = self.0.compile(&kernel)?;
            group_size = max_group_size.max(1);
            if group_size >= kernel.group_size {
                let spaces = kernel.arrays.iter().map(|array| array.space);
                let buffers = spaces.filter(|space| matches!(space, Space::Device { .. }));
                return Ok(Prepared {
                    compiled,
                    group_size: kernel.group_size,
                    buffers: buffers.count(),
                    arguments: kernel.arguments,
                    has_arguments_in_buffer: kernel.has_arguments_in_buffer,
                });
            }
        }
    }

    fn check_support(&self, kernel: &Kernel) -> Result<()> {
        let (profile, id) = (self.profile(), self.0.id());
        if !profile.has_f64 && kernel.uses(Type::F64) {
            let reason = format!("{id} has no double precision; use f32");
            return Err(Error::unsupported("compute with f64", reason));
        }
        if !profile.has_64_bit_atomics && kernel.has_64_bit_atomics() {
            let reason = format!("{id} has none; use elements of 32 bits");
            return Err(Error::unsupported("use atomics of 64 bits", reason));
        }
        Ok(())
    }

    /// Queues any number of groups of `kernel`, in order with other work on its buffers.
    ///
    /// # Safety
    /// `kernel` is this device's, and the buffers are in its context. With these arguments the kernel
    /// keeps the rules of the IR, and touches only bytes that the caller may.
    pub(crate) unsafe fn launch(
        &self,
        kernel: &Prepared,
        groups: u64,
        arguments: &mut Arguments<'_, S>,
    ) -> Result<()> {
        assert_eq!(
            (arguments.buffers.len(), arguments.words.len()),
            (kernel.buffers, kernel.arguments),
            "the buffers and arguments differ from those that the kernel declares"
        );
        arguments.dispatch(groups, kernel.group_size, &self.profile(), |dispatch| {
            if !kernel.has_arguments_in_buffer {
                // SAFETY: the caller vouches for the kernel and its arguments.
                return unsafe { self.0.dispatch(&*kernel.compiled, dispatch) };
            }
            let uploaded = self.upload(bytemuck::cast_slice(dispatch.arguments))?;
            let mut buffers = SmallVec::<[_; 8]>::from_slice(dispatch.buffers);
            buffers.push((&uploaded, Access::Read));
            let dispatch = Dispatch {
                buffers: &buffers,
                arguments: &[],
                ..*dispatch
            };
            // SAFETY: as above, with the arguments where this kernel looks for them.
            unsafe { self.0.dispatch(&*kernel.compiled, &dispatch) }
        })
    }

    /// # Safety
    /// As for [`Launcher::gemm`].
    #[cfg(feature = "ops")]
    pub(crate) unsafe fn gemm(&self, gemm: &Gemm<'_, S>) -> Result<Option<&'static str>> {
        // SAFETY: the caller keeps that method's contract.
        unsafe { self.0.gemm(gemm) }
    }

    /// Uninitialised memory for kernels to use.
    pub(crate) fn scratch(&self, bytes: usize) -> Result<S> {
        self.0.scratch(bytes)
    }

    /// Scratch memory that holds `bytes`.
    pub(crate) fn upload(&self, bytes: &[u8]) -> Result<S> {
        self.0.upload(bytes)
    }

    /// Fills `bytes` from the start of `scratch`, after the work that is queued on it.
    ///
    /// # Safety
    /// `scratch` is this device's and the caller's alone, and that much of it is initialised.
    pub(crate) unsafe fn download(&self, scratch: &S, bytes: &mut [u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        // SAFETY: `Device::read` stores no uninitialised byte, and the caller keeps its contract.
        unsafe {
            let bytes = &mut *(std::ptr::from_mut(bytes) as *mut [MaybeUninit<u8>]);
            self.0.read(scratch, bytes)
        }
    }
}

impl<S> fmt::Debug for Gpu<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Gpu").field(&self.0.id()).finish()
    }
}

/// [`Launcher`] as an object, so that algorithms are compiled once for a kind of storage.
trait AnyLauncher<S> {
    fn id(&self) -> DeviceId;
    fn profile(&self) -> Profile;
    fn cache(&self) -> Result<&Cache>;
    fn source(&self, kernel: &Kernel) -> String;
    /// Also gives the most threads that a group can have.
    fn compile(&self, kernel: &Kernel) -> Result<(Box<dyn Any + Send + Sync>, usize)>;
    fn scratch(&self, bytes: usize) -> Result<S>;
    fn upload(&self, bytes: &[u8]) -> Result<S>;

    /// # Safety
    /// As for `Device::read`, from byte 0.
    unsafe fn read(&self, storage: &S, bytes: &mut [MaybeUninit<u8>]) -> Result<()>;

    /// # Safety
    /// As for [`Launcher::dispatch`].
    unsafe fn dispatch(&self, kernel: &dyn Any, dispatch: &Dispatch<'_, S>) -> Result<()>;

    /// # Safety
    /// As for [`Launcher::gemm`].
    #[cfg(feature = "ops")]
    unsafe fn gemm(&self, gemm: &Gemm<'_, S>) -> Result<Option<&'static str>>;
}

impl<L: Launcher> AnyLauncher<L::Storage> for L {
    fn id(&self) -> DeviceId {
        crate::device::Device::id(self)
    }

    fn profile(&self) -> Profile {
        Launcher::profile(self)
    }

    fn cache(&self) -> Result<&Cache> {
        Launcher::cache(self)
    }

    fn source(&self, kernel: &Kernel) -> String {
        Launcher::source(self, kernel)
    }

    fn compile(&self, kernel: &Kernel) -> Result<(Box<dyn Any + Send + Sync>, usize)> {
        let compiled = self.compile_kernel(kernel)?;
        let max_group_size = self.max_group_size(&compiled);
        Ok((Box::new(compiled), max_group_size))
    }

    fn scratch(&self, bytes: usize) -> Result<L::Storage> {
        self.allocate_scratch(bytes)
    }

    fn upload(&self, bytes: &[u8]) -> Result<L::Storage> {
        let storage = self.allocate_scratch(bytes.len())?;
        if !bytes.is_empty() {
            // SAFETY: the storage is new, and as long as `bytes`.
            unsafe { self.write(&storage, 0, bytes) }?;
        }
        Ok(storage)
    }

    unsafe fn read(&self, storage: &L::Storage, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
        // SAFETY: the caller keeps that method's contract.
        unsafe { crate::device::Device::read(self, storage, 0, bytes) }
    }

    unsafe fn dispatch(&self, kernel: &dyn Any, dispatch: &Dispatch<'_, L::Storage>) -> Result<()> {
        let kernel = kernel
            .downcast_ref()
            .expect("launchers that share a cache compile to one type");
        // SAFETY: the caller keeps that method's contract.
        unsafe { Launcher::dispatch(self, kernel, dispatch) }
    }

    #[cfg(feature = "ops")]
    unsafe fn gemm(&self, gemm: &Gemm<'_, L::Storage>) -> Result<Option<&'static str>> {
        // SAFETY: the caller keeps that method's contract.
        unsafe { Launcher::gemm(self, gemm) }
    }
}
