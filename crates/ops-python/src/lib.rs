//! `devbuf_ops`: calls devbuf by name, so that tests can compare it with NumPy and its neighbours.

mod call;
mod values;
mod vulkan;

use devbuf::prelude::*;
use pyo3::prelude::*;

use call::Call;

/// Runs an operation on copies of `arrays` that have their strides, and gives its results on the CPU.
/// NumPy cannot export bfloat16, so that travels as uint16.
#[pyfunction]
fn run(
    name: &str,
    device: &str,
    dtype: &str,
    arrays: Vec<AnyBuffer>,
    sizes: Vec<usize>,
    numbers: Vec<f64>,
) -> Result<Vec<AnyBuffer>> {
    macro_rules! on {
        ($device:expr) => {
            Call {
                name,
                device: $device,
                arrays,
                sizes,
                numbers,
            }
            .run(dtype)
        };
    }
    match device {
        "opencl" => on!(OpenCl::new(0)?),
        "cuda" => on!(Cuda::new(0)?),
        "vulkan" => on!(devbuf_vulkan::Vulkan::new(0)?),
        "portable" => on!(Cpu::new().portable().with_threads(3)),
        _ => on!(Cpu::new()),
    }
}

#[pymodule]
mod devbuf_ops {
    #[pymodule_export]
    use super::run;
    #[pymodule_export]
    use super::values::{convert, resave, show};
    #[pymodule_export]
    use super::vulkan::{add_into, negate, pass_on, to_vulkan};

    #[pymodule_init]
    fn register(_module: &super::Bound<'_, super::PyModule>) -> super::PyResult<()> {
        Ok(devbuf_vulkan::register()?)
    }
}
