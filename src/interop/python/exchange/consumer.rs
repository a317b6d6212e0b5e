//! Taking a tensor through its type's table.

use std::ptr;
use std::sync::OnceLock;

use pyo3::Borrowed;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyType};

use super::super::loan::Loan;
use super::super::mapped;
use super::super::stream::has_streams;
use super::super::torch::{self, TensorType};
use super::{CAPSULE_NAME, Header, Table};
use crate::device::Access;
use crate::dlpack::{ManagedTensor, Stream, Version};

/// What a type offers.
#[derive(Clone, Copy)]
struct Producer {
    table: Option<&'static Table>,
    library: Library,
}

#[derive(Clone, Copy)]
enum Library {
    NumPy,
    Torch(TensorType),
    /// It may be a wrapper around anything.
    Unknown,
}

/// The types seen so far, held so that no other can get their addresses. A program passes few, and
/// any beyond these are looked up on each call.
static KNOWN: [OnceLock<(Py<PyType>, Producer)>; 32] = [const { OnceLock::new() }; 32];

/// The object's tensor, through its table or else from `by_method`.
#[inline(always)]
pub(in super::super) fn receive(
    object: Borrowed<'_, '_, PyAny>,
    access: Access,
    by_method: impl FnOnce() -> PyResult<Box<Loan>>,
) -> PyResult<Box<Loan>> {
    let producer = Producer::of(object);
    let loan = producer
        .by_table(object)
        .and_then(|loan| loan.map_or_else(by_method, Ok));
    let loan = match (loan, producer.library) {
        (Err(error), Library::Torch(class)) => return Err(class.explain(object, error)),
        (loan, _) => loan?,
    };
    match producer.library {
        Library::NumPy => {}
        Library::Torch(class) => class.check(object, loan.tensor(), access)?,
        Library::Unknown => mapped::check(loan.tensor())?,
    }
    Ok(loan)
}

/// Tells the object's library that it has been lent for writing.
#[inline]
pub(in super::super) fn note_write(object: Borrowed<'_, '_, PyAny>) -> PyResult<()> {
    match Producer::of(object).library {
        Library::Torch(_) => torch::note_write(object),
        _ => Ok(()),
    }
}

#[cold]
fn look_up(class: Bound<'_, PyType>) -> Producer {
    let is_named = |name: &str| class.repr().is_ok_and(|own| own == name);
    let producer = Producer {
        table: table_of(&class),
        library: match TensorType::of(&class) {
            Some(class) => Library::Torch(class),
            None if is_named("<class 'numpy.ndarray'>") => Library::NumPy,
            None => Library::Unknown,
        },
    };
    if let Some(free) = KNOWN.iter().find(|slot| slot.get().is_none()) {
        // Setting keeps the GIL, so no fork finds the slot locked. Losing it to another thread
        // costs one more look-up.
        let _ = free.set((class.unbind(), producer));
    }
    producer
}

fn table_of(class: &Bound<'_, PyType>) -> Option<&'static Table> {
    let capsule = class.getattr("__dlpack_c_exchange_api__").ok()?;
    let mut header = capsule
        .cast::<PyCapsule>()
        .ok()?
        .pointer_checked(Some(CAPSULE_NAME))
        .ok()?
        .cast::<Header>()
        .as_ptr();
    // SAFETY: a capsule of that name holds a chain of tables that lasts as long as the process.
    // Each starts with a header, and one of our major version has our layout.
    unsafe {
        while header.as_ref()?.version.major != Version::CURRENT.major {
            header = (&raw const (*header).previous).cast::<*mut Header>().read();
        }
        header.cast::<Table>().as_ref()
    }
}

impl Producer {
    #[inline(always)]
    fn of(object: Borrowed<'_, '_, PyAny>) -> Self {
        let class = object.get_type_ptr().cast();
        let known = KNOWN
            .iter()
            .map_while(OnceLock::get)
            .find(|(known, _)| known.as_ptr() == class);
        known.map_or_else(|| look_up(object.get_type()), |&(_, producer)| producer)
    }

    /// `None` if `__dlpack__` has to be asked.
    #[inline(always)]
    fn by_table(self, object: Borrowed<'_, '_, PyAny>) -> PyResult<Option<Box<Loan>>> {
        let py = object.py();
        let Some(Table {
            tensor_from_object: Some(take),
            current_stream: Some(current_stream),
            ..
        }) = self.table
        else {
            return Ok(None);
        };
        let mut raw = ptr::null_mut();
        // SAFETY: the table is that of the object's type, and the thread is attached.
        if unsafe { take(object.as_ptr(), &mut raw) } != 0 {
            // `__dlpack__` refuses in the exception and words that the producer's users know.
            return match PyErr::take(py) {
                Some(interruption) if !interruption.is_instance_of::<PyException>(py) => {
                    Err(interruption)
                }
                _ => Ok(None),
            };
        }
        // SAFETY: success gives us a tensor, whose pending work is on the stream asked for below.
        let mut loan = Loan::new(py, unsafe { ManagedTensor::from_raw(raw) }?)?;
        let device = loan.tensor().device();
        if !has_streams(device) {
            return Ok(Some(loan));
        }
        let mut stream = ptr::null_mut();
        // SAFETY: the output is writable, and the thread is attached.
        if unsafe { current_stream(device.device_type(), device.ordinal(), &mut stream) } != 0 {
            return Err(PyErr::fetch(py));
        }
        // SAFETY: it is the producer's current stream, and is used before Python runs again.
        loan.ready_on = Some(unsafe { Stream::from_raw(stream) });
        Ok(Some(loan))
    }
}
