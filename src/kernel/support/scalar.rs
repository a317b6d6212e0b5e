//! The types of single values in a body, grouped by what they can do.

use crate::compute::host::Register;
use crate::compute::{Bits, Integer, Number, Primitive};

#[diagnostic::on_unimplemented(
    message = "a kernel cannot compute with `{Self}`",
    note = "it has integers up to 64 bits, floats and `bool`; bound a generic type by `Number`, `Integer` or `Float`"
)]
pub trait Scalar: Copy + 'static {
    type Register: Register;

    fn widen(self) -> Self::Register;
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a number",
    note = "convert it with `as`, or bound a generic type by `Number`"
)]
pub trait Numeric: Scalar {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an integer",
    note = "convert it with `as`, or bound a generic type by `Integer`"
)]
pub trait Whole: Numeric + Logical {}

#[diagnostic::on_unimplemented(message = "`{Self}` is neither an integer nor `bool`")]
pub trait Logical: Scalar {}

#[diagnostic::do_not_recommend]
impl<T: Primitive> Scalar for T {
    type Register = T::DevbufRegister;

    #[inline(always)]
    fn widen(self) -> Self::Register {
        T::devbuf_widen(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Number> Numeric for T {}
#[diagnostic::do_not_recommend]
impl<T: Integer> Whole for T {}
#[diagnostic::do_not_recommend]
impl<T: Bits> Logical for T {}

macro_rules! never_stored {
    ($($ty:ident in $register:ident: $($kind:ident)*;)*) => {$(
        impl Scalar for $ty {
            type Register = $register;

            #[inline(always)]
            fn widen(self) -> $register {
                self as $register
            }
        }

        $(impl $kind for $ty {})*
    )*};
}

never_stored! {
    usize in u64: Numeric Whole Logical;
    isize in i64: Numeric Whole Logical;
    bool in bool: Logical;
}
