//! Lends a CPU buffer's pages to a device, and takes them back.

use std::mem;
use std::num::NonZero;
use std::ptr::NonNull;
use std::sync::Arc;

use devbuf::device::Layout;
use devbuf::prelude::*;
use devbuf::{Allocation, Rejected};

use crate::block::Block;
use crate::device::VulkanHost;
use crate::storage::{Origin, Storage};

impl VulkanHost {
    /// Makes a CPU buffer one of this device, over the same pages. [`release`](Self::release) is the way back.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # use devbuf_vulkan::VulkanHost;
    /// let host = Buffer::from_slice(&Cpu::new(), &[1.0f32, 2.0])?;
    /// let mut adopted = VulkanHost::new(0)?.adopt(host)?;
    /// adopted.map_in_place(|x| x * 2.0)?;
    /// assert_eq!(*VulkanHost::release(adopted)?.host()?, [2.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Hands the buffer back if the device has no [host import](crate::Features::has_host_import), or its
    /// driver refuses these pages.
    pub fn adopt<T: Element>(
        &self,
        buffer: Buffer<T, Cpu>,
    ) -> Result<Buffer<T, Self>, Rejected<Buffer<T, Cpu>>> {
        let (host, layout) = buffer.into_parts();
        // SAFETY: either way these are the buffer's own elements. The storage holds their allocation
        // until its work is over and the block is gone.
        unsafe {
            match self.import_pages(&host, &layout) {
                Ok((block, within)) => {
                    let is_exclusive = host.is_exclusive();
                    let storage = Storage::new(&self.0, block, Origin::Adopted(host));
                    let allocation = Allocation::new(self, storage).exclusive_if(is_exclusive);
                    Ok(Buffer::from_parts(allocation, within))
                }
                Err(error) => Err(Rejected::new(Buffer::from_parts(host, layout), error)),
            }
        }
    }

    /// Also gives the layout within the block.
    ///
    /// # Safety
    /// The two are the parts of a buffer, and `host` outlives the block.
    unsafe fn import_pages(
        &self,
        host: &Allocation<Cpu>,
        layout: &Layout,
    ) -> Result<(Option<Arc<Block>>, Layout)> {
        let (gpu, span) = (&self.0.gpu, layout.span());
        let refusal = |reason: String| {
            let reason = format_args!("{} {reason}; to_device copies it", gpu.facts.name);
            Err(Error::unsupported("adopt a CPU buffer", reason))
        };
        if !gpu.facts.features.has_host_import {
            return refusal("lacks VK_EXT_external_memory_host".into());
        }
        if layout.is_empty() {
            return Ok((None, layout.rebased()));
        }
        let (base, alignment) = (start_of(host), gpu.facts.import_alignment);
        let (first, end) = (base.addr().get() + span.start, base.addr().get() + span.end);
        let page = page_size::get();
        let (start, end) = (first / page * page, end.next_multiple_of(page));
        let Some(address) = NonZero::new(start).filter(|_| (start | end).is_multiple_of(alignment))
        else {
            return refusal(format!("imports only whole blocks of {alignment} bytes"));
        };
        // SAFETY: each of these pages lies within the allocation, in part at least. Only the elements are touched.
        let block = unsafe { Block::import(gpu, base.with_addr(address), end - start) }?;
        Ok((
            Some(Arc::new(block)),
            layout.rebased().shifted(first - start)?,
        ))
    }

    /// Waits for queued work, and gives the pages that were [adopted](Self::adopt) back as a CPU buffer.
    ///
    /// # Errors
    /// Hands the buffer back if the device fails or it did not come from `adopt`.
    pub fn release<T: Element>(
        buffer: Buffer<T, Self>,
    ) -> Result<Buffer<T, Cpu>, Rejected<Buffer<T, Self>>> {
        let layout = match layout_on_host(&buffer) {
            Ok(layout) => layout,
            Err(error) => return Err(Rejected::new(buffer, error)),
        };
        let (mut allocation, _) = buffer.into_parts();
        let is_exclusive = allocation.is_exclusive();
        let storage = allocation.storage_mut();
        storage.block = None;
        let Origin::Adopted(host) = mem::replace(&mut storage.origin, Origin::Allocated) else {
            unreachable!("it has a layout on the host");
        };
        // SAFETY: these are the buffer's own elements, and the device has let go of them.
        Ok(unsafe { Buffer::from_parts(host.exclusive_if(is_exclusive), layout) })
    }
}

/// Waits for the buffer's work, and finds its elements in the allocation that was adopted.
fn layout_on_host<T: Element>(buffer: &Buffer<T, VulkanHost>) -> Result<Layout> {
    let (storage, layout) = (buffer.region().storage(), buffer.region().layout());
    let (Origin::Adopted(host), true) = (&storage.origin, buffer.owns_storage()) else {
        let reason = "it did not come from adopt; host() shows it, and to_device copies it";
        return Err(Error::access("turn a Vulkan buffer into a CPU one", reason));
    };
    storage.context.finish(storage.block.as_deref())?;
    let pages = storage
        .block
        .as_ref()
        .and_then(|block| block.host)
        .filter(|_| !layout.is_empty());
    let lowest = pages.map_or(0, |pages| {
        pages.addr().get() + layout.span().start - start_of(host).addr().get()
    });
    layout.rebased().shifted(lowest)
}

fn start_of(host: &Allocation<Cpu>) -> NonNull<u8> {
    let address = host.device().host_address(host.storage());
    address.expect("the CPU's memory is host memory")
}
