//! Devices, raw objects and subprocesses for the tests.

use std::ffi::{OsStr, c_void};
use std::fmt::Debug;
use std::process::Command;
use std::ptr;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, ThreadId};

use cl3::ext as cl;
use devbuf::dlpack::{Flags, TensorBuilder};
use devbuf::opencl::{Granularity, OpenClDevice};
use devbuf::prelude::*;
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::memory::{Buffer as NativeBuffer, ClMem};

/// The device, or else the test skips.
macro_rules! require {
    ($device:expr) => {
        match crate::common::or_skip($device) {
            Some(device) => device,
            None => return Ok(()),
        }
    };
}

/// Declares tests that run on `OpenCl`, and on coarse SVM too if the device has it.
macro_rules! on_mapped_devices {
    ($(fn $name:ident($device:ident: &D) $body:block)+) => {$(
        #[test]
        fn $name() -> Result<()> {
            fn check<D>($device: &D) -> Result<()>
            where
                D: devbuf::opencl::OpenClDevice + DlpackExport + DlpackImport,
            $body
            check(&require!(OpenCl::new(0)))?;
            crate::support::coarse().map_or(Ok(()), |device| check(&device))
        }
    )+};
}

pub fn coarse() -> Result<OpenClSvm> {
    OpenClSvm::new(0)?.with_granularity(Granularity::Coarse)
}

pub fn fine() -> Result<OpenClSvm> {
    OpenClSvm::new(0)?.with_granularity(Granularity::Fine)
}

/// `device`, if it shares the host's memory.
pub fn unified(device: Result<OpenCl>) -> Result<OpenCl> {
    match device? {
        device if device.is_unified() => Ok(device),
        _ => Err(Error::unavailable("unified memory", "opencl:0 is discrete")),
    }
}

pub fn native_context() -> Result<Context> {
    let device = opencl3::device::Device::new(OpenCl::new(0)?.raw_device());
    Ok(Context::from_device(&device).unwrap())
}

/// A device with a context of its own, whose pool and counts no other test moves.
pub fn private() -> Result<OpenCl> {
    let context = native_context()?;
    let queue = CommandQueue::create_default(&context, 0).unwrap();
    // SAFETY: the queue is live.
    unsafe { OpenCl::from_raw_queue(queue.get()) }
}

/// A buffer that devbuf did not make.
pub fn native<T: Element>(context: *mut c_void, flags: u64, values: &[T]) -> NativeBuffer<T> {
    let (flags, host) = (
        flags | cl::CL_MEM_COPY_HOST_PTR,
        values.as_ptr().cast_mut().cast(),
    );
    // SAFETY: the driver copies `values` before it returns.
    NativeBuffer::new(
        unsafe { cl3::memory::create_buffer(context, flags, size_of_val(values), host) }.unwrap(),
    )
}

/// A further reference to `mem`.
pub fn retain<T>(mem: *mut c_void) -> NativeBuffer<T> {
    // SAFETY: every caller has a live object.
    unsafe { cl3::memory::retain_mem_object(mem) }.unwrap();
    NativeBuffer::new(mem)
}

/// Reads the start of `mem` with no help from devbuf.
pub fn read_raw<T: Element>(queue: *mut c_void, mem: *mut c_void, len: usize) -> Vec<T> {
    let mut values = vec![T::zeroed(); len];
    let (bytes, host) = (size_of_val(&values[..]), values.as_mut_ptr().cast());
    // SAFETY: the read blocks, and the driver checks the range.
    let event = unsafe {
        cl3::command_queue::enqueue_read_buffer(
            queue,
            mem,
            cl::CL_TRUE,
            0,
            bytes,
            host,
            0,
            ptr::null(),
        )
    };
    drop(opencl3::event::Event::new(event.unwrap()));
    values
}

/// A foreign producer's description of `u32`s in `mem`.
pub fn describe(mem: &impl ClMem, shape: &[usize]) -> TensorBuilder {
    TensorBuilder::new(
        mem.get(),
        DeviceId::new(DeviceType::OPENCL, 0),
        u32::DTYPE,
        shape,
    )
}

pub fn counting<D: Device>(device: &D, len: u32) -> Result<Buffer<u32, D>> {
    Buffer::from_slice(device, &(0..len).collect::<Vec<_>>())
}

/// Adds `amount` to each element with a kernel.
pub fn add<D: OpenClDevice>(x: &mut impl AsViewMut<u32, D>, amount: u32) -> Result<()> {
    let mut x = x.as_view_mut();
    let source = "kernel void add(global uint *x, uint amount) { x[get_global_id(0)] += amount; }";
    let kernel = x.device().compile(source)?.kernel("add")?;
    assert!(x.is_contiguous());
    // SAFETY: each work-item writes its own element.
    unsafe {
        kernel
            .launch(x.len())
            .local(1)
            .arg(&mut x)
            .arg(amount)
            .run()
    }
}

/// What a tensor's deleter saw.
pub struct Deletion {
    pub values: Vec<u32>,
    pub thread: ThreadId,
    pub thread_name: Option<String>,
}

struct Producer(Vec<u32>, Sender<Deletion>);

impl Drop for Producer {
    fn drop(&mut self) {
        let (values, current) = (std::mem::take(&mut self.0), thread::current());
        let _ = self.1.send(Deletion {
            values,
            thread: current.id(),
            thread_name: current.name().map(Into::into),
        });
    }
}

/// A CPU buffer that owns a foreign tensor, and word of that tensor's deletion.
pub fn foreign_host(
    mut values: Vec<u32>,
    stride: usize,
) -> Result<(Buffer<u32, Cpu>, Receiver<Deletion>)> {
    let (sender, deletions) = channel();
    let builder = TensorBuilder::new(
        values.as_mut_ptr().cast(),
        DeviceId::CPU,
        u32::DTYPE,
        &[values.len() / stride],
    );
    let builder = builder.strides(&[stride as isize]).flags(Flags::IS_COPIED);
    // SAFETY: the producer keeps the vector, untouched until it is dropped.
    let tensor = unsafe { builder.build(Producer(values, sender)) }?;
    Ok((Buffer::from_dlpack(&Cpu::new(), tensor)?, deletions))
}

/// Holds up a queue's later commands until it is dropped.
pub struct Gate(opencl3::event::Event);

impl Gate {
    pub fn close(context: *mut c_void, queue: *mut c_void) -> Self {
        let event = cl3::event::create_user_event(context).unwrap();
        // SAFETY: the queue and the event are live, and of one context.
        let barrier =
            unsafe { cl3::command_queue::enqueue_barrier_with_wait_list(queue, 1, &event) };
        drop(opencl3::event::Event::new(barrier.unwrap()));
        Self(opencl3::event::Event::new(event))
    }

    /// Runs `work`, and opens late enough for work that does not wait to get ahead.
    pub fn open_during<R>(self, work: impl FnOnce() -> R) -> R {
        thread::scope(|scope| {
            scope.spawn(move || {
                thread::sleep(std::time::Duration::from_millis(100));
                drop(self);
            });
            work()
        })
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        cl3::event::set_user_event_status(self.0.get(), cl::CL_COMPLETE).unwrap();
    }
}

#[track_caller]
pub fn assert_fails<T: Debug, E: Into<Error> + Debug>(result: Result<T, E>, words: &str) -> Error {
    let error = result.unwrap_err().into();
    assert!(
        error.to_string().contains(words),
        "`{error}` lacks `{words}`"
    );
    error
}

/// Whether this process was started by [`rerun`].
pub fn is_child() -> bool {
    std::env::var_os("DEVBUF_TEST_CHILD").is_some()
}

/// Runs the tests that match `filters` in a new process, which loads OpenCL afresh.
pub fn rerun(filters: &[&str], variables: &[(&str, &OsStr)]) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(filters)
        .env("DEVBUF_TEST_CHILD", "1")
        .env("DEVBUF_NO_SKIP", "1");
    let output = command.envs(variables.iter().copied()).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && !text.contains("ok. 0 passed"),
        "{}\n{text}",
        output.status
    );
}
