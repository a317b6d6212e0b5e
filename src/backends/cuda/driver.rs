//! The driver's entry points, found at run time.
//!
//! The types are cudarc's, but its functions are not used: they panic when the
//! library or a symbol is missing, some change signature with a Cargo feature, and
//! they return an enum that a newer driver's status may not fit.

use std::ffi::{CStr, c_char, c_void};
use std::fmt::Display;
use std::ptr;
use std::sync::LazyLock;

use cudarc::driver::sys::{
    CUDA_ARRAY3D_DESCRIPTOR, CUDA_MEMCPY3D, CUDA_RESOURCE_DESC, CUDA_TEXTURE_DESC, CUarray,
    CUcontext, CUdevice_attribute, CUevent, CUfunction, CUfunction_attribute, CUjit_option,
    CUmem_advise, CUmemPool_attribute, CUmemoryPool, CUmodule, CUpointer_attribute, CUstream,
    CUstreamCaptureMode,
};
use libloading::Library;

use crate::device::ForkGuard;
use crate::error::{Error, Result};

const LIBRARY: &str = if cfg!(windows) {
    "nvcuda.dll"
} else {
    "libcuda.so.1"
};

/// Stands before every call into the driver or NVRTC, and before every lock of this backend.
pub(super) static PROCESS: ForkGuard = ForkGuard::new("CUDA");

/// What a driver function returned.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub(super) struct Status {
    pub(super) code: i32,
    function: &'static str,
}

impl Status {
    /// Not one of the driver's codes: it does not have the function.
    pub(super) const MISSING: i32 = -1;
    /// Nor is this: the process is a forked child, so the driver was not called.
    const FORKED: i32 = -2;
    pub(super) const SUCCESS: i32 = 0;
    pub(super) const INVALID_VALUE: i32 = 1;
    pub(super) const OUT_OF_MEMORY: i32 = 2;
    pub(super) const CALL_REQUIRES_NEWER_DRIVER: i32 = 36;
    pub(super) const INVALID_IMAGE: i32 = 200;
    pub(super) const NO_BINARY_FOR_GPU: i32 = 209;
    pub(super) const INVALID_PTX: i32 = 218;
    pub(super) const UNSUPPORTED_PTX_VERSION: i32 = 222;
    pub(super) const NOT_FOUND: i32 = 500;
    pub(super) const NOT_READY: i32 = 600;
    pub(super) const PEER_ACCESS_ALREADY_ENABLED: i32 = 704;
    pub(super) const NOT_SUPPORTED: i32 = 801;

    /// `operation` completes "cannot …".
    #[inline]
    pub(super) fn check(self, operation: &str) -> Result<()> {
        match self.code {
            Self::SUCCESS => Ok(()),
            _ => Err(self.into_error(operation)),
        }
    }

    #[inline]
    pub(super) fn check_allocation(self, device: impl Display, bytes: usize) -> Result<()> {
        match self.code {
            Self::OUT_OF_MEMORY => Err(Error::out_of_memory(device, bytes)),
            _ => self.check("allocate CUDA memory"),
        }
    }

    /// The answer of a query.
    #[inline]
    pub(super) fn check_ready(self, operation: &str) -> Result<bool> {
        match self.code {
            Self::NOT_READY => Ok(false),
            _ => self.check(operation).map(|()| true),
        }
    }

    #[cold]
    fn into_error(self, operation: &str) -> Error {
        if let Err(forked) = PROCESS.check() {
            return forked;
        }
        match self.code {
            Self::MISSING => Error::unavailable("a recent CUDA driver", self.describe()),
            code => Error::driver(operation, code, self.describe()),
        }
    }

    pub(super) fn describe(self) -> String {
        if self.code == Self::MISSING {
            return format!(
                "{LIBRARY} has no {}; update the NVIDIA driver",
                self.function
            );
        }
        let mut text = ptr::null();
        // SAFETY: `text` is writable. The driver leaves it null for a code that it does not know.
        let _ = unsafe { cuGetErrorString(self.code, &mut text) };
        let text = match text.is_null() {
            true => c"unknown error",
            // SAFETY: the driver's messages are static C strings.
            false => unsafe { CStr::from_ptr(text) },
        };
        format!("{} failed: {}", self.function, text.to_string_lossy())
    }
}

static DRIVER: LazyLock<Result<Functions>> = LazyLock::new(|| {
    // SAFETY: the library of this name is NVIDIA's, which any thread may load.
    match unsafe { Library::new(LIBRARY) } {
        Ok(library) => Ok(Functions::find(library)),
        Err(error) => {
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            let reason = format_args!("{LIBRARY} is missing ({cause}); install the NVIDIA driver");
            Err(Error::unavailable("the CUDA driver", reason))
        }
    }
});

/// Loads and starts the driver.
pub(super) fn initialise() -> Result<()> {
    PROCESS.check()?;
    DRIVER.as_ref().map_err(Error::clone)?;
    // SAFETY: it takes no pointer.
    let status = unsafe { cuInit(0) };
    match status.code {
        Status::SUCCESS => Ok(()),
        _ => Err(Error::unavailable("the CUDA driver", status.describe())),
    }
}

/// The newest CUDA that the driver supports, as 12040 for 12.4, if there is a driver.
pub(super) fn version() -> Option<i32> {
    let mut version = 0;
    // SAFETY: `version` is writable.
    let status = unsafe { cuDriverGetVersion(&mut version) };
    (status.code == Status::SUCCESS).then_some(version)
}

/// A `CUmemLocation`. cudarc's field names for this and the next two vary with its features.
#[repr(C)]
pub(super) struct Location {
    kind: u32,
    device: i32,
}

impl Location {
    fn device(device: i32) -> Self {
        const DEVICE: u32 = 1;
        Self {
            kind: DEVICE,
            device,
        }
    }
}

/// A `CUmemPoolProps`.
#[repr(C)]
pub(super) struct PoolProperties {
    allocation_type: u32,
    handle_types: u32,
    location: Location,
    security_attributes: usize,
    reserved: [u8; 64],
}

static_assertions::assert_eq_size!(PoolProperties, cudarc::driver::sys::CUmemPoolProps);

impl PoolProperties {
    pub(super) fn on(device: i32) -> Self {
        const RESIDENT: u32 = 1;
        Self {
            allocation_type: RESIDENT,
            handle_types: 0,
            location: Location::device(device),
            security_attributes: 0,
            reserved: [0; 64],
        }
    }
}

/// A `CUmemAccessDesc`.
#[repr(C)]
pub(super) struct Grant {
    location: Location,
    flags: u32,
}

impl Grant {
    pub(super) fn to(device: i32) -> Self {
        const READ_WRITE: u32 = 3;
        Self {
            location: Location::device(device),
            flags: READ_WRITE,
        }
    }
}

/// Makes a call that has nothing to do with any capture. By default the driver refuses
/// allocations, frees, waits and queries, and spoils the capture, while any thread is capturing.
#[inline]
pub(super) fn beside_captures(call: impl FnOnce() -> i32) -> i32 {
    let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED as u32;
    // SAFETY: `mode` is writable and holds a valid mode, before and after.
    let mut exchange = || unsafe { cuThreadExchangeStreamCaptureMode(&mut mode) }.code;
    let is_relaxed = exchange() == Status::SUCCESS;
    let code = call();
    if is_relaxed {
        exchange();
    }
    code
}

macro_rules! functions {
    ($($(#[$wrapper:ident])? fn $name:ident($($argument:ident: $type:ty),*);)+) => {
        #[allow(non_snake_case)]
        struct Functions {
            $($name: Option<unsafe extern "system" fn($($type),*) -> i32>,)+
            _library: Library,
        }

        impl Functions {
            fn find(library: Library) -> Self {
                Self {
                    // SAFETY: each signature is the one that `cuda.h` gives the symbol.
                    $($name: unsafe { library.get(stringify!($name)) }.ok().map(|found| *found),)+
                    _library: library,
                }
            }
        }

        $(
            /// # Safety
            /// As the driver documents for the function of this name.
            #[allow(non_snake_case, clippy::too_many_arguments)]
            #[inline]
            pub(super) unsafe fn $name($($argument: $type),*) -> Status {
                let call = || match DRIVER.as_ref().ok().and_then(|driver| driver.$name) {
                    // SAFETY: the caller keeps the driver's contract.
                    Some(function) => unsafe { function($($argument),*) },
                    None => Status::MISSING,
                };
                $(let call = || $wrapper(call);)?
                let code = PROCESS.check().map_or(Status::FORKED, |()| call());
                Status { code, function: stringify!($name) }
            }
        )+
    };
}

functions! {
    fn cuInit(flags: u32);
    fn cuDriverGetVersion(version: *mut i32);
    fn cuGetErrorString(code: i32, text: *mut *const c_char);

    fn cuDeviceGetCount(count: *mut i32);
    fn cuDeviceGet(device: *mut i32, ordinal: i32);
    fn cuDeviceGetName(name: *mut c_char, capacity: i32, device: i32);
    fn cuDeviceTotalMem_v2(bytes: *mut usize, device: i32);
    fn cuDeviceGetAttribute(value: *mut i32, attribute: CUdevice_attribute, device: i32);
    fn cuDeviceCanAccessPeer(can: *mut i32, device: i32, peer: i32);
    fn cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: i32);
    fn cuDevicePrimaryCtxRelease_v2(device: i32);
    fn cuDevicePrimaryCtxGetState(device: i32, flags: *mut u32, active: *mut i32);

    fn cuCtxGetCurrent(context: *mut CUcontext);
    fn cuCtxPushCurrent_v2(context: CUcontext);
    fn cuCtxPopCurrent_v2(context: *mut CUcontext);
    fn cuCtxGetDevice(device: *mut i32);
    fn cuCtxSynchronize();
    fn cuCtxRecordEvent(context: CUcontext, event: CUevent);
    fn cuCtxWaitEvent(context: CUcontext, event: CUevent);
    fn cuCtxEnablePeerAccess(peer: CUcontext, flags: u32);

    fn cuStreamCreate(stream: *mut CUstream, flags: u32);
    fn cuStreamDestroy_v2(stream: CUstream);
    fn cuStreamGetCtx(stream: CUstream, context: *mut CUcontext);
    fn cuStreamIsCapturing(stream: CUstream, status: *mut u32);
    fn cuThreadExchangeStreamCaptureMode(mode: *mut u32);
    #[beside_captures]
    fn cuStreamQuery(stream: CUstream);
    #[beside_captures]
    fn cuStreamSynchronize(stream: CUstream);
    fn cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: u32);
    fn cuStreamAttachMemAsync(stream: CUstream, address: u64, bytes: usize, flags: u32);

    fn cuEventCreate(event: *mut CUevent, flags: u32);
    fn cuEventDestroy_v2(event: CUevent);
    fn cuEventRecord(event: CUevent, stream: CUstream);
    #[beside_captures]
    fn cuEventQuery(event: CUevent);
    #[beside_captures]
    fn cuEventSynchronize(event: CUevent);
    fn cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent);

    fn cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    #[beside_captures]
    fn cuMemAlloc_v2(address: *mut u64, bytes: usize);
    #[beside_captures]
    fn cuMemAllocManaged(address: *mut u64, bytes: usize, flags: u32);
    #[beside_captures]
    fn cuMemFree_v2(address: u64);
    #[beside_captures]
    fn cuMemHostAlloc(address: *mut *mut c_void, bytes: usize, flags: u32);
    #[beside_captures]
    fn cuMemFreeHost(address: *mut c_void);
    fn cuMemPrefetchAsync(address: u64, bytes: usize, device: i32, stream: CUstream);
    fn cuMemAdvise(address: u64, bytes: usize, advice: CUmem_advise, device: i32);
    fn cuPointerGetAttributes(
        count: u32, attributes: *mut CUpointer_attribute, values: *mut *mut c_void, address: u64
    );

    #[beside_captures]
    fn cuMemPoolCreate(pool: *mut CUmemoryPool, properties: *const PoolProperties);
    #[beside_captures]
    fn cuMemPoolDestroy(pool: CUmemoryPool);
    fn cuMemPoolSetAttribute(pool: CUmemoryPool, attribute: CUmemPool_attribute, value: *mut c_void);
    fn cuMemPoolGetAttribute(pool: CUmemoryPool, attribute: CUmemPool_attribute, value: *mut c_void);
    fn cuMemPoolSetAccess(pool: CUmemoryPool, grants: *const Grant, count: usize);
    #[beside_captures]
    fn cuMemPoolTrimTo(pool: CUmemoryPool, keep: usize);
    #[beside_captures]
    fn cuMemAllocFromPoolAsync(address: *mut u64, bytes: usize, pool: CUmemoryPool, stream: CUstream);
    #[beside_captures]
    fn cuMemFreeAsync(address: u64, stream: CUstream);

    fn cuMemcpyAsync(target: u64, source: u64, bytes: usize, stream: CUstream);
    fn cuMemcpyPeerAsync(
        target: u64, target_context: CUcontext, source: u64, source_context: CUcontext,
        bytes: usize, stream: CUstream
    );
    fn cuMemsetD8Async(target: u64, value: u8, count: usize, stream: CUstream);
    fn cuMemsetD16Async(target: u64, value: u16, count: usize, stream: CUstream);
    fn cuMemsetD32Async(target: u64, value: u32, count: usize, stream: CUstream);

    #[beside_captures]
    fn cuModuleLoadDataEx(
        module: *mut CUmodule, image: *const c_void,
        count: u32, options: *mut CUjit_option, values: *mut *mut c_void
    );
    fn cuModuleUnload(module: CUmodule);
    fn cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    fn cuFuncGetParamInfo(function: CUfunction, index: usize, offset: *mut usize, size: *mut usize);
    fn cuFuncGetAttribute(value: *mut i32, attribute: CUfunction_attribute, function: CUfunction);
    fn cuFuncSetAttribute(function: CUfunction, attribute: CUfunction_attribute, value: i32);
    fn cuLaunchKernel(
        function: CUfunction, grid_x: u32, grid_y: u32, grid_z: u32,
        block_x: u32, block_y: u32, block_z: u32, shared_bytes: u32,
        stream: CUstream, parameters: *mut *mut c_void, extra: *mut *mut c_void
    );

    #[beside_captures]
    fn cuArray3DCreate_v2(array: *mut CUarray, descriptor: *const CUDA_ARRAY3D_DESCRIPTOR);
    #[beside_captures]
    fn cuArrayDestroy(array: CUarray);
    fn cuMemcpy3DAsync_v2(copy: *const CUDA_MEMCPY3D, stream: CUstream);
    fn cuSurfObjectCreate(surface: *mut u64, resource: *const CUDA_RESOURCE_DESC);
    fn cuSurfObjectDestroy(surface: u64);
    fn cuTexObjectCreate(
        texture: *mut u64, resource: *const CUDA_RESOURCE_DESC,
        sampling: *const CUDA_TEXTURE_DESC, view: *const c_void
    );
    fn cuTexObjectDestroy(texture: u64);
}
