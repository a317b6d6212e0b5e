//! Offers a product to the backend's BLAS, if its conventions can describe the strides.

use super::frame::Place;
use crate::compute::ir::Type;
use crate::error::{Error, Result};
use crate::gpu::{Gemm, GemmOperand, Gpu, trace};
use crate::layout::nest::Axis;
use crate::ops::products::OPERATION;
use crate::ops::products::plan::{A, B, C, Plan, Scale, Triple};

/// BLAS has one batch axis, and each position of any others takes a call. These many are always worth
/// it, and so are any number that each have so many terms, which hide the cost of a launch.
const FEW_CALLS: usize = 8;
const TERMS_PER_CALL: f64 = 1e7;

/// Says whether the library took the product.
///
/// # Safety
/// The places are the plan's operands, which hold this float in the device's context. `c` is exclusive.
pub(super) unsafe fn multiply<S>(
    gpu: &Gpu<'_, S>,
    plan: &Plan,
    element: Type,
    places: [Place<'_, S>; 3],
    scale: Scale<f64>,
) -> Result<bool> {
    let mut outer = plan.batch.clone();
    let longest = (0..outer.axes.len()).max_by_key(|&axis| outer.axes[axis].len);
    let batch = outer.take(longest.unwrap_or(0));
    let lens = [batch, plan.rows, plan.columns, plan.depth].map(|axis| axis.len as f64);
    if outer.len() > FEW_CALLS && lens.iter().product::<f64>() < TERMS_PER_CALL {
        return Ok(false);
    }
    // The plan has made `c` row-major if it can be, so BLAS finds the column-major `cᵀ = bᵀ aᵀ`.
    let describe = |at: Triple| {
        let operand = |track: usize| {
            let ((storage, start), [rows, columns]) = (places[track], plan.sides(track));
            let plain = leading_dimension(columns, rows, track);
            let transposed = || leading_dimension(rows, columns, track).filter(|_| track != C);
            Some(GemmOperand {
                storage,
                start: start.wrapping_add_signed(at[track] * element.size() as isize),
                is_transposed: plain.is_none(),
                leading_dimension: plain.or_else(transposed)?,
                batch_stride: batch.strides[track].try_into().ok()?,
            })
        };
        Some(Gemm {
            element,
            m: plan.columns.len,
            n: plan.rows.len,
            k: plan.depth.len,
            batch: batch.len,
            alpha: scale.alpha,
            beta: scale.beta.unwrap_or(0.0),
            a: operand(B)?,
            b: operand(A)?,
            c: operand(C)?,
        })
    };
    for position in 0..outer.len() {
        let Some(gemm) = describe(outer.at(position)) else {
            return Ok(false);
        };
        // SAFETY: it describes some of the matrices for which the caller vouches.
        match unsafe { gpu.gemm(&gemm) }? {
            Some(library) => trace::record(|| format!("// `matmul` ran in {library}.\n"), false),
            None if position == 0 => return Ok(false),
            None => {
                let reason = "the device's library took only a part of the batch";
                return Err(Error::unsupported(OPERATION, reason));
            }
        }
    }
    Ok(true)
}

/// The stride `across`, if `track` is dense `along` the other axis and its runs do not overlap.
fn leading_dimension(along: Axis<Triple>, across: Axis<Triple>, track: usize) -> Option<usize> {
    let pitch = match across.len {
        1 => along.len,
        _ => across.strides[track].try_into().ok()?,
    };
    ((along.len == 1 || along.strides[track] == 1) && pitch >= along.len).then_some(pitch)
}
