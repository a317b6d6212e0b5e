//! An example Python extension.
