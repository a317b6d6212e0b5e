//! The ways in which an instance can fail.

/// What a number was too large for.
#[derive(Clone, Copy)]
pub(super) enum Fault {
    /// One of the axes of a parameter that an instance indexes.
    Index { slot: usize, axis: usize },
    /// A fixed array of this length.
    Local(usize),
    /// The rank, in `position`.
    Axis,
    /// The step of a range is 0.
    Step,
}

impl Fault {
    /// As a device reports it. It is never 0.
    #[inline(always)]
    pub(super) fn code(self) -> u32 {
        match self {
            Self::Index { slot, axis } => (slot << 16 | axis << 3 | 1) as u32,
            Self::Local(len) => (len << 3 | 2) as u32,
            Self::Axis => 3,
            Self::Step => 4,
        }
    }

    pub(super) fn from_code(code: u32) -> Option<Self> {
        let code = code as usize;
        Some(match code & 7 {
            0 => return None,
            1 => Self::Index {
                slot: code >> 16,
                axis: (code & 0xffff) >> 3,
            },
            2 => Self::Local(code >> 3),
            3 => Self::Axis,
            _ => Self::Step,
        })
    }
}

/// A fault, and the number that caused it.
#[derive(Clone, Copy)]
pub(super) struct Failure(pub(super) Fault, pub(super) u64);
