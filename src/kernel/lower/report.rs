//! How a device tells the host that an instance failed.

use crate::compute::ir::{BinaryOp, Type};
use crate::device::Access;
use crate::error::Result;
use crate::gpu::{Builder, Gpu, Memory, Value, Variable};
use crate::kernel::fault::{Failure, Fault};

/// Whether a thread has claimed it, a fault's code, and the halves of its number.
type Words = [u32; 4];

#[derive(Clone, Copy)]
pub(super) struct Report<'b> {
    words: Memory<'b>,
    /// For a thread that cannot just end, since its group has barriers. It may be set by another
    /// thread's failure.
    pub(super) has_failed: Option<Variable<'b>>,
}

impl<'b> Report<'b> {
    pub(super) fn declare(b: &'b Builder, has_barriers: bool) -> Self {
        Self {
            words: b.buffer(Type::U32, Access::Write),
            has_failed: has_barriers.then(|| b.variable(b.bits(Type::Bool, 0))),
        }
    }

    /// Reports a failure, unless another came first, and ends the thread if it may.
    pub(super) fn fail(self, fault: Fault, number: Value<'b>) {
        let b = number.builder();
        let send = || {
            b.when(self.words.atomic(BinaryOp::Or, 0, 1).eq(0), || {
                self.words.store(1, fault.code());
                self.words.store(2, number.cast(Type::U32));
                self.words.store(3, (number >> 32).cast(Type::U32));
            });
        };
        match self.has_failed {
            Some(has_failed) => b.when(!has_failed.get(), || {
                has_failed.set(1);
                send();
            }),
            None => {
                send();
                b.exit();
            }
        }
    }
}

/// The buffer for a launch's report.
pub(super) struct Blank<S>(pub(super) S);

impl<S> Blank<S> {
    pub(super) fn new(gpu: &Gpu<'_, S>) -> Result<Self> {
        gpu.upload(&[0; size_of::<Words>()]).map(Self)
    }

    /// Waits for the launch.
    ///
    /// # Safety
    /// It was made on this device.
    pub(super) unsafe fn read(self, gpu: &Gpu<'_, S>) -> Result<Option<Failure>> {
        let mut words = Words::default();
        // SAFETY: the caller's promise. It is ours alone, and was uploaded whole.
        unsafe { gpu.download(&self.0, bytemuck::cast_slice_mut(&mut words)) }?;
        let [_, code, low, high] = words;
        let number = u64::from(high) << 32 | u64::from(low);
        Ok(Fault::from_code(code).map(|fault| Failure(fault, number)))
    }
}
