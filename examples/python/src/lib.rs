//! `devbuf_demo`: Python functions that take and return buffers, from any framework and without
//! a copy. Install it with `pip install ./examples/python`.

#![deny(unsafe_code)]

mod any;
mod cpu;
mod held;

#[pyo3::pymodule]
mod devbuf_demo {
    #[pymodule_export]
    use devbuf::python::BufferObject;

    #[pymodule_export]
    use crate::any::{address, echo, to_device};
    #[pymodule_export]
    use crate::cpu::{add_into, arange, count, freeze, scale, shared_arange, slow_fill, total};
    #[pymodule_export]
    use crate::held::{Held, hold, hold_mut};
}
