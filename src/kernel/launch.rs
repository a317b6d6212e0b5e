//! Sends a kernel to its device.

use std::any::TypeId;

use super::argument::Argument;
use super::call::Call;
use super::host::{self, Loops};
use super::lower::{self, Lower};
use super::signature::Signature;
use super::support::target::Kernel;
use crate::compute::Compute;
use crate::error::Result;

/// Runs `K` once for each index of the shape that its arguments have.
///
/// # Panics
/// If the arguments or the body are not what the signature says. The macro's always are.
#[inline]
pub fn launch<K: Kernel, D: Compute>(arguments: &mut [Argument<'_, D>]) -> Result<()> {
    let lower: Lower = |target| K::run(target);
    // SAFETY: all are those of `K`.
    unsafe {
        launch_erased(
            K::SIGNATURE,
            &const { Loops::of::<K>() },
            (TypeId::of::<K>(), lower),
            arguments,
        )
    }
}

/// # Safety
/// The signature, the loops and the type are those of one kernel.
unsafe fn launch_erased<D: Compute>(
    signature: &'static Signature,
    loops: &Loops,
    (id, lower): (TypeId, Lower),
    arguments: &mut [Argument<'_, D>],
) -> Result<()> {
    let call = Call::new(signature, arguments)?;
    if call.len == 0 {
        return Ok(());
    }
    // SAFETY: the caller's promise, and the call has instances.
    let failure = unsafe {
        match call.device.devbuf_gpu() {
            Some(gpu) => lower::run(&gpu, &call, id, lower)?,
            None => host::run(&call, loops)?,
        }
    };
    failure.map_or(Ok(()), |failure| Err(call.error(failure)))
}
