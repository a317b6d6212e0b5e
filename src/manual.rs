//! The manual. Start with [`buffers`] and [`closures`], or with [`numpy`] if you know that.

// The tests compile and run every Rust snippet in these pages.
macro_rules! pages {
    ($($(#[$needs:meta])* $name:ident: $path:literal,)+) => {$(
        $(#[$needs])*
        #[cfg_attr(feature = "macros", doc = devbuf_macros::manual_page!($path))]
        #[cfg_attr(not(feature = "macros"), doc = include_str!(concat!("../", $path)))]
        pub mod $name {}
    )+};
}

#[cfg(all(doctest, feature = "macros"))]
#[doc = include_str!("../README.md")]
mod readme {}

pages! {
    architecture: "docs/architecture.md",
    #[cfg(feature = "ndarray")]
    buffers: "docs/buffers.md",
    closures: "docs/closures.md",
    cpu: "docs/cpu.md",
    #[cfg(feature = "cuda")]
    cuda: "docs/cuda.md",
    development: "docs/development.md",
    dlpack: "docs/dlpack.md",
    #[cfg(all(feature = "cuda", feature = "opencl"))]
    generated_kernels: "docs/generated-kernels.md",
    gpu_bundle: "docs/gpu-bundle.md",
    #[cfg(all(feature = "cuda", feature = "opencl"))]
    images: "docs/images.md",
    #[cfg(feature = "macros")]
    kernels: "docs/kernels.md",
    #[cfg(all(feature = "ops", feature = "cuda"))]
    matmul: "docs/matmul.md",
    numpy: "docs/numpy.md",
    #[cfg(feature = "opencl")]
    opencl: "docs/opencl.md",
    #[cfg(feature = "ops")]
    ops: "docs/ops.md",
    performance: "docs/performance.md",
    #[cfg(any(feature = "python", not(doctest)))]
    python: "docs/python.md",
    safety: "docs/safety.md",
    troubleshooting: "docs/troubleshooting.md",
    writing_a_backend: "docs/writing-a-backend.md",
}
