//! A product as loops over its three operands, for every device.

use crate::compute::Number;
use crate::layout::Layout;
use crate::layout::nest::{Axis, Nest};

/// The tracks of `c = a b`, in elements.
pub(super) type Triple = [isize; 3];
pub(super) const A: usize = 0;
pub(super) const B: usize = 1;
pub(super) const C: usize = 2;

/// The factors of `c = alpha a b + beta c`.
#[derive(Clone, Copy)]
pub(super) struct Scale<T> {
    pub(super) alpha: T,
    /// `None` if it is 0. Then `c` is not read, and may be uninitialised.
    pub(super) beta: Option<T>,
}

impl<T: Number> Scale<T> {
    pub(super) fn new(alpha: T, beta: T) -> Self {
        let beta = (!beta.is_zero()).then_some(beta);
        Self { alpha, beta }
    }

    pub(super) fn plain() -> Self {
        Self::new(T::one(), T::zero())
    }
}

impl<T> Scale<T> {
    pub(super) fn map<U>(self, convert: impl Fn(T) -> U) -> Scale<U> {
        Scale {
            alpha: convert(self.alpha),
            beta: self.beta.map(convert),
        }
    }
}

/// The left operand's lengths or strides, as those of its stack, its rows if it is no vector, and its
/// depth. There must be at least one.
pub(super) fn split_a<V: Copy>(axes: &[V]) -> (&[V], Option<V>, V) {
    match *axes {
        [ref stack @ .., rows, depth] => (stack, Some(rows), depth),
        _ => (&[], None, axes[0]),
    }
}

/// As [`split_a`] for the right operand, with its columns.
pub(super) fn split_b<V: Copy>(axes: &[V]) -> (&[V], Option<V>, V) {
    match *axes {
        [ref stack @ .., depth, columns] => (stack, Some(columns), depth),
        _ => (&[], None, axes[0]),
    }
}

/// The loops of a product. Each element of `c` is at one position of the batch, rows and columns.
pub(super) struct Plan {
    pub(super) batch: Nest<Triple>,
    pub(super) rows: Axis<Triple>,
    pub(super) columns: Axis<Triple>,
    /// The axis that is summed over.
    pub(super) depth: Axis<Triple>,
}

impl Plan {
    /// The shapes are those of a product, and none is empty.
    pub(super) fn new(a: &Layout, b: &Layout, c: &Layout) -> Self {
        let (a_stack, a_rows, a_depth) = split_a(a.strides());
        let (b_stack, b_columns, b_depth) = split_b(b.strides());
        let mut outputs = c.shape().iter().zip(c.strides()).rev();
        let mut next_axis = |track: usize, stride: Option<isize>| {
            let (mut len, mut strides) = (1, [0; 3]);
            if let Some(stride) = stride {
                let own = outputs.next().expect("the product has this axis");
                (len, strides[track], strides[C]) = (*own.0, stride, *own.1);
            }
            Axis { len, strides }
        };
        let (mut columns, mut rows) = (next_axis(B, b_columns), next_axis(A, a_rows));

        let broadcast = |layout: &Layout, rank: usize, back: usize| match rank.checked_sub(back) {
            Some(axis) if layout.shape()[axis] > 1 => layout.strides()[axis],
            _ => 0,
        };
        let stack = outputs.zip(1..).map(|((&len, &in_c), back)| {
            let [in_a, in_b] = [(a, a_stack), (b, b_stack)]
                .map(|(layout, stack)| broadcast(layout, stack.len(), back));
            let strides = [in_a, in_b, in_c];
            Axis { len, strides }
        });
        let mut batch = Nest::new([0; 3], stack);
        batch.follow(C);
        batch.axes.retain(|axis| {
            // A stack of matrices times one matrix is a single, longer product.
            let is_absorbed = axis.strides[B] == 0 && absorb(&mut rows, axis)
                || axis.strides[A] == 0 && absorb(&mut columns, axis);
            !is_absorbed
        });

        let depth = Axis {
            len: split_a(a.shape()).2,
            strides: [a_depth, b_depth, 0],
        };
        Self {
            batch,
            rows,
            columns,
            depth,
        }
    }

    /// The axes of an operand's matrices, as its rows and its columns.
    pub(super) fn sides(&self, track: usize) -> [Axis<Triple>; 2] {
        match track {
            A => [self.rows, self.depth],
            B => [self.depth, self.columns],
            _ => [self.rows, self.columns],
        }
    }

    /// Makes this the plan of `cᵀ = bᵀ aᵀ`, which is the same work with the `inputs` swapped.
    pub(super) fn transpose<I>(&mut self, inputs: &mut [I; 2]) {
        inputs.swap(A, B);
        std::mem::swap(&mut self.rows, &mut self.columns);
        let own = [&mut self.rows, &mut self.columns, &mut self.depth];
        for axis in own.into_iter().chain(&mut self.batch.axes) {
            axis.strides.swap(A, B);
        }
    }
}

/// Makes `outer` part of `side`, if the two can be walked as one.
fn absorb(side: &mut Axis<Triple>, outer: &Axis<Triple>) -> bool {
    match side.len {
        1 => *side = *outer,
        _ if outer.continues(side) => side.len *= outer.len,
        _ => return false,
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lens(a: &[usize], b: &[usize], c: &[usize]) -> [usize; 4] {
        let [a, b, c] = [a, b, c].map(|shape| Layout::row_major::<f32>(shape).unwrap());
        let plan = Plan::new(&a, &b, &c);
        let batch = plan.batch.len();
        [batch, plan.rows.len, plan.depth.len, plan.columns.len]
    }

    #[test]
    fn a_stack_times_one_matrix_is_one_product() {
        assert_eq!(lens(&[7, 2, 3, 4], &[4, 5], &[7, 2, 3, 5]), [1, 42, 4, 5]);
        assert_eq!(lens(&[7, 1, 4], &[1, 4, 5], &[7, 1, 5]), [1, 7, 4, 5]);
        assert_eq!(lens(&[3, 4], &[7, 4, 1], &[7, 3, 1]), [1, 3, 4, 7]);
        assert_eq!(lens(&[7, 3, 4], &[7, 4, 5], &[7, 3, 5]), [7, 3, 4, 5]);
    }
}
