//! The handles that this crate has exported. No other is ever followed, since DLPack does not say
//! what a Vulkan tensor's `data` is.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, Mutex, Weak};

use devbuf::{Error, Result};

use crate::block::Block;
use crate::context::Context;
use crate::error::lock;
use crate::storage::Storage;

/// It keeps nothing alive, since a borrowed tensor can be forgotten and its buffer then dropped.
struct Export {
    context: Weak<Context>,
    block: Weak<Block>,
    tensors: usize,
}

/// By the handle, which no other producer can have while its entry is here.
static LIVE: Mutex<BTreeMap<usize, Export>> = Mutex::new(BTreeMap::new());

fn handle(block: &Block) -> *mut c_void {
    ptr::from_ref(&block.data).cast_mut().cast()
}

/// Counts one more tensor over a storage that is not empty, and gives its handle.
pub(crate) fn begin(storage: &Storage) -> Result<*mut c_void> {
    let (context, block) = (
        Arc::downgrade(&storage.context),
        Arc::downgrade(storage.block()),
    );
    let handle = handle(storage.block());
    let first = Export {
        context,
        block,
        tensors: 0,
    };
    lock(&LIVE)?.entry(handle.addr()).or_insert(first).tensors += 1;
    Ok(handle)
}

pub(crate) fn end(storage: &Storage) {
    if let Ok(mut live) = lock(&LIVE)
        && let Entry::Occupied(mut export) = live.entry(handle(storage.block()).addr())
    {
        export.get_mut().tensors -= 1;
        if export.get().tensors == 0 {
            export.remove();
        }
    }
}

pub(crate) fn find(handle: *mut c_void) -> Result<(Arc<Context>, Arc<Block>)> {
    let live = lock(&LIVE)?;
    let export = live.get(&handle.addr());
    export
        .and_then(|export| export.context.upgrade().zip(export.block.upgrade()))
        .ok_or_else(|| {
            let reason = "another library made it, and DLPack does not say what its `data` is";
            Error::unsupported("import a Vulkan tensor", reason)
        })
}
