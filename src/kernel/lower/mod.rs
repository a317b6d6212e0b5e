//! Runs kernels on a device that launches the device IR.
//!
//! A body is lowered twice. The first time is only a survey. With the arguments that makes a plan,
//! which says what can go unchecked and how threads share the work.

mod code;
mod instance;
mod lowering;
mod plan;
mod report;
mod run;
mod survey;
mod target;

pub(super) use run::{Lower, run};
