//! What the product's kernel does on any processor: it takes its arguments, finds its tile of `c`, and
//! reads and writes elements.

use crate::compute::ir::Type;
use crate::device::Access;
use crate::gpu::axes::{coordinates, moved};
use crate::gpu::{Arguments, Builder, Memory, Value};
use crate::ops::products::plan::{A, B, C, Plan, Scale};

/// What a kernel is compiled for. Lengths, strides and factors are arguments.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Class {
    pub(super) element: Type,
    pub(super) batch_rank: usize,
    pub(super) has_beta: bool,
}

/// An operand's storage, and the byte at which its first element is.
pub(super) type Place<'a, S> = (&'a S, usize);

/// The arguments for [`Frame::declare`], and how many tiles of these `sides` there are.
pub(super) fn arguments<'a, S>(
    plan: &Plan,
    places: [Place<'a, S>; 3],
    bits: Scale<u64>,
    sides: [usize; 2],
) -> (Arguments<'a, S>, u64) {
    let mut arguments = Arguments::new();
    for ((storage, start), access) in places.into_iter().zip(ACCESS) {
        arguments.buffer(storage, start, access);
    }
    let down = plan.rows.len.div_ceil(sides[0]) as u64;
    let across = plan.columns.len.div_ceil(sides[1]) as u64;
    arguments.axis(across, plan.columns.strides);
    arguments.axis(down, plan.rows.strides);
    for axis in &plan.batch.axes {
        arguments.axis(axis.len as u64, axis.strides);
    }
    let lens = [plan.rows, plan.columns, plan.depth].map(|axis| axis.len as u64);
    let steps = [A, B].map(|track| plan.depth.strides[track] as u64);
    let factors = bits.beta.into_iter().chain([bits.alpha]);
    for word in lens.into_iter().chain(steps).chain(factors) {
        arguments.scalar(word);
    }
    (arguments, across * down * plan.batch.len() as u64)
}

const ACCESS: [Access; 3] = [Access::Read, Access::Read, Access::Write];

/// The *lines* of an input that a tile needs: rows of `a`, or columns of `b`. Numbers are `I64`.
#[derive(Clone, Copy)]
pub(super) struct Lines<'b> {
    memory: Memory<'b>,
    first: Value<'b>,
    stride: Value<'b>,
    depth_stride: Value<'b>,
    /// How many there are before the tile or the matrix ends.
    pub(super) len: Value<'b>,
}

impl<'b> Lines<'b> {
    /// Where a line starts. One beyond the edge stands for the last, so reading it needs no branch.
    pub(super) fn start(&self, line: Value<'b>) -> Value<'b> {
        self.first + line.cast(Type::I64).min(self.len - 1) * self.stride
    }

    /// The element at `step` along the depth, of the line at `start`.
    pub(super) fn load(&self, start: Value<'b>, step: Value<'b>) -> Value<'b> {
        self.memory.load(start + step * self.depth_stride)
    }
}

/// The tile of the thread's group.
pub(super) struct Frame<'b> {
    /// Those of `a` and of `b`.
    pub(super) lines: [Lines<'b>; 2],
    pub(super) depth: Value<'b>,
    c: Memory<'b>,
    corner: Value<'b>,
    strides: [Value<'b>; 2],
    scale: Scale<Value<'b>>,
}

impl<'b> Frame<'b> {
    pub(super) fn declare(b: &'b Builder, class: Class, sides: [usize; 2]) -> Self {
        let memories = ACCESS.map(|access| b.buffer(class.element, access));
        let axes = b.axes(2 + class.batch_rank, 3);
        let [rows, columns, depth, along_a, along_b] = [(); 5].map(|()| b.scalar(Type::I64));
        let factor = || b.scalar(class.element.computed());
        let (beta, alpha) = (class.has_beta.then(factor), factor());

        let mut corner = coordinates(&axes, b.group());
        (corner[0], corner[1]) = (corner[0] * sides[1], corner[1] * sides[0]);
        let firsts = moved(&[depth.alike(0); 3], &axes, &corner);
        let lines = |track: usize, axis: usize, len: Value<'b>, depth_stride| Lines {
            memory: memories[track],
            first: firsts[track],
            stride: axes[axis].strides[track],
            depth_stride,
            len: (len - corner[axis]).min(sides[track]),
        };
        Self {
            lines: [lines(A, 1, rows, along_a), lines(B, 0, columns, along_b)],
            depth,
            c: memories[C],
            corner: firsts[C],
            strides: [axes[1].strides[C], axes[0].strides[C]],
            scale: Scale { alpha, beta },
        }
    }

    /// A sum of no terms.
    pub(super) fn zero(&self) -> Value<'b> {
        self.scale.alpha.alike(0)
    }

    /// Sets an element of `c` from that of `a b`. It must be within the edges.
    pub(super) fn store(&self, [row, column]: [Value<'b>; 2], sum: Value<'b>) {
        let place = self.corner + row * self.strides[0] + column * self.strides[1];
        let product = sum * self.scale.alpha;
        let with_old = |beta| product + self.c.load(place) * beta;
        self.c
            .store(place, self.scale.beta.map_or(product, with_old));
    }
}

/// `sum + a * b`.
pub(super) fn add_product<'b>(sum: Value<'b>, a: Value<'b>, b: Value<'b>) -> Value<'b> {
    match sum.ty().is_float() && sum.builder().profile().has_fma {
        true => a.mul_add(b, sum),
        false => sum + a * b,
    }
}
