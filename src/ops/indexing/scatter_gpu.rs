//! Scatters in the device IR, with a thread for each value.

use crate::buffer::{View, ViewMut};
use crate::compute::ir::{BinaryOp, Type};
use crate::compute::{Compute, Integer, Number};
use crate::device::Access;
use crate::error::Result;
use crate::gpu::axes::{coordinates, offset};
use crate::gpu::{Arguments, Builder};
use crate::layout::nest::{Axis, Nest};

#[derive(Clone, Hash, PartialEq, Eq)]
struct Scatter {
    element: Type,
    index: Type,
    rank: usize,
    adds: bool,
}

/// Stores or adds each value at its index, unless that is out of range. `values` is not empty.
///
/// # Safety
/// The device is a launcher, and `values` has the shape that `take` would give. Unless it `adds`, no
/// index that is in range repeats.
pub(super) unsafe fn run<T: Number, I: Integer, D: Compute>(
    x: ViewMut<'_, T, D>,
    indices: &View<'_, I, D>,
    values: &View<'_, T, D>,
    axis: usize,
    adds: bool,
) -> Result<()> {
    let gpu = x.device().devbuf_gpu().expect("the device is a launcher");
    let axes = (0..x.rank()).rev().map(|at| Axis {
        len: values.shape()[at],
        strides: match at == axis {
            true => [0, indices.strides()[0], values.strides()[at]],
            false => [x.strides()[at], 0, values.strides()[at]],
        },
    });
    let mut nest = Nest::new([0; 3], axes);
    nest.follow(2);
    let key = Scatter {
        element: Type::of::<T>(),
        index: Type::of::<I>(),
        rank: nest.axes.len(),
        adds,
    };
    let kernel = gpu.kernel(&key, gpu.profile().group_size(), |b| key.write(b))?;

    let mut arguments = Arguments::new();
    arguments.region(x.region(), Access::Write);
    arguments.region(indices.region(), Access::Read);
    arguments.region(values.region(), Access::Read);
    for word in [values.len(), x.shape()[axis], x.strides()[axis] as usize] {
        arguments.scalar(word as isize as u64);
    }
    nest.axes
        .iter()
        .for_each(|it| arguments.axis(it.len as u64, it.strides));
    let groups = values.len().div_ceil(kernel.group_size());
    // SAFETY: the nest stays within the operands, each index is checked, and `x` is exclusive.
    unsafe { gpu.launch(&kernel, groups as u64, &mut arguments) }
}

impl Scatter {
    fn write(&self, b: &Builder) {
        let x = b.buffer(self.element, Access::Write);
        let [indices, values] = [self.index, self.element].map(|ty| b.buffer(ty, Access::Read));
        let [count, len, stride] = [Type::I64, Type::U64, Type::I64].map(|ty| b.scalar(ty));
        let (axes, thread) = (b.axes(self.rank, 3), b.global_thread());
        b.when(thread.lt(count), || {
            let at = coordinates(&axes, thread);
            let [slice, index, value] =
                [0, 1, 2].map(|track| offset(count.alike(0), &axes, &at, track));
            let index = indices.load(index).cast(Type::I64);
            b.when(index.cast(Type::U64).lt(len), || {
                let (to, value) = (slice + index * stride, values.load(value));
                match self.adds {
                    true => _ = x.atomic(BinaryOp::Add, to, value),
                    false => x.store(to, value),
                }
            });
        });
    }
}
