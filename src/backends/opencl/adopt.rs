//! Lends a CPU buffer's pages to a unified device, and takes them back.

use std::ptr::NonNull;

use super::device::{OpenCl, Sealed};
use super::fork;
use super::loan::Loan;
use super::object::{MemObject, Owner};
use super::storage::{Storage, allocation_error, over_host};
use crate::buffer::{Allocation, Buffer};
use crate::cpu::Cpu;
use crate::device::{Device, Layout};
use crate::element::Element;
use crate::error::{Error, Rejected, Result};

impl OpenCl {
    /// Makes a CPU buffer one of this device, over the same pages.
    /// [`into_cpu`](Buffer::into_cpu) is the way back.
    ///
    /// Whatever owns the pages, such as a `Vec` or a foreign tensor, is dropped only
    /// when the driver has let go of them, and sees all that the device wrote. The
    /// driver may work on a copy of them: Mali's always does, and Intel's for GPUs does
    /// unless they start on a page and are a multiple of 64 bytes long.
    ///
    /// ```no_run
    /// use devbuf::prelude::*;
    ///
    /// let host = Buffer::<u8, _>::zeros(&Cpu::new(), &[4096])?;
    /// let address = host.host()?.as_ptr();
    /// let mut adopted = OpenCl::new(0)?.adopt(host)?;
    /// adopted.fill(7)?;
    /// let host = adopted.into_cpu()?;
    /// assert_eq!((host.host()?.as_ptr(), host.host()?[0]), (address, 7));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Hands the buffer back if the device is not [unified](Self::is_unified), there
    /// are gaps between the elements, or the driver refuses.
    pub fn adopt<T: Element>(
        &self,
        buffer: Buffer<T, Cpu>,
    ) -> Result<Buffer<T, Self>, Rejected<Buffer<T, Cpu>>> {
        let (allocation, layout) = buffer.into_parts();
        // SAFETY: either way these are the buffer's own elements, under its own rights.
        unsafe {
            match self.borrow_pages(allocation, &layout) {
                Ok(allocation) => Ok(Buffer::from_parts(allocation, layout.rebased())),
                Err(rejected) => {
                    Err(rejected.map(|allocation| Buffer::from_parts(allocation, layout)))
                }
            }
        }
    }

    /// # Safety
    /// The two are the parts of a buffer.
    unsafe fn borrow_pages(
        &self,
        host: Allocation<Cpu>,
        layout: &Layout,
    ) -> Result<Allocation<Self>, Rejected<Allocation<Cpu>>> {
        let (context, span, is_exclusive) =
            (&self.queue().context, layout.span(), host.is_exclusive());
        let operation = "adopt a CPU buffer";
        if let Err(error) = fork::check() {
            return Err(Rejected::new(host, error));
        }
        if !self.is_unified() {
            let reason = format!(
                "{:?} does not share the host's memory; to_device copies it",
                self.queue()
            );
            return Err(Rejected::new(host, Error::unsupported(operation, reason)));
        }
        // A driver may write the whole range back, and the gaps can be someone else's.
        if span.len() != layout.byte_len() {
            let reason = "there are gaps between its elements; to_device copies it";
            return Err(Rejected::new(host, Error::access(operation, reason)));
        }
        if layout.is_empty() {
            return Ok(Allocation::new(self, MemObject::default().into()));
        }
        // SAFETY: the span lies within the storage. It is the caller's alone, and the
        // object keeps it allocated until the loan ends.
        let (address, made) = unsafe {
            let address = start_of(&host).add(span.start);
            (address, over_host(context, address, span.len()))
        };
        match made.and_then(|mem| Ok((Loan::watch(&mem, &context.lateness)?, mem))) {
            Ok((loan, mem)) => {
                let object = MemObject::new(
                    mem,
                    span.len(),
                    Some(address),
                    None,
                    Owner::Cpu(loan, Box::new(host), self.queue().handle.clone()),
                );
                Ok(Allocation::new(self, object.into()).exclusive_if(is_exclusive))
            }
            Err(code) => Err(Rejected::new(
                host,
                allocation_error(context, span.len(), code),
            )),
        }
    }
}

impl<T: Element> Buffer<T, OpenCl> {
    /// Waits for queued work, and gives the pages that were [adopted](OpenCl::adopt)
    /// back as a CPU buffer.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// let adopted = OpenCl::new(0)?.adopt(Buffer::full(&Cpu::new(), &[4096], 7u8)?)?;
    /// assert_eq!(adopted.into_cpu()?.host()?[0], 7);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Hands the buffer back if the device fails or it did not come from `adopt`.
    /// [`host`](crate::BufferRef::host) shows any buffer to the host.
    pub fn into_cpu(self) -> Result<Buffer<T, Cpu>, Rejected<Self>> {
        if self.is_empty() {
            return Buffer::zeros(&Cpu::new(), self.shape())
                .map_err(|error| Rejected::new(self, error));
        }
        // Python's loan was not adopted here, and taking it apart could fail.
        if !self.owns_storage() {
            return Err(Rejected::new(self, not_adopted()));
        }
        let (mut allocation, layout) = self.into_parts();
        // SAFETY: either way these are the buffer's own elements, and `shifted` makes up
        // for the bytes that `adopt` left out.
        unsafe {
            match return_pages(allocation.storage_mut()) {
                Ok((host, skipped)) => {
                    let layout = layout
                        .shifted(skipped)
                        .expect("the pages had this offset before");
                    Ok(Buffer::from_parts(host, layout))
                }
                Err(error) => Err(Rejected::new(Self::from_parts(allocation, layout), error)),
            }
        }
    }
}

fn not_adopted() -> Error {
    let reason = "it did not come from adopt; host() shows it, and to_device copies it";
    Error::access("turn an OpenCL buffer into a CPU one", reason)
}

/// Empties an adopted storage. Also tells where in the CPU's storage it began.
fn return_pages(storage: &mut Storage) -> Result<(Allocation<Cpu>, usize)> {
    let object = storage.object_mut();
    let (Some(address), true) = (object.address, object.is_adopted()) else {
        return Err(not_adopted());
    };
    object.write_back()?;
    let Owner::Cpu(loan, host, _) = object.dissolve() else {
        unreachable!("the object is adopted");
    };
    if loan.is_over() {
        let skipped = address.addr().get() - start_of(&host).addr().get();
        return Ok((*host, skipped));
    }
    // The idle object lingers. Its pages can be used, but not yet freed.
    let (cpu, is_exclusive) = (*host.device(), host.is_exclusive());
    // SAFETY: the new allocation's owner keeps the old one, which holds these bytes.
    let storage =
        unsafe { cpu.wrap_host(address, object.bytes) }.expect("the CPU works on host memory");
    let allocation = Allocation::new(&cpu, storage).keep_alive(Lingering(Some((loan, host))));
    Ok((allocation.exclusive_if(is_exclusive), 0))
}

fn start_of(host: &Allocation<Cpu>) -> NonNull<u8> {
    host.device()
        .host_address(host.storage())
        .expect("the CPU's memory is host memory")
}

/// Pages that a `cl_mem` still refers to.
struct Lingering(Option<(Loan, Box<Allocation<Cpu>>)>);

impl Drop for Lingering {
    fn drop(&mut self) {
        if let Some((loan, host)) = self.0.take() {
            loan.then_drop(host);
        }
    }
}
