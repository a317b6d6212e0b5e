//! Whatever a variable can hold: values, complex numbers, and tuples and arrays of them.

use super::complex::Complex;
use super::scalar::Scalar;
use super::value::{A, Arithmetic, B, C, Node, Value};
use crate::compute::Float;
use crate::compute::host::Register;
use crate::compute::ir::{Op, Type};

#[diagnostic::on_unimplemented(
    message = "a kernel cannot keep `{Self}` in a variable, or choose it by a condition",
    note = "it can do that with numbers, `bool`, `Complex`, and tuples and fixed arrays of them"
)]
pub trait Data<X: Arithmetic>: Copy {
    fn zeros(target: &X) -> Self;

    /// Calls `visit` with each single value, in order.
    fn visit(&mut self, visit: &mut dyn FnMut(Type, &mut X::Node));
}

impl<S: Scalar, X: Arithmetic> Data<X> for Value<S, X> {
    #[inline(always)]
    fn zeros(target: &X) -> Self {
        Self::beside(target.node(), Register::from_raw(0))
    }

    fn visit(&mut self, visit: &mut dyn FnMut(Type, &mut X::Node)) {
        visit(Self::TYPE, &mut self.node);
    }
}

impl<S: Float, X: Arithmetic> Data<X> for Complex<S, X> {
    #[inline(always)]
    fn zeros(target: &X) -> Self {
        Self::zero(target)
    }

    fn visit(&mut self, visit: &mut dyn FnMut(Type, &mut X::Node)) {
        self.re.visit(visit);
        self.im.visit(visit);
    }
}

impl<V: Data<X>, X: Arithmetic, const N: usize> Data<X> for [V; N] {
    #[inline(always)]
    fn zeros(target: &X) -> Self {
        [V::zeros(target); N]
    }

    fn visit(&mut self, visit: &mut dyn FnMut(Type, &mut X::Node)) {
        self.iter_mut().for_each(|element| element.visit(visit));
    }
}

impl<X: Arithmetic> Data<X> for () {
    #[inline(always)]
    fn zeros(_: &X) {}

    fn visit(&mut self, _: &mut dyn FnMut(Type, &mut X::Node)) {}
}

/// Calls a macro with the fields of each size of tuple, as pairs of a type's name and a position.
macro_rules! for_tuples {
    ($apply:ident) => {
        for_tuples!($apply [] T0 0 T1 1 T2 2 T3 3 T4 4 T5 5 T6 6 T7 7 T8 8 T9 9 T10 10 T11 11);
    };
    ($apply:ident [$($done:tt)*]) => {};
    ($apply:ident [$($done:tt)*] $name:ident $field:tt $($rest:tt)*) => {
        $apply!($($done)* $name $field);
        for_tuples!($apply [$($done)* $name $field] $($rest)*);
    };
}

pub(super) use for_tuples;

macro_rules! tuple {
    ($($name:ident $field:tt)*) => {
        impl<X: Arithmetic, $($name: Data<X>),*> Data<X> for ($($name,)*) {
            #[inline(always)]
            fn zeros(target: &X) -> Self {
                ($($name::zeros(target),)*)
            }

            fn visit(&mut self, visit: &mut dyn FnMut(Type, &mut X::Node)) {
                $(self.$field.visit(visit);)*
            }
        }
    };
}

for_tuples!(tuple);

/// A variable that starts as `value`.
#[inline(always)]
pub fn variable<V: Data<X>, X: Arithmetic>(_: &X, mut value: V) -> V {
    if const { !X::IS_HOST } {
        value.visit(&mut |_, node| *node = node.variable());
    }
    value
}

/// A variable that is about to be assigned.
#[inline(always)]
pub fn blank<V: Data<X>, X: Arithmetic>(target: &X) -> V {
    variable(target, V::zeros(target))
}

/// A copy that later assignments do not change.
#[inline(always)]
pub fn read<V: Data<X>, X: Arithmetic>(_: &X, mut variable: V) -> V {
    if const { !X::IS_HOST } {
        variable.visit(&mut |_, node| *node = node.read());
    }
    variable
}

#[inline(always)]
pub fn assign<V: Data<X>, X: Arithmetic>(_: &X, variable: &mut V, value: V) {
    if const { X::IS_HOST } {
        *variable = value;
    } else {
        zip(variable, value, |_, node, value| node.assign(value));
    }
}

/// `then` if `condition` holds, in a lowering.
pub(super) fn choose<V: Data<X>, X: Arithmetic>(
    condition: Value<bool, X>,
    then: V,
    mut otherwise: V,
) -> V {
    zip(&mut otherwise, then, |ty, node, then| {
        *node = Node::apply(ty, Op::Select(A, B, C), &[condition.node, then, *node]);
    });
    otherwise
}

/// The present value of each node.
pub(in crate::kernel) fn nodes<V: Data<X>, X: Arithmetic>(mut value: V) -> Vec<X::Node> {
    let mut nodes = Vec::new();
    value.visit(&mut |_, node| nodes.push(node.read()));
    nodes
}

fn zip<V: Data<X>, X: Arithmetic>(a: &mut V, b: V, visit: impl Fn(Type, &mut X::Node, X::Node)) {
    let mut others = nodes(b).into_iter();
    a.visit(&mut |ty, node| visit(ty, node, others.next().expect("both have one type")));
}
