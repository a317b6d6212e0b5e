//! Runs kernels as rustc compiled them: for the CPU, and for any device that launches none itself.

mod atomics;
mod blocks;
mod element;
mod instances;
mod job;
mod lanes;
mod loops;
mod stencil;
mod target;

use std::any::Any;

use smallvec::SmallVec;

pub(super) use loops::Loops;

use super::call::Call;
use super::fault::Failure;
use super::signature::Kind;
use crate::backends::cpu::Cpu;
use crate::buffer::RawBuffer;
use crate::device::Device;
use crate::error::Result;
use crate::gpu::trace;
use instances::Slot;
use job::Job;

/// Runs the call in place where its buffers are host memory, and otherwise on copies.
///
/// # Safety
/// The loops are those of the call's kernel, and it has instances.
pub(super) unsafe fn run<D: Device>(call: &Call<'_, D>, loops: &Loops) -> Result<Option<Failure>> {
    let own = (call.device as &dyn Any).downcast_ref::<Cpu>();
    let cpu = own.copied().unwrap_or_default();
    let address = |view: &RawBuffer<D>| view.device().host_address(view.region().storage());
    let mut staged = Vec::new();
    for (slot, parameter, view) in call.views() {
        let is_scattered =
            matches!(parameter.kind, Kind::Atomics(..)) && !view.layout.is_contiguous();
        if is_scattered || !view.layout.is_empty() && address(view).is_none() {
            staged.push((slot, RawBuffer::transferred(&cpu, view)?));
        }
    }
    if own.is_none() {
        trace::record_on_host(call.signature.name, call.device.id(), !staged.is_empty());
    }

    let mut job = Job {
        signature: call.signature,
        loops,
        shape: &call.shape,
        len: call.len,
        slots: SmallVec::new(),
        layouts: SmallVec::new(),
    };
    for (slot, (parameter, argument)) in call
        .signature
        .parameters
        .iter()
        .zip(call.arguments)
        .enumerate()
    {
        let mut own = Slot {
            first: std::ptr::null_mut(),
            step: 0,
            shape: &[],
            strides: &[],
            bits: argument.bits,
        };
        if let Some(view) = &argument.view {
            let (start, layout) = match staged.iter().find(|copy| copy.0 == slot) {
                Some((_, copy)) => (cpu.host_address(copy.region().storage()), &copy.layout),
                None => (address(view), &view.layout),
            };
            assert!(
                start.is_some() || layout.is_empty(),
                "a storage lost its host address"
            );
            let outer = layout.rank() - parameter.kind.own_rank();
            own.first = start.map_or(own.first, |start| {
                start.as_ptr().wrapping_add(layout.offset())
            });
            (own.shape, own.strides) = (&layout.shape()[outer..], &layout.strides()[outer..]);
            if parameter.kind.is_divided() {
                job.layouts.push((slot, layout));
            }
        }
        job.slots.push(own);
    }
    // SAFETY: the call is checked, and holds the borrows of its views. The copies are ours alone.
    let failure = unsafe { job.run(&cpu) }?;
    for (slot, copy) in &staged {
        if let (Some(view), true) = (
            &call.arguments[*slot].view,
            call.arguments[*slot].is_writable,
        ) {
            // SAFETY: the view is exclusive to the call, and the copy was made from it.
            unsafe { view.clone().transfer_from(copy) }?;
        }
    }
    Ok(failure)
}
