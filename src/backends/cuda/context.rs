//! A driver context, and what every stream in it shares.

use std::sync::{Arc, OnceLock, Weak};
use std::{mem, ptr};

use cudarc::driver::CudaContext;
use cudarc::driver::sys::{CUcontext, CUdevice_attribute};

use super::budget::Budget;
use super::cublas::Cublas;
use super::driver::{self, PROCESS, Status};
use super::handle::Handle;
use super::info::{self, DeviceInfo};
use super::library::Library;
use super::lock::Lock;
use super::pool::Pool;
use super::returns::Returns;
use crate::device::{DeviceId, DeviceType};
use crate::error::{Error, Result};

/// Primary contexts stay retained until the process ends, as the CUDA runtime's do,
/// because making one again takes a large part of a second.
static PRIMARY: Lock<Vec<Arc<Context>>> = Lock::new(Vec::new());
static BORROWED: Lock<Vec<Weak<Context>>> = Lock::new(Vec::new());

pub(super) struct Context {
    pub(super) handle: Handle,
    pub(super) device: i32,
    pub(super) info: DeviceInfo,
    pub(super) pool: Option<Pool>,
    /// Only a primary context lasts long enough for releases to be put off.
    pub(super) is_primary: bool,
    pub(super) returns: Arc<Returns>,
    pub(super) managed: Budget,
    pub(super) library: Library,
    pub(super) cublas: Cublas,
    /// Last, so that it outlives the pool and the modules.
    pub(super) owner: OnceLock<CudarcOwner>,
}

/// Keeps alive a context that cudarc made.
pub(super) struct CudarcOwner(pub(super) Option<Arc<CudaContext>>);

impl Drop for CudarcOwner {
    fn drop(&mut self) {
        let owner = self.0.take();
        if PROCESS.check().is_err() {
            mem::forget(owner);
        } else if let Some(last) = owner.and_then(Arc::into_inner) {
            // Destroying a context pops it. Unless it is pushed first, the thread's own is lost.
            mem::forget(Handle(last.cu_ctx()).bind());
        }
    }
}

impl Context {
    /// The context that the CUDA runtime, and so PyTorch, uses for a GPU.
    pub(super) fn primary(ordinal: usize) -> Result<Arc<Self>> {
        let mut known = PRIMARY.lock()?;
        if let Some(context) = known.iter().find(|context| context.info.ordinal == ordinal) {
            return Ok(Arc::clone(context));
        }
        let device = info::device_at(ordinal)?;
        let mut raw = ptr::null_mut();
        // SAFETY: `raw` is writable.
        unsafe { driver::cuDevicePrimaryCtxRetain(&mut raw, device) }
            .check("open a CUDA device")?;
        let context = Self::new(Handle(raw), device, ordinal, true).inspect_err(|_| {
            // SAFETY: this undoes the retain above, and nothing made in the context is left.
            let _ = unsafe { driver::cuDevicePrimaryCtxRelease_v2(device) };
        })?;
        known.push(Arc::clone(&context));
        Ok(context)
    }

    /// A caller's context, which may turn out to be a primary one.
    ///
    /// # Safety
    /// `raw` is a context that outlives the result.
    pub(super) unsafe fn borrowed(raw: CUcontext) -> Result<Arc<Self>> {
        let handle = Handle(raw);
        if let Some(context) = PRIMARY
            .lock()?
            .iter()
            .find(|context| context.handle == handle)
        {
            return Ok(Arc::clone(context));
        }
        driver::initialise()?;
        let _bound = handle.bind()?;
        let (mut device, mut flags, mut active) = (0, 0, 0);
        // SAFETY: the outputs are writable, and a context is current.
        unsafe {
            driver::cuCtxGetDevice(&mut device).check("find a context's device")?;
            driver::cuDevicePrimaryCtxGetState(device, &mut flags, &mut active)
                .check("find a context's device")?;
        }
        let mut ordinal = 0;
        while info::device_at(ordinal)? != device {
            ordinal += 1;
        }
        // An inactive primary context cannot be this one, and retaining it would create it.
        if active != 0 {
            let primary = Self::primary(ordinal)?;
            if primary.handle == handle {
                return Ok(primary);
            }
        }
        let mut known = BORROWED.lock()?;
        known.retain(|context| context.strong_count() > 0);
        if let Some(context) = known
            .iter()
            .filter_map(Weak::upgrade)
            .find(|c| c.handle == handle)
        {
            return Ok(context);
        }
        let context = Self::new(handle, device, ordinal, false)?;
        known.push(Arc::downgrade(&context));
        Ok(context)
    }

    fn new(handle: Handle, device: i32, ordinal: usize, is_primary: bool) -> Result<Arc<Self>> {
        let info = info::describe(ordinal)?;
        if info::attribute(
            device,
            CUdevice_attribute::CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING,
        )? == 0
        {
            let reason = "it has no unified addressing, which needs a 64-bit process";
            return Err(Error::unavailable(format_args!("cuda:{ordinal}"), reason));
        }
        let pool = info
            .supports_pools
            .then(|| Pool::new(handle, device, info.memory_bytes));
        Ok(Arc::new(Self {
            handle,
            device,
            pool: pool.transpose()?,
            is_primary,
            returns: Returns::new(handle, info.memory_bytes),
            managed: Budget::default(),
            library: Library::new(handle, &info),
            cublas: Cublas::default(),
            info,
            owner: OnceLock::new(),
        }))
    }

    /// Every primary context that this crate has opened.
    pub(super) fn all_primary() -> Result<Vec<Handle>> {
        Ok(PRIMARY
            .lock()?
            .iter()
            .map(|context| context.handle)
            .collect())
    }

    #[inline]
    pub(super) fn id(&self) -> DeviceId {
        self.label(DeviceType::CUDA)
    }

    #[inline]
    pub(super) fn label(&self, device_type: DeviceType) -> DeviceId {
        DeviceId::new(device_type, self.info.ordinal as i32)
    }

    pub(super) fn attribute(&self, attribute: CUdevice_attribute) -> Result<i32> {
        info::attribute(self.device, attribute)
    }

    /// Refuses something that belongs to another context.
    #[inline]
    pub(super) fn check_same(&self, other: &Self, operation: &str) -> Result<()> {
        if self.handle == other.handle {
            return Ok(());
        }
        let place = if self.device == other.device {
            "in another context of"
        } else {
            "on"
        };
        Err(Error::mismatch(
            operation,
            format_args!("it is {place} {}", other.id()),
            self.id(),
        ))
    }

    /// Gives dropped imports back to their producers, and the pool's idle memory to the driver.
    pub(super) fn trim(&self) -> Result<()> {
        PROCESS.check()?;
        self.returns.run_all();
        self.pool.as_ref().map_or(Ok(()), Pool::trim)
    }

    /// Lets this GPU address `peer`'s memory, and says whether it can.
    pub(super) fn enable_peer_access(&self, peer: &Self) -> Result<bool> {
        const OPERATION: &str = "enable peer access";
        PROCESS.check()?;
        if self.device == peer.device {
            return Ok(self.handle == peer.handle);
        }
        let _bound = self.handle.bind()?;
        let mut can = 0;
        // SAFETY: `can` is writable.
        unsafe { driver::cuDeviceCanAccessPeer(&mut can, self.device, peer.device) }
            .check(OPERATION)?;
        if can == 0 {
            return Ok(false);
        }
        // SAFETY: both contexts are alive, and this one is current.
        let status = unsafe { driver::cuCtxEnablePeerAccess(peer.handle.0, 0) };
        if status.code != Status::PEER_ACCESS_ALREADY_ENABLED {
            status.check(OPERATION)?;
        }
        if let Some(pool) = &peer.pool {
            pool.share_with(self.device)?;
        }
        Ok(true)
    }
}

/// Waits for our work on every dropped import, and runs the deleters.
pub(super) fn return_all_imports() {
    let contexts = PRIMARY.lock().map(|known| known.clone());
    contexts
        .iter()
        .flatten()
        .for_each(|context| context.returns.run_all());
}
