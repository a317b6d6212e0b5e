//! Array operations for every backend.

mod check;
mod host;
mod output;

// products

// the rest
