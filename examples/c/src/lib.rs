//! An example library for C callers.
