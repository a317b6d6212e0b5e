//! Conversions to and from other libraries' types.

#[cfg(feature = "ndarray")]
pub mod ndarray;
#[cfg(feature = "python")]
pub mod python;
