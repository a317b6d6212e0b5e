//! Another library in the same context, played with bare driver calls.

use std::ffi::c_void;
use std::sync::Arc;

use devbuf::cuda::cudarc::driver::{CudaContext, CudaStream, result, sys};
use devbuf::dlpack::{Stream, TensorBuilder};
use devbuf::prelude::*;

/// One of its streams. Its memory is never freed, so a wait that is missing shows as a race.
pub struct Framework {
    stream: Arc<CudaStream>,
    /// Each of its tensors holds a count.
    lent: Arc<()>,
}

/// Some bytes of the framework's.
#[derive(Clone, Copy)]
pub struct Array {
    address: u64,
    len: usize,
}

impl Framework {
    pub fn new() -> Self {
        Self {
            stream: CudaContext::new(0).unwrap().new_stream().unwrap(),
            lent: Arc::new(()),
        }
    }

    pub fn raw_stream(&self) -> *mut c_void {
        self.stream.cu_stream().cast()
    }

    pub fn stream(&self) -> Stream {
        // SAFETY: no test uses the result after the framework.
        unsafe { Stream::from_raw(self.raw_stream()) }
    }

    /// How many of its tensors' deleters have not run.
    pub fn lent(&self) -> usize {
        Arc::strong_count(&self.lent) - 1
    }

    pub fn array(&self, len: usize) -> Array {
        // SAFETY: a context is current.
        let address = unsafe { result::malloc_sync(len) }.unwrap();
        Array { address, len }
    }

    pub fn fill(&self, array: Array, value: u8) {
        // SAFETY: the array is that long.
        unsafe {
            result::memset_d8_async(array.address, value, array.len, self.stream.cu_stream())
        }
        .unwrap();
    }

    pub fn read(&self, array: Array) -> Vec<u8> {
        let mut values = vec![0; array.len];
        // SAFETY: both are that long, and the wait outlasts the copy.
        unsafe { result::memcpy_dtoh_async(&mut values, array.address, self.stream.cu_stream()) }
            .unwrap();
        self.stream.synchronize().unwrap();
        values
    }

    /// A tensor that is ready on `gpu`'s stream.
    pub fn lend(&self, array: Array, gpu: &Cuda) -> Result<ManagedTensor> {
        gpu.wait_for_stream(self.stream())?;
        let builder = TensorBuilder::new(array.address as _, gpu.id(), u8::DTYPE, &[array.len]);
        // SAFETY: the array is never freed.
        unsafe { builder.build(Arc::clone(&self.lent)) }
    }

    pub fn import(&self, array: Array, gpu: &Cuda) -> Result<SharedBuffer<u8, Cuda>> {
        Ok(SharedBuffer::from_dlpack(gpu, self.lend(array, gpu)?)?)
    }

    /// Queues a copy of a tensor that is ready on its stream, and lets go of the tensor at once.
    pub fn consume(&self, tensor: ManagedTensor, target: Array) {
        let (source, stream) = (tensor.data() as u64, self.stream.cu_stream());
        // SAFETY: both are that long, and the crate keeps the source until the copy is done.
        unsafe { result::memcpy_dtod_async(target.address, source, target.len, stream) }.unwrap();
    }

    pub fn options(&self) -> ExportOptions {
        ExportOptions::new().stream(self.stream())
    }

    /// Runs `work` during a capture of its stream, and says whether the capture made a graph.
    pub fn capturing<R>(&self, work: impl FnOnce() -> R) -> (R, bool) {
        let (stream, mut graph) = (self.stream.cu_stream(), std::ptr::null_mut());
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
        // SAFETY: the stream is alive, the output is writable, and a graph is destroyed once.
        unsafe {
            sys::cuStreamBeginCapture_v2(stream, mode).result().unwrap();
            let output = work();
            let is_whole = sys::cuStreamEndCapture(stream, &mut graph).result().is_ok();
            if !graph.is_null() {
                sys::cuGraphDestroy(graph).result().unwrap();
            }
            (output, is_whole)
        }
    }

    /// Makes `stream` wait for this one, as a producer does with a stream that it is given.
    pub fn precede(&self, stream: *mut c_void) {
        let event = self.stream.record_event(None).unwrap();
        // SAFETY: both are alive.
        unsafe { sys::cuStreamWaitEvent(stream.cast(), event.cu_event(), 0) }
            .result()
            .unwrap();
    }
}
