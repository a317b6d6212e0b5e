//! The kinds of C.

/// A language that [`print`](Self::print) writes kernels in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dialect {
    /// CUDA C++ that needs no headers, with subgroups of 32 threads.
    Cuda,
    /// OpenCL C 1.2 with 64-bit integers, with subgroups of one thread.
    OpenCl,
}
