//! Layout classes: all that a kernel's source depends on, apart from the program and the device.

use crate::compute::MAX_INPUTS;
use crate::compute::ir::ReduceOp;

/// A *track* is a number that moves by a stride along each axis. The first tracks are the element
/// offsets of the inputs, of which there are at most this many.
pub(super) const INPUTS: usize = MAX_INPUTS;
/// The track of the output's element offset.
pub(super) const OUTPUT: usize = INPUTS;
/// The track of [`Op::Index`](crate::compute::ir::Op::Index). As a track, it stays right when axes
/// are reordered or reversed.
pub(super) const INDEX: usize = OUTPUT + 1;
/// The track of the position that `ArgMin` and `ArgMax` report.
pub(super) const POSITION: usize = INDEX + 1;
pub(super) const TRACKS: usize = POSITION + 1;

/// How a track moves within a *slot*: the neighbours along one axis that a thread takes together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Step {
    /// The kernel has no such track.
    Unused,
    /// By one, and every whole slot is aligned for a single load or store.
    Vector,
    /// By one.
    Consecutive,
    /// Not at all.
    Repeated,
    /// By a stride that is passed at run time.
    Strided,
    /// Likewise, but its memory runs down the tile, so it passes through group memory.
    Crossed,
}

/// The shape of a kernel's loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Form {
    /// A map in which a thread stores its slot as one vector.
    VectorMap,
    /// A map in which a thread takes a few single elements, a group apart.
    ScatteredMap,
    /// A map in which a thread loops over one long slot.
    LoopMap,
    /// A map over tiles, since an input's memory runs across the output's.
    TiledMap,
    /// A reduction whose slots lie along a reduced axis, so that each feeds one output.
    Rows(ReduceOp),
    /// A reduction whose slots lie along a kept axis, so that each feeds several.
    Columns(ReduceOp),
}

/// A layout class. It holds no length, stride, offset or scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Class {
    pub(super) form: Form,
    /// The elements in a whole slot: a power of two.
    pub(super) width: usize,
    pub(super) steps: [Step; TRACKS],
    /// The number of axes that the output has, after merging. At least 1.
    pub(super) kept_rank: usize,
    /// The number of reduced axes, after merging. 0 for a map, and otherwise at least 1.
    pub(super) reduced_rank: usize,
    /// Whether the first input is read through the output's track.
    pub(super) in_place: bool,
}

impl Class {
    /// The tracks that the kernel has, in order.
    pub(super) fn tracks(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        let steps = self.steps;
        (0..TRACKS).filter(move |&track| steps[track] != Step::Unused)
    }
}
