//! Expressions that are written once and run on every backend.

pub(crate) mod prelude {}
