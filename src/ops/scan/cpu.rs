//! Scans on the CPU. Threads share the fibres, and floats are added and multiplied in `f64`.

use std::marker::PhantomData;

use crate::buffer::RawBuffer;
use crate::compute::host::Register;
use crate::compute::ir::{ReduceOp, Type};
use crate::compute::{Number, Reduction};
use crate::cpu::Cpu;
use crate::device::Device;
use crate::error::Result;
use crate::layout::nest::{Axis, Tracks};
use crate::ops::fibres::Fibres;
use crate::ops::host::{Located, on_host};

/// The most fibres that are walked side by side.
const BUNDLE: usize = 1024;

/// Offsets into the output, the input and the starts.
type Offsets = [isize; 3];

/// # Safety
/// The output, the input and the starts have one shape, which is not empty. The first is exclusive,
/// the first two hold `T`s, and the last `Bool`s if `SEGMENTED`.
pub(super) unsafe fn run<R: Reduction, T: Number, D: Device, const SEGMENTED: bool>(
    [out, x, starts]: [&RawBuffer<D>; 3],
    axis: usize,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        on_host("scan", out, [x, starts], |cpu, out, [x, starts]| {
            if const { Type::of::<T>().is_float() && matches!(R::OP, ReduceOp::Sum | ReduceOp::Product) }
            {
                Scan::<R, T, f64, SEGMENTED>([out, x, starts], PhantomData).run(cpu, axis)
            } else {
                Scan::<R, T, T::DevbufRegister, SEGMENTED>([out, x, starts], PhantomData)
                    .run(cpu, axis)
            }
        })
    }
}

/// Operands as [`run`] describes them, whose totals are kept as `Total`s.
#[derive(Clone, Copy)]
struct Scan<'a, R, T, Total, const SEGMENTED: bool>([Located<'a>; 3], PhantomData<(R, T, Total)>);

impl<R: Reduction, T: Number, Total: Register, const SEGMENTED: bool>
    Scan<'_, R, T, Total, SEGMENTED>
{
    /// # Safety
    /// As for [`run`].
    unsafe fn run(self, cpu: Cpu, axis: usize) -> Result<()> {
        let strides = self.0.map(|operand| operand.layout.strides());
        let mut fibres = Fibres::new(self.0[0].layout.shape(), axis, strides);
        let (bundle, along) = (fibres.take_bundle(), fibres.along);
        let count = fibres.across.len();
        let sharers = cpu.engine(along.len * 16).sharers(count * bundle.len);
        let width = bundle
            .len
            .div_ceil(sharers.div_ceil(count))
            .next_multiple_of(16)
            .min(BUNDLE);
        let pieces = bundle.len.div_ceil(width);
        let cost = along.len * bundle.len.min(width) * 16;
        cpu.engine(cost).share(count * pieces, &|tasks| {
            // Copies, which the compiler knows that no store changes.
            let (scan, along) = (self, along);
            // SAFETY: these are the operands' fibres, and only this thread has them.
            unsafe {
                if bundle.len == 1 {
                    match along.strides {
                        [1, 1, gap] => fibres.across.for_each(tasks, |&first| {
                            scan.walk(
                                first,
                                Axis {
                                    strides: [1, 1, gap],
                                    ..along
                                },
                            )
                        }),
                        _ => fibres
                            .across
                            .for_each(tasks, |&first| scan.walk(first, along)),
                    }
                    return Ok(());
                }
                let mut totals = [Total::from_raw(0); BUNDLE];
                for task in tasks {
                    let (mut first, start) =
                        (fibres.across.at(task / pieces), task % pieces * width);
                    first.advance(&bundle.strides, start as isize);
                    let totals = &mut totals[..width.min(bundle.len - start)];
                    scan.walk_bundle(first, along, bundle.strides, totals);
                }
            }
            Ok(())
        })
    }

    #[inline(always)]
    fn combine(before: Total, next: Total) -> Total {
        match R::OP {
            ReduceOp::Sum => before.add::<false>(next),
            ReduceOp::Product => before.mul::<false>(next),
            ReduceOp::Min => Register::min::<false>(before, next),
            _ => Register::max::<false>(before, next),
        }
    }

    /// # Safety
    /// `at` is a position of the operands.
    #[inline(always)]
    unsafe fn load(self, at: Offsets) -> Total {
        // SAFETY: the caller's promise.
        T::devbuf_widen(unsafe { *self.0[1].at(at[1]) }).convert()
    }

    /// # Safety
    /// `at` is a position of the operands, which no other thread has.
    #[inline(always)]
    unsafe fn store(self, at: Offsets, total: Total) -> Total {
        // SAFETY: the caller's promise. A total of the element's size has its type.
        unsafe {
            match size_of::<T>() == size_of::<Total>() {
                true => *self.0[0].at(at[0]) = total,
                false => *self.0[0].at(at[0]) = T::lit(total.convert()),
            }
        }
        total
    }

    /// Stores and gives the total at `at`.
    ///
    /// # Safety
    /// As for [`store`](Self::store).
    #[inline(always)]
    unsafe fn step(self, at: Offsets, before: Total) -> Total {
        // SAFETY: the caller's promise.
        unsafe {
            let (next, starts) = (self.load(at), SEGMENTED && *self.0[2].at::<u8>(at[2]) != 0);
            let total = std::hint::select_unpredictable(starts, next, Self::combine(before, next));
            self.store(at, total)
        }
    }

    /// # Safety
    /// A fibre starts at `first`, and no other thread has it.
    #[inline(always)]
    unsafe fn walk(self, first: Offsets, along: Axis<Offsets>) {
        let at = |position: usize| moved(first, along.strides, position);
        // Regrouping lets several steps be under way at once, but part of a product could overflow.
        let regroups = !(SEGMENTED || R::OP == ReduceOp::Product && Total::TYPE.is_float());
        let quads = if regroups { (along.len - 1) / 4 } else { 0 };
        // SAFETY: the caller's promise, and every position is less than the length.
        unsafe {
            let mut total = self.store(first, self.load(first));
            for quad in 0..quads {
                // Not `array::map`, which is five times slower wherever it is not inlined.
                let (next, mut values) = (4 * quad + 1, [total; 4]);
                for (step, value) in values.iter_mut().enumerate() {
                    *value = self.load(at(next + step));
                }
                for (step, &value) in Self::after(total, values).iter().enumerate() {
                    total = self.store(at(next + step), value);
                }
            }
            for position in 1 + 4 * quads..along.len {
                total = self.step(at(position), total);
            }
        }
    }

    /// The totals at each of some values, of which only the last step needs `before`.
    #[inline(always)]
    fn after(before: Total, mut values: [Total; 4]) -> [Total; 4] {
        // An extreme seldom changes, and testing for that is cheaper than minding NaN.
        let loses = |next: Total| match R::OP {
            ReduceOp::Min => before < next,
            ReduceOp::Max => before > next,
            _ => false,
        };
        if values.iter().fold(true, |all, &next| all & loses(next)) {
            return [before; 4];
        }
        for at in 1..4 {
            values[at] = Self::combine(values[at - 1], values[at]);
        }
        for own in &mut values {
            *own = Self::combine(before, *own);
        }
        values
    }

    /// # Safety
    /// A fibre for each total starts at `first`, `gaps` apart, and no other thread has them.
    unsafe fn walk_bundle(
        self,
        mut first: Offsets,
        along: Axis<Offsets>,
        gaps: Offsets,
        totals: &mut [Total],
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            for (fibre, total) in totals.iter_mut().enumerate() {
                let at = moved(first, gaps, fibre);
                *total = self.store(at, self.load(at));
            }
            for _ in 1..along.len {
                first.advance(&along.strides, 1);
                let mut row = |gaps| {
                    for (fibre, total) in totals.iter_mut().enumerate() {
                        *total = self.step(moved(first, gaps, fibre), *total);
                    }
                };
                match gaps {
                    [1, 1, gap] => row([1, 1, gap]),
                    _ => row(gaps),
                }
            }
        }
    }
}

#[inline(always)]
fn moved(mut offsets: Offsets, strides: Offsets, steps: usize) -> Offsets {
    offsets.advance(&strides, steps as isize);
    offsets
}
