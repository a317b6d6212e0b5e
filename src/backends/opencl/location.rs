//! Where a foreign `cl_mem`'s bytes really are, so that aliases can be told apart.

use cl3::ext::{self as cl, cl_mem};
use cl3::memory::get_mem_object_data;

use super::Storage;
use super::error::Context as _;
use super::handle::query;
use crate::error::Result;

/// Where a `cl_mem`'s byte 0 is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Location {
    /// The object itself, or the parent of a sub-buffer.
    pub(crate) root: usize,
    pub(crate) offset: usize,
    /// Its address, if the object lies over host memory or SVM.
    pub(crate) host: Option<usize>,
}

/// # Safety
/// `mem` is a live memory object.
pub(crate) unsafe fn locate(mem: cl_mem) -> Result<Location> {
    super::platform::devices()?;
    let word = |name| query::<usize>(get_mem_object_data(mem, name)).doing("inspect a cl_mem");
    // A sub-buffer cannot have one of its own, so one step reaches the root.
    let root = match word(cl::CL_MEM_ASSOCIATED_MEMOBJECT)? {
        0 => mem.addr(),
        parent => parent,
    };
    let host = Some(word(cl::CL_MEM_HOST_PTR)?).filter(|&address| address != 0);
    Ok(Location {
        root,
        offset: word(cl::CL_MEM_OFFSET)?,
        host,
    })
}

impl Storage {
    /// Whether the `cl_mem` lies over host memory or SVM, and so has one fixed host address.
    pub(crate) fn has_host_address(&self) -> bool {
        self.block().address.is_some()
    }
}
