//! Printing and files.

use std::path::PathBuf;

use devbuf::prelude::*;
use devbuf::safetensors::{Reader, Writer};
use pyo3::prelude::*;

#[pyfunction]
pub fn show(x: AnyBuffer, precision: Option<usize>) -> String {
    precision.map_or_else(|| x.to_string(), |digits| format!("{x:.digits$}"))
}

/// Loads every tensor of a file onto a device, and saves them from there.
#[pyfunction]
pub fn resave(from: PathBuf, device: &str, to: PathBuf) -> Result<()> {
    let (reader, device) = (Reader::open(from)?, device.parse()?);
    let mut writer = Writer::new().metadata("note", reader.metadata("note").unwrap_or_default());
    for name in reader.names() {
        writer = writer.any_tensor(name, &reader.load_any(&device, name)?);
    }
    writer.save(to)
}

#[pyfunction]
pub fn convert(from: PathBuf, name: &str) -> Result<Buffer<bf16, Cpu>> {
    Reader::open(from)?.load_as(&Cpu::new(), name)
}
