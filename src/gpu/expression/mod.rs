//! Maps and reductions in the device IR, which give every [`Launcher`](super::Launcher) `Compute`.
//!
//! `plan` sorts a task into a layout class, `map` and `reduce` write and launch the kernel of a
//! program and a class, and `tracks` is what those two share.

mod class;
mod map;
mod plan;
mod reduce;
mod run;
mod shares;
mod tracks;
