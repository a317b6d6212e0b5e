//! Values that are made on first use, in a way that a fork cannot interrupt.
//!
//! `PyOnceLock::get_or_init`, and so `intern!`, waits for the GIL with the cell locked. A thread
//! that forks just then leaves its child a cell that stays locked for ever.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

pub(super) struct Once<T>(PyOnceLock<T>);

impl<T> Once<T> {
    pub(super) const fn new() -> Self {
        Self(PyOnceLock::new())
    }

    /// Threads that race to be first may each call `make`; one value is kept.
    #[inline]
    pub(super) fn get_or_make<E>(
        &self,
        py: Python<'_>,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<&T, E> {
        if let Some(value) = self.0.get(py) {
            return Ok(value);
        }
        // Setting keeps the GIL, which a thread that forks must hold.
        drop(self.0.set(py, make()?));
        Ok(self.0.get(py).expect("it was just set"))
    }
}

/// An interned string.
macro_rules! name {
    ($py:expr, $text:literal) => {{
        use pyo3::types::PyString;
        static NAME: $crate::interop::python::once::Once<Py<PyString>> =
            $crate::interop::python::once::Once::new();
        let make = || Ok::<_, std::convert::Infallible>(PyString::intern($py, $text).unbind());
        let Ok(name) = NAME.get_or_make($py, make);
        name.bind($py)
    }};
}

pub(super) use name;
