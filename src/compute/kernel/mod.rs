//! Generates CUDA and OpenCL source from a [`Program`](super::ir::Program).
