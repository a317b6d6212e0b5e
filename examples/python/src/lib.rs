//! `devbuf_demo`: Python functions that take and return buffers, from any framework and without
//! a copy. Install it with `pip install ./examples/python`.

#![deny(unsafe_code)]

mod any;
mod cpu;
mod cuda;
mod held;
mod opencl;

#[pyo3::pymodule]
mod devbuf_demo {
    #[pymodule_export]
    use devbuf::python::BufferObject;

    #[pymodule_export]
    use crate::any::{address, echo, to_device};
    #[pymodule_export]
    use crate::cpu::{
        add_into, arange, count, freeze, largest, scale, shared_arange, slow_fill, total,
    };
    #[pymodule_export]
    use crate::cuda::{
        cuda_add_into, cuda_add_into_on, cuda_add_one, cuda_slow_add_one, managed_add_one,
        pinned_add_one,
    };
    #[pymodule_export]
    use crate::held::{Held, hold, hold_mut};
    #[pymodule_export]
    use crate::opencl::{opencl_add_into, opencl_add_one, opencl_scale};
}
