//! What each operation of the IR does to single values on the host.

mod division;
mod maths;
mod narrow;
mod register;

pub(crate) use maths::coefficients;
pub(super) use narrow::DROPPED_BITS;
pub(crate) use register::Register;
