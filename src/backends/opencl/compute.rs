//! Expressions and reductions on OpenCL devices.
