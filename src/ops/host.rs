//! Hands operands to the CPU's code, for the CPU and for any device that is no launcher.

use std::any::Any;

use crate::backends::cpu::Cpu;
use crate::backends::cpu::threads::Address;
use crate::buffer::RawBuffer;
use crate::compute::Integer;
use crate::compute::host::Register;
use crate::device::{Device, Layout};
use crate::error::Result;
use crate::gpu::trace;

/// An operand in host memory. Its strides may differ from those of the view that it stands for.
#[derive(Clone, Copy)]
pub(super) struct Located<'a> {
    first: Address,
    pub(super) layout: &'a Layout,
}

impl<'a> Located<'a> {
    fn of<D: Device>(raw: &'a RawBuffer<D>) -> Option<Self> {
        let start = raw.device().host_address(raw.region().storage())?;
        Some(Self {
            first: Address(start.as_ptr().wrapping_add(raw.layout.offset())),
            layout: &raw.layout,
        })
    }

    /// The address of the element that is `offset` after element `[0, 0, …]`.
    #[inline(always)]
    pub(super) fn at<T>(self, offset: isize) -> *mut T {
        self.first.get().cast::<T>().wrapping_offset(offset)
    }

    /// Reads an index. A negative one is greater than any length.
    ///
    /// # Safety
    /// There is an initialised `I` at `offset`.
    #[inline(always)]
    pub(super) unsafe fn index<I: Integer>(self, offset: isize) -> u64 {
        // SAFETY: the caller's promise.
        I::devbuf_widen(unsafe { *self.at(offset) }).convert()
    }
}

/// Calls `work` on the operands where they lie if that is host memory, and otherwise on copies.
///
/// # Safety
/// `out` is exclusive to the caller, and no operand is empty.
pub(super) unsafe fn on_host<D: Device, const N: usize>(
    name: &str,
    out: &RawBuffer<D>,
    inputs: [&RawBuffer<D>; N],
    work: impl FnOnce(Cpu, Located<'_>, [Located<'_>; N]) -> Result<()>,
) -> Result<()> {
    let own = (out.device() as &dyn Any).downcast_ref::<Cpu>();
    let cpu = own.copied().unwrap_or_default();
    let found = inputs.map(Located::of);
    let in_place = Located::of(out).filter(|_| found.iter().all(Option::is_some));
    if own.is_none() {
        trace::record_on_host(name, out.device().id(), in_place.is_none());
    }
    if let Some(out) = in_place {
        return work(cpu, out, found.map(|input| input.unwrap_or(out)));
    }
    let operands = inputs.iter().chain([&out]);
    let copies = operands.map(|&raw| RawBuffer::transferred(&cpu, raw));
    let copies = copies.collect::<Result<Vec<_>>>()?;
    let copy = |slot: usize| Located::of(&copies[slot]).expect("the CPU's memory is the host's");
    work(cpu, copy(N), std::array::from_fn(copy))?;
    // SAFETY: the caller's promise, and the copy was made from `out`.
    unsafe { out.clone().transfer_from(&copies[N]) }
}
