//! The suite on the OpenCL and CUDA devices.
