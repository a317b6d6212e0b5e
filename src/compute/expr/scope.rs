//! Where the leaves of a tree get their values, for one element.

use super::identity::Identity;
use crate::compute::scalar::Register;

/// The kinds of shortcut, one bit each. The second only multiplies, for the powers that allow it.
pub(in crate::compute) const USUAL_OPERANDS: u8 = 1;
pub(in crate::compute) const SMALL_POWERS: u8 = 2;

/// The inputs and variables that a node can see.
pub trait Scope: Copy {
    /// The types that have a variable here, one bit each.
    const BOUND_TYPES: u32;
    /// The kinds of shortcut that functions take. They pass the outcomes to [`Self::accept`].
    const SHORTCUTS: u8;

    /// Gives back a shortcut's result, and remembers if it was not right.
    fn accept<R>(&self, outcome: (R, bool)) -> R;

    fn input<R: Register>(&self, slot: usize) -> R;

    /// The variable called `name`; failing that, the outermost of its type, or zero.
    ///
    /// The fallback means that a lone variable is found with no comparison at all.
    fn variable<R: Register>(&self, name: Identity) -> R;
}

/// A scope with one more variable.
#[derive(Clone, Copy)]
pub struct Binding<V, S> {
    pub name: Identity,
    pub value: V,
    pub outer: S,
}

impl<V: Register, S: Scope> Scope for Binding<V, S> {
    const BOUND_TYPES: u32 = S::BOUND_TYPES | 1 << V::TYPE as u32;
    const SHORTCUTS: u8 = S::SHORTCUTS;

    #[inline(always)]
    fn accept<R>(&self, outcome: (R, bool)) -> R {
        self.outer.accept(outcome)
    }

    #[inline(always)]
    fn input<R: Register>(&self, slot: usize) -> R {
        self.outer.input(slot)
    }

    #[inline(always)]
    fn variable<R: Register>(&self, name: Identity) -> R {
        let same_type = const { V::TYPE as u32 == R::TYPE as u32 };
        let outermost = const { S::BOUND_TYPES & 1 << R::TYPE as u32 == 0 };
        if same_type && (outermost || name == self.name) {
            R::from_raw(self.value.to_raw())
        } else {
            self.outer.variable(name)
        }
    }
}
