//! Functions that are written once, in safe Rust, and run on every device.
//!
//! ```
//! # #[cfg(feature = "macros")] {
//! use devbuf::kernel::{Atomic, kernel};
//! use devbuf::prelude::*;
//!
//! #[kernel]
//! fn histogram(counts: &[Atomic<u32>], value: u8) {
//!     counts[value as usize].add(1);
//! }
//!
//! let pixels = Buffer::from_slice(&Cpu::new(), &[2u8, 0, 2])?;
//! let mut counts = Buffer::zeros(pixels.device(), &[3])?;
//! histogram(&mut counts, &pixels)?;
//! assert_eq!(counts.to_vec()?, [1, 0, 2]);
//! # }
//! # Ok::<(), devbuf::Error>(())
//! ```
//!
//! [The manual](crate::manual::kernels) has the parameters, the language, the errors and the limits.
//!
//! # What a body can call
//!
//! | on | methods |
//! | --- | --- |
//! | any number | `cast`, `abs`, `signum`, `min`, `max`, `clamp` |
//! | integers | `count_ones`, `leading_zeros`, `trailing_zeros`, `rotate_left`, `rotate_right`, `wrapping_add`, `wrapping_sub`, `wrapping_mul`, `wrapping_neg` |
//! | floats: powers | `sqrt`, `recip`, `pow`, `powf`, `powi`, `hypot`, `mul_add`, `exp`, `exp2`, `exp_m1`, `ln`, `log2`, `log10`, `ln_1p` |
//! | floats: angles and the like | `sin`, `cos`, `sin_cos`, `tan`, `asin`, `acos`, `atan`, `atan2`, `sinh`, `cosh`, `tanh`, `erf` |
//! | floats: parts | `floor`, `ceil`, `trunc`, `fract`, `round`, `round_ties_even`, `copysign`, `to_bits`, `is_nan`, `is_finite`, `is_infinite` |
//! | `Complex` | `conj`, `norm`, `norm_sqr`, `arg`, `scale`, `unscale`, `inv`, `exp`, `ln`, `is_nan`, `is_finite`; the fields `re` and `im` |
//! | arrays and rows | See [`Array`], [`Row`], [`RowMut`] and [`Atomic`]. |
//!
//! | type | functions |
//! | --- | --- |
//! | any number | `lit`, `from`, `zero`, `one`, `min_value`, `max_value` |
//! | floats | `from_bits`, `infinity`, `neg_infinity`, `nan`, `epsilon`, `min_positive_value`, and `PI`, `TAU`, `E`, `SQRT_2`, `LN_2`, `LN_10`, `LOG2_E`, `FRAC_1_SQRT_2`, `FRAC_1_PI`, `FRAC_PI_2` |
//! | `Complex` | `new`, `zero`, `one`, `i`, `from_polar` |

#![allow(
    missing_debug_implementations,
    missing_docs,
    private_bounds,
    private_interfaces,
    reason = "only the macro names the support types, and only this crate calls a target's methods"
)]

mod argument;
mod call;
mod fault;
mod host;
mod launch;
mod lower;
mod notation;
mod signature;
#[doc(hidden)]
pub mod support;

pub use argument::Input;
#[cfg(feature = "macros")]
pub use devbuf_macros::{helper, kernel};
pub use notation::{Across, Array, Atomic, Row, RowMut, across, position};
