//! The trait that a backend implements to run expressions, and the work that it is handed.

use std::any::TypeId;
use std::fmt;

use smallvec::SmallVec;

use super::expr::{Builder, MAX_INPUTS};
use super::ir::{Constant, Program, Type};
use super::{Expr, Node, Primitive, Reduction};
use crate::device::{Device, Region};
use crate::error::Result;
use crate::gpu::run::Gpu;

/// A device that runs expressions: its buffers have `map`, `zip_map`, `sum` and the rest.
///
/// Shapes, broadcasting, contexts and empty operands are settled before a method is called. A
/// device with a compiler or an interpreter starts with [`Task::lower`]. One that keeps its
/// storage in host memory can pass both calls to [`Cpu::evaluate_for`](crate::cpu::Cpu::evaluate_for)
/// and [`Cpu::reduce_for`](crate::cpu::Cpu::reduce_for).
///
/// Later releases may add operations and types to the IR, and allow more inputs. Answer what the
/// device does not know, or has no room for, with [`Error::Unsupported`](crate::Error::Unsupported).
///
/// Both methods are compiled again for each expression, so keep them thin.
///
/// # Safety
/// - On success every element of the output is written, with the value that [`ir`](super::ir)
///   defines. It may have been uninitialised, so skipping one would expose that memory.
/// - No other byte is written, and none is read but the inputs' elements. The gaps of a strided
///   region may belong to another thread.
/// - The work is ordered with other work on the same storages, as [`Device`] requires.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot run expressions",
    label = "needs `Compute`",
    note = "in generic code, bound the device by `Backend`"
)]
pub unsafe trait Compute: Device {
    /// Stores the value of `expr` at each index of the task's output.
    ///
    /// # Errors
    /// If the device lacks a type that `expr` uses, or cannot compile it; the output is then
    /// untouched. Also if the device fails.
    ///
    /// # Safety
    /// `task` was made for `expr` and for this method, and `self` is in the task's context.
    unsafe fn evaluate<T: Primitive, N: Node>(
        &self,
        expr: &Expr<T, N>,
        task: &Task<'_, Self>,
    ) -> Result<()>;

    /// Combines the values of `expr` by [`R::OP`](Reduction::OP), along [`Task::axis`] or over
    /// everything, into the task's output. `T` is never `Bool`.
    ///
    /// # Errors
    /// As for [`evaluate`](Self::evaluate).
    ///
    /// # Safety
    /// `task` was made for `expr`, `R` and this method, and `self` is in the task's context.
    unsafe fn reduce<R: Reduction, T: Primitive, N: Node>(
        &self,
        expr: &Expr<T, N>,
        task: &Task<'_, Self>,
    ) -> Result<()>;

    /// The device as a [`Launcher`](crate::gpu::Launcher), if it is one.
    #[doc(hidden)]
    #[inline]
    fn devbuf_gpu(&self) -> Option<Gpu<'_, Self::Storage>> {
        None
    }
}

/// The checked operands of one call to a [`Compute`] method.
///
/// All the regions are in one context, though perhaps on different streams. None is empty, and
/// each is aligned to its element. They may share a storage, but no input shares an element with
/// the output, except as [`is_in_place`](Self::is_in_place) says.
pub struct Task<'a, D: Device> {
    pub(super) inputs: &'a [Region<'a, D>],
    pub(super) input_types: &'a [Type],
    pub(super) output: Region<'a, D>,
    pub(super) axis: Option<usize>,
    pub(super) in_place: bool,
}

impl<'a, D: Device> Task<'a, D> {
    /// The shape that the expression is evaluated over.
    #[inline]
    pub fn shape(&self) -> &'a [usize] {
        self.inputs[0].layout().shape()
    }

    /// One or more initialised inputs, each already broadcast to [`shape`](Self::shape).
    /// Strides may be zero or negative.
    #[inline]
    pub fn inputs(&self) -> &'a [Region<'a, D>] {
        self.inputs
    }

    /// The element type of each input.
    #[inline]
    pub fn input_types(&self) -> &'a [Type] {
        self.input_types
    }

    /// Where the results go. It is exclusive to the task and does not overlap itself.
    ///
    /// For [`Compute::evaluate`] it has the task's shape and any strides. For [`Compute::reduce`]
    /// it is contiguous, and its shape is the task's without the axis, or `[]` if there is none.
    /// Its elements have the expression's type, or are `i64` for `ArgMin` and `ArgMax`.
    #[inline]
    pub fn output(&self) -> Region<'a, D> {
        self.output
    }

    /// The axis that a reduction removes. `None` for one over everything, and for `evaluate`.
    #[inline]
    pub fn axis(&self) -> Option<usize> {
        self.axis
    }

    /// Whether the first input is the output itself, with the same layout and type. Each element
    /// must then be read before it is written. Never true of a reduction.
    #[inline]
    pub fn is_in_place(&self) -> bool {
        self.in_place
    }

    /// Translates the task's expression into a program, and the values of its scalar arguments.
    ///
    /// The program is the same for every run of one closure on one list of element types.
    pub fn lower<T: Primitive, N: Node>(&self, expr: &Expr<T, N>) -> (Program, Vec<Constant>) {
        expr.lower(self.input_types)
    }

    /// A cheaper [`lower`](Self::lower), for looking up a kernel that is already compiled.
    ///
    /// It gives the same scalar arguments, and a key in place of the program.
    pub fn key<T: Primitive, N: Node>(&self, expr: &Expr<T, N>) -> (ProgramKey, Vec<Constant>) {
        let mut builder = Builder::default();
        expr.node.lower::<T::DevbufRegister>(&mut builder);
        let key = ProgramKey {
            tree: TypeId::of::<Expr<T, N>>(),
            inputs: std::array::from_fn(|slot| self.input_types.get(slot).copied()),
            choices: builder.choices,
        };
        (key, builder.constants)
    }
}

/// Stands for a [`Program`] within one process: equal keys mean equal programs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ProgramKey {
    tree: TypeId,
    inputs: [Option<Type>; MAX_INPUTS],
    choices: SmallVec<[usize; 8]>,
}

impl<D: Device> fmt::Debug for Task<'_, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task")
            .field("inputs", &self.inputs)
            .field("input_types", &self.input_types)
            .field("output", &self.output)
            .field("axis", &self.axis)
            .field("in_place", &self.in_place)
            .finish()
    }
}
