//! Gathers and scatters in the device IR, with a thread for each element of the plain side.

use crate::buffer::View;
use crate::compute::ir::{BinaryOp, Type};
use crate::compute::{Compute, Integer, Number};
use crate::device::{Access, Layout};
use crate::error::Result;
use crate::gpu::axes::{coordinates, offset};
use crate::gpu::{Arguments, Builder};
use crate::layout::nest::{Axis, Nest};

/// What is done with an element of the plain side, and the one of the indexed side that its index names.
#[derive(Clone, Copy, Hash, PartialEq, Eq)]
pub(super) enum Move {
    /// An index out of range gives the default.
    Gather,
    /// It is skipped, in these two.
    Store,
    Add,
}

#[derive(Clone, Hash, PartialEq, Eq)]
struct Indirect {
    action: Move,
    element: Type,
    index: Type,
    rank: usize,
}

/// The loops over the plain side, in its memory order. The tracks are it, the indices, and the indexed
/// side at index 0. That has the plain side's shape with `axis` in place of some axes, or of none.
pub(super) fn nest([plain, indices, indexed]: [&Layout; 3], axis: usize) -> Nest<[isize; 3]> {
    let end = axis + plain.rank() + 1 - indexed.rank();
    let stride =
        |layout: &Layout, at: usize| layout.strides()[at] * isize::from(layout.shape()[at] > 1);
    let axes = (0..plain.rank()).rev().map(|at| {
        let own = match at {
            _ if at < axis => stride(indexed, at),
            _ if at < end => 0,
            _ => stride(indexed, at - end + axis + 1),
        };
        let strides = [plain.strides()[at], stride(indices, at), own];
        Axis {
            len: plain.shape()[at],
            strides,
        }
    });
    let mut nest = Nest::new([0; 3], axes);
    nest.follow(0);
    nest
}

/// `default` has the bits for [`Move::Gather`].
///
/// # Safety
/// The device is a launcher. The operands are in its context and are not empty, and broadcast to the
/// shapes that [`nest`] takes. The side that is written is exclusive, and to store, no index repeats.
pub(super) unsafe fn run<T: Number, I: Integer, D: Compute>(
    action: Move,
    plain: &View<'_, T, D>,
    indices: &View<'_, I, D>,
    (indexed, axis): (&View<'_, T, D>, usize),
    default: u64,
) -> Result<()> {
    let written = if action == Move::Gather {
        plain
    } else {
        indexed
    };
    let gpu = written
        .device()
        .devbuf_gpu()
        .expect("the device is a launcher");
    let regions = [plain.region(), indices.region(), indexed.region()];
    let nest = nest(regions.map(|region| region.layout()), axis);
    let key = Indirect {
        action,
        element: Type::of::<T>(),
        index: Type::of::<I>(),
        rank: nest.axes.len(),
    };
    let kernel = gpu.kernel(&key, gpu.profile().group_size(), |b| key.write(b))?;

    let mut arguments = Arguments::new();
    for (region, access) in regions.into_iter().zip(key.accesses()) {
        arguments.region(region, access);
    }
    let (len, stride) = (indexed.shape()[axis], indexed.strides()[axis]);
    for word in [plain.len() as u64, len as u64, stride as u64, default] {
        arguments.scalar(word);
    }
    nest.axes
        .iter()
        .for_each(|it| arguments.axis(it.len as u64, it.strides));
    let groups = plain.len().div_ceil(kernel.group_size());
    // SAFETY: the caller's promise. The nest stays within the operands, and each index is checked.
    unsafe { gpu.launch(&kernel, groups as u64, &mut arguments) }
}

impl Indirect {
    fn accesses(&self) -> [Access; 3] {
        match self.action {
            Move::Gather => [Access::Write, Access::Read, Access::Read],
            Move::Store | Move::Add => [Access::Read, Access::Read, Access::Write],
        }
    }

    fn write(&self, b: &Builder) {
        let (types, accesses) = ([self.element, self.index, self.element], self.accesses());
        let [plain, indices, indexed] = [0, 1, 2].map(|at| b.buffer(types[at], accesses[at]));
        let [count, len, stride, default] =
            [Type::I64, Type::U64, Type::I64, self.element].map(|ty| b.scalar(ty));
        let (axes, thread) = (b.axes(self.rank, 3), b.global_thread());
        b.when(thread.lt(count), || {
            let at = coordinates(&axes, thread);
            let [own, index, slice] =
                [0, 1, 2].map(|track| offset(count.alike(0), &axes, &at, track));
            let index = indices.load(index).cast(Type::I64);
            let (is_within, other) = (index.cast(Type::U64).lt(len), slice + index * stride);
            match self.action {
                Move::Gather => b.branch(
                    is_within,
                    || plain.store(own, indexed.load(other)),
                    || plain.store(own, default),
                ),
                Move::Store => b.when(is_within, || indexed.store(other, plain.load(own))),
                Move::Add => b.when(is_within, || {
                    _ = indexed.atomic(BinaryOp::Add, other, plain.load(own))
                }),
            }
        });
    }
}
