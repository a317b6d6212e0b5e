//! A kernel's parameters: checks arguments against them, and writes the kernel that
//! adds offsets to its pointers.
//!
//! A `cl_mem` argument always points to byte 0, and a sub-buffer must start on a
//! boundary of 128 bytes or more. So a view reaches a kernel through a second kernel,
//! which takes each offset as a number and calls the first.

use std::fmt::Write;

use cl3::ext::{self as cl, cl_kernel};
use cl3::kernel::{get_kernel_arg_data, get_kernel_data};

use super::argument::Form;
use super::binary::Entry;
use super::error::{Context as _, Status};
use super::fork;
use super::handle::{query, query_text};
use crate::error::Result;

pub(super) const SHIFTING_KERNEL: &str = "devbuf_shifted";

#[derive(Debug)]
pub(super) struct Signature {
    pub(super) len: usize,
    /// `None` if the driver does not describe them.
    pub(super) parameters: Option<Vec<Parameter>>,
}

#[derive(Debug)]
pub(super) enum Parameter {
    /// In this address space.
    Pointer(&'static str),
    Local,
    /// Of this type, with its access qualifier.
    Image(String),
    /// Of this type.
    Value(String),
}

impl Signature {
    pub(super) fn of(entry: &Entry) -> Result<Self> {
        let kernel = fork::lock(&entry.handle)?;
        let len: u32 = query(get_kernel_data(kernel.raw(), cl::CL_KERNEL_NUM_ARGS))
            .doing("inspect a kernel")?;
        let parameters = (0..len)
            .map(|index| Parameter::read(kernel.raw(), index).ok())
            .collect();
        Ok(Self {
            len: len as usize,
            parameters,
        })
    }
}

impl Parameter {
    fn read(kernel: cl_kernel, index: u32) -> Status<Self> {
        let data = |name| get_kernel_arg_data(kernel, index, name);
        let name = query_text(data(cl::CL_KERNEL_ARG_TYPE_NAME))?;
        let access = match query(data(cl::CL_KERNEL_ARG_ACCESS_QUALIFIER))? {
            cl::CL_KERNEL_ARG_ACCESS_READ_ONLY => "__read_only",
            cl::CL_KERNEL_ARG_ACCESS_WRITE_ONLY => "__write_only",
            cl::CL_KERNEL_ARG_ACCESS_READ_WRITE => "__read_write",
            _ => "",
        };
        if !access.is_empty() && !name.ends_with('*') {
            return Ok(Self::Image(format!("{access} {name}")));
        }
        Ok(match query(data(cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER))? {
            cl::CL_KERNEL_ARG_ADDRESS_GLOBAL => Self::Pointer("__global"),
            cl::CL_KERNEL_ARG_ADDRESS_CONSTANT => Self::Pointer("__constant"),
            cl::CL_KERNEL_ARG_ADDRESS_LOCAL => Self::Local,
            _ => Self::Value(name),
        })
    }

    /// What was given and what is wanted, if they differ. Drivers go by size alone,
    /// and would take a `u64` for a `cl_mem`.
    pub(super) fn refusal(&self, form: &Form<'_>) -> Option<(&'static str, &'static str)> {
        const KINDS: [&str; 4] = ["a buffer", "local memory", "an image", "a plain value"];
        let found = match form {
            Form::Elements(..) | Form::Base(_) => 0,
            Form::Local(_) => 1,
            Form::Object(_) => 2,
            Form::Value(_) => 3,
        };
        let expected = match self {
            Self::Pointer(_) => 0,
            Self::Local => 1,
            Self::Image(_) => 2,
            Self::Value(_) => 3,
        };
        (found != expected).then(|| (KINDS[found], KINDS[expected]))
    }
}

/// Whether the kernel has variables in local memory, with which OpenCL does not
/// promise that another kernel can call it.
pub(super) fn declares_local_variables(entry: &Entry, source: &str) -> bool {
    const DRIVER_BYTES: u64 = 16;
    let mut words = source.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    match entry.own_local_bytes {
        0 => false,
        // Some drivers report a few bytes of their own for every kernel.
        1..=DRIVER_BYTES => words.any(|word| matches!(word, "local" | "__local" | "include")),
        _ => true,
    }
}

/// `source`, and a kernel that takes a byte offset after each of `entry`'s pointers.
pub(super) fn with_shifting_kernel(
    source: &str,
    entry: &Entry,
    parameters: &[Parameter],
) -> String {
    let (declared, passed): (Vec<_>, Vec<_>) = (parameters.iter().enumerate())
        .map(|(index, parameter)| {
            let name = format!("devbuf_{index}");
            match parameter {
                Parameter::Pointer(space) => (
                    format!("{space} uchar *{name}, ulong {name}_offset"),
                    format!("({space} void *)({name} + {name}_offset)"),
                ),
                Parameter::Local => (
                    format!("__local ulong16 *{name}"),
                    format!("(__local void *){name}"),
                ),
                Parameter::Image(kind) | Parameter::Value(kind) => (format!("{kind} {name}"), name),
            }
        })
        .unzip();
    let mut text = format!("{source}\n\n__kernel ");
    let [x, y, z] = entry.required_group;
    if x > 0 {
        let _ = write!(
            text,
            "__attribute__((reqd_work_group_size({x}, {y}, {z}))) "
        );
    }
    let (declared, passed) = (declared.join(", "), passed.join(", "));
    let _ = writeln!(
        text,
        "void {SHIFTING_KERNEL}({declared}) {{ {}({passed}); }}",
        entry.name
    );
    text
}
