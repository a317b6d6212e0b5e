//! Conversions to and from other libraries' types.

#[cfg(feature = "python")]
pub mod python;
