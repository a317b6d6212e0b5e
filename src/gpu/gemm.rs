//! Describes matrix products to a backend's own BLAS.

use crate::compute::ir::Type;

/// `C = alpha op(A) op(B) + beta C` for each of a batch, with the conventions of BLAS.
///
/// `op(A)` is `m × k`, `op(B)` is `k × n`, and no size is 0. No two elements of the `C`s are in one
/// place, or in that of an input's.
#[derive(Debug)]
#[non_exhaustive]
pub struct Gemm<'a, Storage> {
    /// The float that all three hold. Sums are to be in its [`computed`](Type::computed) type.
    pub element: Type,
    /// The rows of `C`.
    pub m: usize,
    /// Its columns.
    pub n: usize,
    /// The terms of each sum.
    pub k: usize,
    /// How many products there are.
    pub batch: usize,
    /// A value of the element's type, and not 0.
    pub alpha: f64,
    /// A value of the element's type. If it is 0, `C` may be uninitialised.
    pub beta: f64,
    /// The left factors.
    pub a: GemmOperand<'a, Storage>,
    /// The right factors.
    pub b: GemmOperand<'a, Storage>,
    /// The results, which are never transposed.
    pub c: GemmOperand<'a, Storage>,
}

/// A batch of column-major matrices.
#[derive(Debug)]
#[non_exhaustive]
pub struct GemmOperand<'a, Storage> {
    /// Where they are. Operands may share one.
    pub storage: &'a Storage,
    /// The byte at which the first starts. It is aligned to an element.
    pub start: usize,
    /// Whether `op` transposes them.
    pub is_transposed: bool,
    /// The elements from one stored column to the next: at least as many as a column has.
    pub leading_dimension: usize,
    /// The elements from one matrix to the next. It is 0 for an input that all products share.
    pub batch_stride: usize,
}
