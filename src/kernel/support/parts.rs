//! Elements as a body sees them.

use super::complex::Complex;
use super::data::Data;
use super::scalar::Scalar;
use super::value::{Arithmetic, Value};
use crate::compute::Float;

/// One or two single values, which lie next to each other in memory.
pub trait Parts<X: Arithmetic>: Data<X> {
    type Part: Scalar;
    const PARTS: usize;

    fn part(&mut self, which: usize) -> &mut Value<Self::Part, X>;
}

impl<S: Scalar, X: Arithmetic> Parts<X> for Value<S, X> {
    type Part = S;
    const PARTS: usize = 1;

    #[inline(always)]
    fn part(&mut self, _: usize) -> &mut Self {
        self
    }
}

impl<S: Float, X: Arithmetic> Parts<X> for Complex<S, X> {
    type Part = S;
    const PARTS: usize = 2;

    #[inline(always)]
    fn part(&mut self, which: usize) -> &mut Value<S, X> {
        if which == 0 {
            &mut self.re
        } else {
            &mut self.im
        }
    }
}
