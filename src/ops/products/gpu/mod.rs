//! Products on a launcher: in its own BLAS, or else in our tiled kernel or the fused reduction.

mod alone;
mod frame;
mod library;
mod team;

use super::plan::{A, B, C, Plan, Scale, Triple};
use crate::buffer::{RawBuffer, View, ViewMut};
use crate::compute::ir::Type;
use crate::compute::reduce::Sum;
use crate::compute::{Compute, Number, Register, constant};
use crate::error::Result;
use crate::gpu::{Gpu, Processor};
use crate::layout::nest::Axis;
use crate::layout::{Layout, PerAxis};
use frame::{Class, Place};
use team::Team;

/// # Safety
/// The operands hold `T` in the device's context, have the shapes of a product, and are not empty.
/// `c` is exclusive.
pub(super) unsafe fn multiply<T: Number, D: Compute>(
    gpu: &Gpu<'_, D::Storage>,
    mut inputs: [&RawBuffer<D>; 2],
    c: &RawBuffer<D>,
    scale: Scale<T>,
) -> Result<()> {
    let mut plan = Plan::new(&inputs[A].layout, &inputs[B].layout, &c.layout);
    let is_dense = |side: Axis<Triple>| side.len == 1 || side.strides[C] == 1;
    if is_dense(plan.rows) && !is_dense(plan.columns) {
        plan.transpose(&mut inputs);
    }
    let (operands, element) = ([inputs[A], inputs[B], c], Type::of::<T>());
    let places = operands.map(|raw| (raw.region().storage(), raw.layout.offset()));
    let computed = scale.map(T::devbuf_widen);
    // SAFETY: the caller's promise, and the plan is these operands'.
    unsafe {
        let floats = computed.map(Register::convert);
        if element.is_float() && library::multiply(gpu, &plan, element, places, floats)? {
            return Ok(());
        }
        match fills_tiles(&plan) {
            true => in_tiles(gpu, &plan, element, places, computed.map(Register::to_raw)),
            false if const { matches!(Type::of::<T>(), Type::F16 | Type::BF16) } => {
                as_reduction::<T, f32, D>(&plan, operands, scale)
            }
            false => as_reduction::<T, T, D>(&plan, operands, scale),
        }
    }
}

/// Whether the tiled kernel would have enough to do. It never shares the depth among groups.
fn fills_tiles(plan: &Plan) -> bool {
    let (rows, columns) = (plan.rows.len, plan.columns.len);
    let outputs = plan.batch.len() * rows * columns;
    rows.min(columns) > 4 && rows * columns > 128 && outputs >= plan.depth.len / 4
}

/// Launches the tiled kernel. `bits` are those of the factors in the computed type.
///
/// # Safety
/// The places are the plan's operands, of this type and in the device's context. `c` is exclusive.
unsafe fn in_tiles<S>(
    gpu: &Gpu<'_, S>,
    plan: &Plan,
    element: Type,
    places: [Place<'_, S>; 3],
    bits: Scale<u64>,
) -> Result<()> {
    let class = Class {
        element,
        batch_rank: plan.batch.axes.len(),
        has_beta: bits.beta.is_some(),
    };
    let profile = gpu.profile();
    let (kernel, sides) = match profile.processor {
        Processor::Cpu => (
            gpu.kernel(&class, 1, |b| alone::write(b, class))?,
            alone::SIDES,
        ),
        Processor::Gpu => {
            let team = Team::new(plan, element, profile.compute_units);
            let kernel = gpu.kernel(&(class, team), Team::THREADS, |b| team.write(b, class))?;
            let sides = team.sides(kernel.group_size());
            (kernel, sides)
        }
    };
    let (mut arguments, tiles) = frame::arguments(plan, places, bits, sides);
    // SAFETY: the kernel reads within the plan's axes, and writes each element of `c` from one thread.
    unsafe { gpu.launch(&kernel, tiles, &mut arguments) }
}

/// Has the fused reduction sum the terms, in `U`.
///
/// # Safety
/// As for [`multiply`], and the operands are the plan's.
unsafe fn as_reduction<T: Number, U: Number, D: Compute>(
    plan: &Plan,
    operands: [&RawBuffer<D>; 3],
    scale: Scale<T>,
) -> Result<()> {
    let mut axes: Vec<_> = plan.batch.axes.iter().rev().collect();
    axes.extend([&plan.rows, &plan.columns, &plan.depth]);
    let along = |track: usize, rank: usize| {
        let sizes = axes[..rank]
            .iter()
            .map(|axis| (axis.len, axis.strides[track]));
        let (shape, strides): (PerAxis<_>, PerAxis<_>) = sizes.unzip();
        let (raw, layout) = (operands[track], Layout::strided::<T>(&shape, &strides));
        layout.map(|layout| raw.with_layout(layout.with_offset(raw.layout.offset())))
    };
    let depth = axes.len() - 1;
    // SAFETY: each view has the elements of its operand, and those of `c` once each.
    let (a, b, mut c) = unsafe {
        (
            View::<T, D>::from_raw(along(A, depth + 1)?),
            View::<T, D>::from_raw(along(B, depth + 1)?),
            ViewMut::<T, D>::from_raw(along(C, depth)?),
        )
    };
    let sums = a.zip_map_reduce_axis(&b, Sum, depth, |a, b| a.cast::<U>() * b.cast::<U>())?;
    let Scale { alpha, beta } = scale.map(|factor| constant(factor).cast::<U>());
    match beta {
        Some(beta) => {
            c.zip_map_in_place(&sums, |c, sum| (sum * alpha + c.cast::<U>() * beta).cast())
        }
        None => sums.map_into(&mut c, |sum| (sum * alpha).cast()),
    }
}
