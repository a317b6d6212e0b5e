//! A strict stand-in for the CUDA driver, for tests on machines with no GPU.
//!
//! `api` holds the exported C functions, `model` the devices behind them, and `ptx` the
//! interpreter that runs kernels. The README says what is checked and how a test controls it.

mod api;
mod caller;
mod config;
mod error;
mod model;
mod ptx;

/// Fills new memory. Repeated, it is an implausible value of every type.
const POISON: u8 = 0xF7;
