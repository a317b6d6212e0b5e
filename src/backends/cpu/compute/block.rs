//! Brings operands to an expression, and takes its results away, one block at a time.

use std::mem::MaybeUninit;
use std::{ptr, slice};

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::super::prefetch::Prefetcher;
use super::Job;
use super::operand::{Operand, Walk};
use crate::compute::host::{INDEX_SLOT, Inputs};
use crate::compute::ir::Type;

/// Elements in a block: enough to hide the bookkeeping, and few enough to stay in the L1 cache.
pub(super) const BLOCK: usize = 1024;

/// Rows at least this long are used where they lie, and shorter ones are packed together.
const LONG_ROW: usize = 64;

/// Room for a block of any element type.
#[repr(C, align(64))]
struct Block([u64; BLOCK]);

/// All that one thread needs, on its stack.
#[repr(C)]
pub(super) struct Scratch {
    inputs: [Block; INDEX_SLOT + 1],
    values: Block,
    halves: [u16; BLOCK],
}

/// A job's inputs, in the order that it visits them.
pub(super) struct Sources<'a> {
    job: &'a Job<'a>,
    inputs: [Option<Operand<'a>>; INDEX_SLOT],
    index: Option<Walk>,
}

impl<'a> Sources<'a> {
    pub(super) fn new(job: &'a Job<'a>, order: &[usize]) -> Self {
        let mut inputs = [const { None }; INDEX_SLOT];
        for (input, array) in inputs.iter_mut().zip(&job.inputs) {
            if let Some(array) = array {
                *input = Some(Operand::new(*array, order));
            }
        }
        Self {
            job,
            inputs,
            index: job
                .evaluator
                .reads(INDEX_SLOT)
                .then(|| Walk::of_index(job.shape, order)),
        }
    }

    /// The length of row that blocks should not straddle, if they are to need no packing.
    pub(super) fn row_len(&self, output: &Operand<'_>) -> usize {
        let operands = self.inputs.iter().flatten().chain([output]);
        let rows = operands.map(|operand| operand.walk.row.len);
        rows.filter(|&len| len >= LONG_ROW)
            .min()
            .unwrap_or(usize::MAX)
    }

    /// The length of a long row that crosses an input's memory, as a transpose's rows do.
    pub(super) fn crossed_row_len(&self) -> Option<usize> {
        let mut walks = self.inputs.iter().flatten().map(|input| &input.walk);
        let crossed = walks.find(|walk| walk.row.len > 4 * LONG_ROW && walk.is_transposed());
        crossed.map(|walk| walk.row.len)
    }

    /// The inputs for `len` positions, if all can be read where they lie and have elements of `size`.
    #[inline]
    pub(super) fn in_place(&self, position: usize, len: usize, size: usize) -> Option<Inputs> {
        let mut inputs: Inputs = [ptr::null(); _];
        for (input, operand) in inputs.iter_mut().zip(&self.inputs) {
            if let Some(operand) = operand {
                let is_plain = !is_half(operand.ty()) && operand.ty().size() == size;
                *input = operand.adjacent(position, len).filter(|_| is_plain)?;
            }
        }
        self.index.is_none().then_some(inputs)
    }

    pub(super) fn reader(&'a self, scratch: &'a mut MaybeUninit<Scratch>) -> Reader<'a> {
        Reader {
            sources: self,
            scratch: scratch.as_mut_ptr(),
            repeated: [(0, 0); INDEX_SLOT],
        }
    }
}

/// Evaluates blocks of the expression on one thread.
pub(super) struct Reader<'a> {
    sources: &'a Sources<'a>,
    scratch: *mut Scratch,
    /// For each input, the offset of the one element that its block repeats, and how many times.
    repeated: [(isize, usize); INDEX_SLOT],
}

impl Reader<'_> {
    /// Computes `len` values from `position` into `out`.
    ///
    /// # Safety
    /// The job may be run, the positions are within its shape, and `len` is 1 to [`BLOCK`].
    /// `out` is aligned, writable for `len` values and apart from the inputs.
    #[inline]
    pub(super) unsafe fn evaluate_into(&mut self, position: usize, len: usize, out: *mut u8) {
        let job = self.sources.job;
        // SAFETY: `inputs` gives what the expression reads; the rest is the caller's promise.
        unsafe {
            job.evaluator
                .run(job.isa, &self.inputs(position, len), out, len)
        };
    }

    /// The address of `len` values from `position`, which is good until the next call.
    ///
    /// # Safety
    /// As for `evaluate_into`.
    #[inline]
    pub(super) unsafe fn evaluate(&mut self, position: usize, len: usize) -> *mut u8 {
        // SAFETY: the same contract, and the block has room for any values.
        unsafe {
            let values = (&raw mut (*self.scratch).values).cast();
            self.evaluate_into(position, len, values);
            values
        }
    }

    /// As `evaluate`, but an input that needs no computing is not copied.
    ///
    /// # Safety
    /// As for `evaluate`.
    #[inline]
    pub(super) unsafe fn values(&mut self, position: usize, len: usize) -> *const u8 {
        // SAFETY: the same contract.
        unsafe {
            if self.sources.job.evaluator.is_first_input() {
                self.inputs(position, len)[0]
            } else {
                let (job, inputs) = (self.sources.job, self.inputs(position, len));
                let values = (&raw mut (*self.scratch).values).cast();
                job.evaluator.run(job.isa, &inputs, values, len);
                // Otherwise nothing would be loading while the caller combines these values.
                let prefetcher = Prefetcher::of_this_processor();
                for (input, array) in inputs.iter().zip(&job.inputs) {
                    if let Some(array) = array {
                        let bytes = len * array.ty.size();
                        prefetcher.now(input.wrapping_add(bytes), bytes / 4);
                    }
                }
                values
            }
        }
    }

    /// The arrays that the expression reads for these positions, good until the next call.
    ///
    /// # Safety
    /// As for `evaluate`.
    #[inline]
    pub(super) unsafe fn inputs(&mut self, position: usize, len: usize) -> Inputs {
        let mut inputs: Inputs = [ptr::null(); _];
        for (slot, operand) in self.sources.inputs.iter().enumerate() {
            let Some(operand) = operand else { continue };
            inputs[slot] = match operand.adjacent(position, len) {
                Some(address) if !is_half(operand.ty()) => address,
                // SAFETY: the same contract.
                _ => unsafe { self.pack(slot, operand, position, len) },
            };
        }
        if let Some(walk) = &self.sources.index {
            let block = self.block(INDEX_SLOT).cast::<i64>();
            walk.for_each_part(position, len, |offset, done, count| {
                for i in 0..count {
                    // SAFETY: `done + i` is below `len`, which fits the block.
                    unsafe {
                        block
                            .add(done + i)
                            .write((offset + i as isize * walk.row.stride) as i64)
                    };
                }
            });
            inputs[INDEX_SLOT] = block.cast();
        }
        inputs
    }

    /// Fills an input's block with its elements, in their computed type.
    ///
    /// # Safety
    /// As for `evaluate`.
    unsafe fn pack(
        &mut self,
        slot: usize,
        operand: &Operand<'_>,
        position: usize,
        len: usize,
    ) -> *mut u8 {
        let block = self.block(slot);
        if operand.walk.row.stride == 0 {
            let (held, count) = self.repeated[slot];
            self.repeated[slot] = match operand.walk.within_row(position, len) {
                Some(offset) if offset == held && len <= count => return block,
                Some(offset) => (offset, len),
                None => (0, 0),
            };
        }
        // SAFETY: the caller's positions exist, and the scratch arrays are ours and long enough.
        unsafe {
            if is_half(operand.ty()) {
                let halves = operand.adjacent(position, len).unwrap_or_else(|| {
                    let halves = (&raw mut (*self.scratch).halves).cast();
                    operand.transfer::<false>(position, len, halves);
                    halves
                });
                widen(operand.ty(), halves, block.cast(), len);
            } else {
                operand.transfer::<false>(position, len, block);
            }
        }
        block
    }

    #[inline]
    fn block(&self, slot: usize) -> *mut u8 {
        // SAFETY: the scratch outlives `self`, and no reference to it is made.
        unsafe { (&raw mut (*self.scratch).inputs[slot]).cast() }
    }
}

#[inline]
pub(super) fn is_half(ty: Type) -> bool {
    ty != ty.computed()
}

/// # Safety
/// `from` is an array of `len` elements of the 16-bit `ty`, and `to` has room for `len`.
unsafe fn widen(ty: Type, from: *const u8, to: *mut f32, len: usize) {
    // SAFETY: the caller's promise. The target is zeroed because a slice must be initialised.
    unsafe {
        to.write_bytes(0, len);
        let to = slice::from_raw_parts_mut(to, len);
        if ty == Type::F16 {
            slice::from_raw_parts(from.cast::<f16>(), len).convert_to_f32_slice(to);
        } else {
            slice::from_raw_parts(from.cast::<bf16>(), len).convert_to_f32_slice(to);
        }
    }
}

/// Stores `len` values, in their computed type, as the output's elements from `position`.
///
/// # Safety
/// Those elements exist and are the caller's to write. `values` is an array of 1 to [`BLOCK`]
/// that is apart from them.
pub(super) unsafe fn store(output: &Operand<'_>, position: usize, len: usize, values: *mut u8) {
    if !is_half(output.ty()) {
        // SAFETY: the same contract.
        return unsafe { output.transfer::<true>(position, len, values) };
    }
    // SAFETY: 16-bit floats are computed as `f32`.
    let values = unsafe { slice::from_raw_parts(values.cast::<f32>(), len) };
    let halves = &mut [0u16; BLOCK][..len];
    if output.ty() == Type::F16 {
        bytemuck::cast_slice_mut::<_, f16>(halves).convert_from_f32_slice(values);
    } else {
        bytemuck::cast_slice_mut::<_, bf16>(halves).convert_from_f32_slice(values);
    }
    // SAFETY: `halves` holds `len` elements of the output's type.
    unsafe { output.transfer::<true>(position, len, halves.as_mut_ptr().cast()) };
}
