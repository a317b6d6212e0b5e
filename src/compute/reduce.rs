//! The ways to combine many values into one, for `reduce` and `map_reduce`.
//!
//! ```
//! use devbuf::prelude::*;
//!
//! let x = Buffer::from_slice(&Cpu::new(), &[3.0f32, -4.0])?;
//! let squared_norm = x.map_reduce(reduce::Sum, |x| x * x)?;
//! assert_eq!(squared_norm.get()?, 25.0);
//! # Ok::<(), Error>(())
//! ```

use super::Number;
use super::ir::ReduceOp;

/// One of the types in [this module](self). This trait is sealed.
pub trait Reduction: sealed::Sealed + Copy + Send + Sync + 'static {
    /// What combining values of `T` gives: `T` itself, or an `i64` position.
    type Output<T: Number>: Number;

    /// The same reduction, as backends see it.
    const OP: ReduceOp;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident -> $output:ty;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name;

        impl sealed::Sealed for $name {}

        impl Reduction for $name {
            type Output<T: Number> = $output;

            const OP: ReduceOp = ReduceOp::$name;
        }
    )*};
}

reductions! {
    /// The sum, which is 0 of nothing. Integers wrap; floats are added pairwise or more widely.
    Sum -> T;
    /// The product, which is 1 of nothing. Integers wrap.
    Product -> T;
    /// The least value, or NaN if any is.
    Min -> T;
    /// The greatest value, or NaN if any is.
    Max -> T;
    /// The position of the first NaN, or else of the first least value.
    ArgMin -> i64;
    /// The position of the first NaN, or else of the first greatest value.
    ArgMax -> i64;
}
