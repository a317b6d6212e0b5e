//! What the queues of one device share.

use std::sync::Arc;

use cl3::ext::cl_context;

use super::handle::ContextHandle;
use super::loan::Lateness;
use super::object::MemObject;
use super::platform::DeviceInfo;
use crate::device::DeviceId;
use crate::device::pool::{DEFAULT_LIMIT_BYTES, Pool};
use crate::gpu::cache::Cache;

/// One device of one `cl_context`.
pub(super) struct Context {
    pub(super) pool: Arc<Pool<MemObject>>,
    pub(super) programs: Cache,
    pub(super) lateness: Lateness,
    pub(super) info: DeviceInfo,
    pub(super) handle: Arc<ContextHandle>,
}

impl Context {
    pub(super) fn new(handle: ContextHandle, info: DeviceInfo) -> Self {
        Self {
            pool: Pool::new(DEFAULT_LIMIT_BYTES.min(info.memory_bytes / 8)),
            programs: Cache::default(),
            lateness: Lateness::default(),
            info,
            handle: Arc::new(handle),
        }
    }

    pub(super) fn raw(&self) -> cl_context {
        self.handle.raw()
    }

    pub(super) fn id(&self) -> DeviceId {
        self.info.id()
    }
}
