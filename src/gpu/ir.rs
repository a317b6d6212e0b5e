//! The device IR: what a [`Launcher`](super::Launcher) compiles, and its exact meaning.
//!
//! A [`Kernel`] is run by every *thread* of some equal *groups*, along one dimension. Threads and
//! groups run in any order. A group's threads are cut, in order, into *subgroups* of
//! [`Profile::subgroup_size`](super::Profile::subgroup_size).
//!
//! Each value is defined once, and is visible in the rest of its block and the blocks within that.
//! Whatever changes lives in an [`Array`]. Types, conversions on load and store, and scalar
//! operations are those of [`compute::ir`](crate::compute::ir).
//!
//! A kernel is always well typed, and a backend may assume that it has no data race, indexes within
//! its arrays, and reads nothing uninitialised. Later releases may add variants: answer those with
//! [`Error::Unsupported`](crate::Error::Unsupported).

use crate::compute::ir::{BinaryOp, Id, Op, Type};
use crate::device::Access;

/// The widest load or store, in bytes.
pub const VECTOR_BYTES: usize = 16;

/// A whole kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Kernel {
    /// The threads in every group: a power of two.
    pub group_size: usize,
    /// How many arguments it takes, each a `U64`. At least one.
    pub arguments: usize,
    /// Whether they are too many to pass by value. They are then all that one more buffer holds,
    /// after those of [`Space::Device`].
    pub has_arguments_in_buffer: bool,
    /// Every array. Those of [`Space::Device`] match a launch's buffers, in order.
    pub arrays: Vec<Array>,
    /// The type of each value, by [`Id::index`].
    pub values: Vec<Type>,
    /// What each thread does.
    pub body: Vec<Statement>,
}

impl Kernel {
    /// The type of the value `id`.
    ///
    /// # Panics
    /// If `id` comes from a longer kernel.
    pub fn type_of(&self, id: Id) -> Type {
        self.values[id.index()]
    }

    /// Whether any array or value has the type `ty`.
    pub fn uses(&self, ty: Type) -> bool {
        self.values.contains(&ty) || self.arrays.iter().any(|array| array.element == ty)
    }

    /// The statements at every depth, in the order that they are written.
    pub fn statements(&self) -> impl Iterator<Item = &Statement> {
        let mut left: Vec<_> = self.body.iter().rev().collect();
        std::iter::from_fn(move || {
            let statement = left.pop()?;
            match statement {
                Statement::If {
                    then, otherwise, ..
                } => left.extend(then.iter().chain(otherwise).rev()),
                Statement::Loop(body) | Statement::For { body, .. } => {
                    left.extend(body.iter().rev())
                }
                _ => {}
            }
            Some(statement)
        })
    }

    pub(super) fn has_64_bit_atomics(&self) -> bool {
        self.statements().any(|statement| {
            matches!(statement, Statement::Atomic { value, .. } if self.type_of(*value).size() == 8)
        })
    }
}

/// Elements of one type, which last as long as the kernel runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Array {
    /// The type in memory.
    pub element: Type,
    /// Who shares it.
    pub space: Space,
}

/// Where an [`Array`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Space {
    /// In one of the launch's buffers. An index may be negative. Two arrays may be in one storage,
    /// but a byte that is written through one is not touched through the other.
    #[non_exhaustive]
    Device {
        /// Whether the kernel may write it too.
        access: Access,
        /// The position of the argument that says at which byte of the storage element 0 is.
        start: usize,
    },
    /// Each group has this many elements, at least one, which start uninitialised.
    Group(usize),
    /// Each thread has this many, likewise. A variable is such an array of one.
    Thread(usize),
}

/// One element of an [`Array`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// The position in [`Kernel::arrays`].
    pub array: usize,
    /// An integer of any type.
    pub index: Id,
}

/// What a [`Statement::Let`] computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Formula {
    /// The value with these bits, which are zero beyond its size. A `Bool` is 0 or 1.
    Literal(u64),
    /// A scalar operation: never [`Op::Input`], [`Op::Constant`] or [`Op::Index`].
    Scalar(Op),
    /// `U64`: the high half of the full product.
    HighProduct(Id, Id),
    /// `U64`: the argument at the position that this integer gives.
    Argument(Id),
    /// `U32`: the thread's position in its group.
    Thread,
    /// `U32`: the group's position in the launch.
    Group,
    /// The first value, of 32 or 64 bits, as the thread has it whose position in this subgroup is the
    /// second, a `U32`. Every thread of the group gets here, as to a barrier.
    Shuffle(Id, Id),
}

/// Which memory a [`Statement::Barrier`] orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fence {
    /// Arrays of [`Space::Group`].
    Group,
    /// Those of [`Space::Device`] too, though only among the threads of the group.
    Device,
}

/// One step of a [`Kernel`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Statement {
    /// Defines a value.
    Let(Id, Formula),
    /// Defines values from neighbouring elements. More than one make a *vector*: a power of two of
    /// them in [`Space::Device`], of at most [`VECTOR_BYTES`], whose size divides their address.
    Load(Vec<Id>, Place),
    /// Writes one element or a vector.
    Store(Place, Vec<Id>),
    /// Combines an element of 32 or 64 bits with a value, in one step that orders nothing else.
    #[non_exhaustive]
    Atomic {
        /// Defined as what the element was.
        previous: Id,
        /// `Add`, `Min`, `Max`, `And`, `Or` or `Xor`. `Add` may take an `F32` subnormal for zero.
        op: BinaryOp,
        /// Not of [`Space::Thread`].
        place: Place,
        /// The second operand.
        value: Id,
    },
    /// Runs one of two blocks.
    #[non_exhaustive]
    If {
        /// A `Bool`.
        condition: Id,
        /// For true.
        then: Vec<Statement>,
        /// For false.
        otherwise: Vec<Statement>,
    },
    /// Repeats a block. It may never end, so a compiler must not assume that it does.
    Loop(Vec<Statement>),
    /// Repeats a block for each integer from `start` that is below `end`.
    #[non_exhaustive]
    For {
        /// Defined within the block.
        counter: Id,
        /// The counter's first value.
        start: Id,
        /// Its bound.
        end: Id,
        /// What it grows by: positive, and never so much that it wraps.
        step: Id,
        /// A hint that the loop is not worth unrolling.
        is_cold: bool,
        /// The block.
        body: Vec<Statement>,
    },
    /// Leaves the innermost loop.
    Break,
    /// Ends the thread.
    Return,
    /// Waits for the whole group, and then sees what it wrote. If one thread of a group gets here,
    /// they all do, in the same pass of every loop.
    Barrier(Fence),
}
