//! Functions of `f32`s on CUDA.

use devbuf::prelude::*;
use pyo3::prelude::*;

fn add_one<D: Backend>(py: Python<'_>, x: SharedBuffer<f32, D>) -> Result<Buffer<f32, D>> {
    py.detach(move || x.map(|x| x + 1.0))
}

/// Returns x + 1 in new GPU memory.
#[pyfunction]
pub fn cuda_add_one(py: Python<'_>, x: SharedBuffer<f32, Cuda>) -> Result<Buffer<f32, Cuda>> {
    add_one(py, x)
}

/// Returns x + 1 in new pinned memory.
#[pyfunction]
pub fn pinned_add_one(
    py: Python<'_>,
    x: SharedBuffer<f32, CudaPinned>,
) -> Result<Buffer<f32, CudaPinned>> {
    add_one(py, x)
}

/// Returns x + 1 in new managed memory.
#[pyfunction]
pub fn managed_add_one(
    py: Python<'_>,
    x: SharedBuffer<f32, CudaManaged>,
) -> Result<Buffer<f32, CudaManaged>> {
    add_one(py, x)
}

/// Adds x to out, in place, on the GPU.
#[pyfunction]
pub fn cuda_add_into(
    py: Python<'_>,
    mut out: Buffer<f32, Cuda>,
    x: SharedBuffer<f32, Cuda>,
) -> Result<()> {
    py.detach(move || out.zip_map_in_place(&x, |sum, x| sum + x))
}

/// As cuda_add_into, on a new stream of the GPU with this ordinal.
#[pyfunction]
pub fn cuda_add_into_on(
    ordinal: usize,
    out: &Bound<'_, PyAny>,
    x: &Bound<'_, PyAny>,
) -> PyResult<()> {
    let gpu = Cuda::new(ordinal)?.new_stream()?;
    let (out_buffer, x) = (
        Buffer::from_python(&gpu, out)?,
        SharedBuffer::from_python(&gpu, x)?,
    );
    Ok(cuda_add_into(out.py(), out_buffer, x)?)
}

/// As cuda_add_one, on a new stream and behind a kernel that only wastes time. It returns while
/// that is running, so a consumer whose stream did not wait would see x and not x + 1.
#[pyfunction]
pub fn cuda_slow_add_one(
    py: Python<'_>,
    x: SharedBuffer<f32, Cuda>,
    milliseconds: u32,
) -> Result<Buffer<f32, Cuda>> {
    py.detach(move || {
        let gpu = x.device().new_stream()?;
        let mut result = x.to_device(&gpu)?;
        // The argument's producer has to wait for the work on it, so it goes before the spin.
        drop(x);
        spin(&gpu, milliseconds)?;
        result.map_in_place(|x| x + 1.0)?;
        Ok(result)
    })
}

const SPIN: &str = r#"
__device__ unsigned long long now() {
    unsigned long long nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
}

extern "C" __global__ void spin(unsigned milliseconds) {
    unsigned long long end = now() + milliseconds * 1000000ull;
    while (now() < end) {}
}"#;

#[allow(
    unsafe_code,
    reason = "launching hand-written source; the exchange needs none"
)]
fn spin(gpu: &Cuda, milliseconds: u32) -> Result<()> {
    let kernel = gpu.compile(SPIN)?.kernel("spin")?;
    // SAFETY: the kernel takes one `unsigned` and touches no memory.
    unsafe { kernel.launch(1, 1).value(milliseconds).run() }
}
