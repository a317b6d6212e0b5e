//! Where a foreign `cl_mem`'s bytes really are, so that aliases can be told apart.

use cl3::ext::{self as cl, cl_mem};
use cl3::memory::get_mem_object_data;

use super::error::Context as _;
use super::handle::query;
use super::platform;
use crate::error::Result;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Location {
    /// The object itself, or the parent of a sub-buffer.
    pub(super) root: usize,
    /// Where byte 0 is within the root.
    pub(super) offset: usize,
    pub(super) size: usize,
    /// The address of byte 0, if the object lies over host memory or SVM.
    pub(super) host: Option<usize>,
}

/// # Safety
/// `mem` is a live memory object.
pub(super) unsafe fn locate(mem: cl_mem) -> Result<Location> {
    platform::devices()?;
    let word = |name| query::<usize>(get_mem_object_data(mem, name)).doing("inspect a cl_mem");
    // A sub-buffer cannot have one of its own, so one step reaches the root.
    let root = match word(cl::CL_MEM_ASSOCIATED_MEMOBJECT)? {
        0 => mem.addr(),
        parent => parent,
    };
    Ok(Location {
        root,
        offset: word(cl::CL_MEM_OFFSET)?,
        size: word(cl::CL_MEM_SIZE)?,
        host: Some(word(cl::CL_MEM_HOST_PTR)?).filter(|&address| address != 0),
    })
}
