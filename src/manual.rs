//! Compiles and runs every Rust snippet in the README and the manual.

macro_rules! pages {
    ($($(#[$needs:meta])* $name:ident: $path:literal,)+) => {$(
        $(#[$needs])*
        #[doc = include_str!(concat!("../", $path))]
        mod $name {}
    )+};
}

pages! {
    readme: "README.md",
    architecture: "docs/architecture.md",
    #[cfg(feature = "ndarray")]
    buffers: "docs/buffers.md",
    closures: "docs/closures.md",
    cpu: "docs/cpu.md",
    #[cfg(feature = "cuda")]
    cuda: "docs/cuda.md",
    dlpack: "docs/dlpack.md",
    #[cfg(all(feature = "cuda", feature = "opencl"))]
    generated_kernels: "docs/generated-kernels.md",
    #[cfg(all(feature = "cuda", feature = "opencl"))]
    images: "docs/images.md",
    #[cfg(feature = "macros")]
    kernels: "docs/kernels.md",
    #[cfg(all(feature = "ops", feature = "cuda"))]
    matmul: "docs/matmul.md",
    #[cfg(feature = "opencl")]
    opencl: "docs/opencl.md",
    #[cfg(feature = "ops")]
    ops: "docs/ops.md",
    #[cfg(feature = "python")]
    python: "docs/python.md",
    safety: "docs/safety.md",
    #[cfg(feature = "conformance")]
    writing_a_backend: "docs/writing-a-backend.md",
}
