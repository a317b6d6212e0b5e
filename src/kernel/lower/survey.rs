//! What a first lowering finds out about a kernel, and the plan that the real one follows.

use std::any::TypeId;
use std::sync::Arc;

/// A number that is known at a launch.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Bound {
    Fixed(u64),
    /// The instances' length along an axis.
    Instances(usize),
    /// The length of one of the axes that an instance indexes.
    Length {
        slot: usize,
        axis: usize,
    },
}

/// It is the same for every plan.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Survey {
    /// Some indices need no check if the first of such a pair is at most the second.
    pub(super) comparisons: Vec<[Bound; 2]>,
    /// Whether any other needs one.
    pub(super) has_other_checks: bool,
    /// The length of each `across` and `fill` that lanes can share, if it is known.
    pub(super) shared_loops: Vec<Option<Bound>>,
    /// Whether a team works together in a branch or a loop, which other teams may not enter.
    pub(super) is_divergent: bool,
    /// How often a `RowMut` is read or written.
    pub(super) row_uses: usize,
    /// The group memory that each thread of a team needs.
    pub(super) exchanged_bytes: usize,
}

impl Survey {
    pub(super) const MAX_COMPARISONS: usize = u64::BITS as usize;
}

/// All that decides a kernel's source, and so the key of its cache.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Plan {
    pub(super) kernel: TypeId,
    pub(super) survey: Arc<Survey>,
    /// The axes of the nest of instances: at least one.
    pub(super) axes: usize,
    /// The instances' rank, if the kernel uses `position`. The nest then has their axes.
    pub(super) rank: Option<usize>,
    /// A bit for each slot whose elements are dense: along the nest's first axis, or its own last.
    pub(super) dense: u32,
    /// A bit for each comparison that holds.
    pub(super) proven: u64,
    pub(super) sharing: Sharing,
    pub(super) group_size: usize,
}

/// How threads and instances are matched. The size of a *share* is an argument.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Sharing {
    /// Each thread has one instance.
    Thread,
    /// Each thread has a share of them along the nest's first axis, which then counts those shares.
    Run,
    /// Each instance has a team of `1 << share`. If the kernel is divergent, that is a whole group.
    Team,
    /// Each share has its own copy of the atomic arrays, with room for this many elements.
    Batch(usize),
}

impl Plan {
    pub(super) fn can_fail(&self) -> bool {
        self.survey.has_other_checks
            || self.proven.count_ones() as usize != self.survey.comparisons.len()
    }

    pub(super) fn is_dense(&self, slot: usize) -> bool {
        self.dense >> slot & 1 == 1
    }
}
