//! Runs instances a block at a time, with some of their elements in the nearest cache.
//!
//! That is where an `f16` is widened, which the compiler cannot vectorise well. It is also where an
//! output is written if its old value may be needed again.

use smallvec::SmallVec;

use super::instances::{Instances, Slot};
use super::loops::Loops;

use crate::compute::ir::Type;
use crate::kernel::signature::{Kind, Parameter};
use crate::layout::per_axis;
use crate::simd::halves::{Format, narrow_all, widen_all};
use crate::simd::{CACHE_LINE, Isa};

const BLOCK: usize = 1024;

/// An element parameter's place in the scratch memory.
struct Stage {
    slot: usize,
    parameter: Parameter,
    offset: usize,
    is_read: bool,
}

impl Stage {
    /// # Safety
    /// Both have room for `len` elements, in their own types, and those at `own` are initialised.
    unsafe fn fetch(&self, isa: Isa, own: *mut u8, staged: *mut u8, len: usize) {
        let format = self.parameter.format;
        // SAFETY: the caller's promise.
        unsafe {
            match format.ty {
                _ if !self.is_read => {}
                Type::F16 => widen_all(
                    isa,
                    Format::F16,
                    own.cast(),
                    staged.cast(),
                    len * format.parts,
                ),
                _ => staged.copy_from_nonoverlapping(own, len * format.size()),
            }
        }
    }

    /// # Safety
    /// Both have `len` initialised elements. If the parameter is an output, those at `own` are
    /// exclusive.
    unsafe fn deliver(&self, isa: Isa, own: *mut u8, staged: *mut u8, len: usize) {
        let format = self.parameter.format;
        // SAFETY: the caller's promise.
        unsafe {
            match format.ty {
                _ if self.parameter.kind != Kind::ElementMut => {}
                Type::F16 => narrow_all(
                    isa,
                    Format::F16,
                    staged.cast(),
                    own.cast(),
                    len * format.parts,
                ),

                _ => own.copy_from_nonoverlapping(staged, len * format.size()),
            }
        }
    }
}

/// # Safety
/// As for [`Loops::run`], but `f16` elements are still that.
#[inline(never)]
pub(super) unsafe fn run(loops: &Loops, isa: Isa, all: &Instances<'_>, is_dense: bool) {
    let (signature, block, mut bytes) = (loops.signature, all.len.min(BLOCK), 0);
    let parameters = signature.parameters.iter().copied().enumerate();
    let stages = parameters
        .filter(|(slot, _)| loops.staged >> slot & 1 == 1)
        .map(|(slot, parameter)| {
            let offset = bytes;
            bytes += (block * parameter.loop_format().size()).next_multiple_of(CACHE_LINE);
            let is_read = signature.overwritten >> slot & 1 == 0;
            Stage {
                slot,
                parameter,
                offset,
                is_read,
            }
        });
    let stages = SmallVec::<[_; 8]>::from_iter(stages);
    let mut memory = SmallVec::<[u8; 8192]>::new();
    memory.resize(bytes + CACHE_LINE, 0);
    let scratch = memory
        .as_mut_ptr()
        .wrapping_add(memory.as_ptr().align_offset(CACHE_LINE));
    let (mut slots, mut position) = (
        SmallVec::<[Slot<'_>; 8]>::from_slice(all.slots),
        per_axis(all.position),
    );

    for start in (0..all.len).step_by(block) {
        let len = block.min(all.len - start);
        let own = |slot: usize| {
            let (Slot { first, step, .. }, size) =
                (all.slots[slot], signature.parameters[slot].format.size());
            first.wrapping_offset(step * (start * size) as isize)
        };
        (0..slots.len()).for_each(|slot| slots[slot].first = own(slot));
        stages
            .iter()
            .for_each(|stage| slots[stage.slot].first = scratch.wrapping_add(stage.offset));
        if let Some(coordinate) = position.get_mut(all.axis) {
            *coordinate = all.position[all.axis] + start;
        }
        let instances = Instances {
            slots: &slots,
            len,
            position: &position,
            ..*all
        };
        // SAFETY: these are some of the caller's instances, and each stage is aligned, initialised
        // and a block long.
        unsafe {
            let fetch = || {
                stages
                    .iter()
                    .for_each(|it| it.fetch(isa, own(it.slot), slots[it.slot].first, len))
            };
            fetch();
            loops.run(isa, &instances, is_dense, fetch);
            stages
                .iter()
                .for_each(|it| it.deliver(isa, own(it.slot), slots[it.slot].first, len));
        }
    }
}
