//! The two loops that are compiled for each kernel.
//!
//! The *dense* one may be *hasty*, so that it vectorises: it takes the shortcuts of functions such as
//! `sin`, and notes only that a shortcut or an index was wrong. The *general* one then starts again.

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::slice;

use super::instances::{Instances, Manner};
use super::target::run_body;
use crate::compute::ir::Type;
use crate::kernel::signature::{Kind, Parameter, Signature};
use crate::kernel::support::target::Kernel;
use crate::simd::{Isa, Simd, Vectorise};

/// Runs instances, and gives whether any went wrong.
///
/// # Safety
/// They are [valid](Instances) for the kernel, and for the dense loop they are [dense](Manner).
type Loop = unsafe fn(Isa, &Instances<'_>) -> bool;

pub(in crate::kernel) struct Loops {
    pub(super) signature: &'static Signature,
    dense: Loop,
    general: Loop,
    is_hasty: bool,
    /// A bit for each element that must be staged: an `f16`, or an output whose old value a wrong
    /// shortcut could spoil.
    pub(super) staged: u32,
}

impl Loops {
    pub(in crate::kernel) const fn of<K: Kernel>() -> Self {
        let (signature, manner) = (K::SIGNATURE, const { dense_manner(K::SIGNATURE) });
        let (mut staged, mut slot) = (0, 0);
        while slot < signature.parameters.len() {
            let Parameter { kind, format, .. } = signature.parameters[slot];
            let is_kept =
                matches!(kind, Kind::ElementMut) && signature.overwritten >> slot & 1 == 0;
            let is_half = kind.is_element() && matches!(format.ty, Type::F16);
            staged |= ((is_half || is_kept && manner.takes_shortcuts) as u32) << slot;
            slot += 1;
        }
        Self {
            signature,
            dense: run::<K, true>,
            general: if const { needs_general_loop(K::SIGNATURE) } {
                run::<K, false>
            } else {
                run::<K, true>
            },
            is_hasty: manner.is_hasty,
            staged,
        }
    }

    /// Runs `instances`, and leaves the first failure in them. It calls `restore` before it starts again.
    ///
    /// # Safety
    /// They are [valid](Instances) for the kernel, and `is_dense` is true only if they are.
    #[inline]
    pub(super) unsafe fn run(
        &self,
        isa: Isa,
        instances: &Instances<'_>,
        is_dense: bool,
        restore: impl Fn(),
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            if !is_dense {
                (self.general)(isa, instances);
            } else if (self.dense)(isa, instances) && self.is_hasty {
                restore();
                (self.general)(isa, instances);
            }
        }
    }
}

/// Whether any `&mut T` keeps something of its old value, and whether any other output does.
const fn kept_outputs(signature: &Signature) -> (bool, bool) {
    let (mut slot, mut kept) = (0, (false, false));
    while slot < signature.parameters.len() {
        let is_kept = signature.overwritten >> slot & 1 == 0;
        match signature.parameters[slot].kind {
            Kind::ElementMut => kept.0 |= is_kept,
            Kind::RowMut => kept.1 |= is_kept,
            Kind::Atomics(..) => kept.1 = true,
            _ => {}
        }
        slot += 1;
    }
    kept
}

const fn dense_manner(signature: &Signature) -> Manner {
    let takes_shortcuts = match kept_outputs(signature) {
        (false, false) => signature.may_have_shortcuts,
        // Only these functions gain enough to repay saving the elements.
        (true, false) => signature.has_angles,
        _ => false,
    };
    // A serial loop or an atomic is not vectorised, and a branch is then the cheapest check.
    let is_serial = !signature.has_lanes && (signature.has_loops || signature.has_atomics());
    let is_hasty =
        takes_shortcuts || !is_serial && !signature.reads_outputs && !is_always_dense(signature);
    let is_elementwise = !is_serial && !signature.has_lanes;
    let is_unrolled = is_serial && !signature.has_loops && signature.cost <= 16;
    Manner {
        is_dense: true,
        is_hasty,
        can_give_up: takes_shortcuts
            || is_hasty && matches!(kept_outputs(signature), (false, false)),
        takes_shortcuts,
        is_unrolled,
        probed: if is_elementwise && signature.axes > 0 {
            signature.probed
        } else {
            0
        },
        can_stream: is_elementwise
            && matches!(signature.overwritten.checked_shr(signature.first_output().0 as u32), Some(bits) if bits & 1 == 1),
    }
}

const fn needs_general_loop(signature: &Signature) -> bool {
    dense_manner(signature).is_hasty || !is_always_dense(signature)
}

const fn is_always_dense(signature: &Signature) -> bool {
    let mut slot = 0;
    while slot < signature.parameters.len() && signature.parameters[slot].kind.own_rank() == 0 {
        slot += 1;
    }
    slot == signature.parameters.len() && signature.axes == 0
}

/// # Safety
/// See [`Loop`].
unsafe fn run<K: Kernel, const DENSE: bool>(isa: Isa, instances: &Instances<'_>) -> bool {
    let (slot, size) = const { K::SIGNATURE.first_output() };
    let out = match instances.slots.get(slot) {
        // SAFETY: the elements of an output are dense and exclusive, and are reached only through this.
        Some(output) => unsafe {
            slice::from_raw_parts_mut(output.first.cast(), instances.len * size)
        },
        None => &mut [],
    };
    let has_failed = Cell::new(false);
    isa.run(Work::<K, DENSE>(instances, &has_failed, PhantomData), out);
    has_failed.get()
}

/// Only [`run`] makes one, so its contract holds.
struct Work<'a, K, const DENSE: bool>(&'a Instances<'a>, &'a Cell<bool>, PhantomData<K>);

impl<K: Kernel, const DENSE: bool> Vectorise for Work<'_, K, DENSE> {
    type Item = u8;

    #[inline(always)]
    fn run<S: Simd>(self, out: &mut [MaybeUninit<u8>]) {
        let manner = const {
            if DENSE {
                dense_manner(K::SIGNATURE)
            } else {
                Manner::GENERAL
            }
        };
        let (instances, out) = (self.0, out.as_mut_ptr().cast());
        // SAFETY: the type's invariant.
        self.1
            .set(unsafe { run_body::<K, S>(instances, out, manner) });
    }
}
