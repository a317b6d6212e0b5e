//! What each operation of the IR does to single values on the host.

mod maths;
mod register;

pub(crate) use register::Register;
