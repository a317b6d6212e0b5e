//! `across`.

use super::fold::{Foldable, Max, Min, Product, Sum};
use super::target::{Size, Target};

pub struct Across<X: Target>(Size<X>);

macro_rules! folds {
    ($($method:ident $fold:ident)*) => {$(
        /// `likely` has the lengths of the arrays that `value` indexes by its argument.
        #[inline(always)]
        pub fn $method<V: Foldable<$fold, X>, const N: usize>(
            self,
            target: &X,
            likely: [Size<X>; N],
            value: impl Fn(Size<X>) -> V,
        ) -> V {
            target.across::<$fold, V, N>(self.0, likely, value)
        }
    )*};
}

impl<X: Target> Across<X> {
    #[inline(always)]
    pub fn new(len: Size<X>) -> Self {
        Self(len)
    }

    folds!(sum Sum product Product min Min max Max);
}
