//! OpenCL against the same work written with opencl3, on one context and queue.

use std::cell::RefCell;
use std::error::Error;
use std::hint::black_box;
use std::mem::ManuallyDrop;
use std::ptr;
use std::time::Instant;

use devbuf::prelude::*;
use devbuf_benches::{Contender, Target, measure, report, report_skip};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer as NativeBuffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;
type Values = Buffer<f32, OpenCl>;

const SIZES: [(usize, &str); 3] = [(1_000, "1e3"), (1_000_000, "1e6"), (64_000_000, "6.4e7")];
const GROUP: usize = 256;
const SOURCE: &str = "
kernel void axpby(global const float *x, global const float *z, global float *y,
                  float a, float b, ulong len) {
    size_t i = get_global_id(0);
    if (i < len) y[i] = a * x[i] + b * z[i];
}
kernel void softplus(global const float *x, global const float *z, global float *y,
                     float a, float b, ulong len) {
    size_t i = get_global_id(0);
    if (i < len) y[i] = log(exp(a * x[i]) + b) * z[i];
}";

/// opencl3's view of a device's context and queue, which it must not release.
struct Peer {
    context: ManuallyDrop<Context>,
    queue: ManuallyDrop<CommandQueue>,
}

impl Peer {
    fn on(device: &OpenCl) -> Self {
        Self {
            context: ManuallyDrop::new(Context::new(device.raw_context(), &[device.raw_device()])),
            queue: ManuallyDrop::new(CommandQueue::new(device.raw_queue(), 3)),
        }
    }

    fn upload(&self, values: &[f32]) -> Outcome<NativeBuffer<f32>> {
        // SAFETY: the buffer is as long as the slice, and the write blocks.
        unsafe {
            let mut buffer = NativeBuffer::create(
                &self.context,
                CL_MEM_READ_WRITE,
                values.len(),
                ptr::null_mut(),
            )?;
            self.queue
                .enqueue_write_buffer(&mut buffer, CL_BLOCKING, 0, values, &[])?;
            Ok(buffer)
        }
    }

    fn download(&self, buffer: &NativeBuffer<f32>, values: &mut [f32]) -> Outcome {
        // SAFETY: the read blocks, and the driver checks the range.
        unsafe {
            self.queue
                .enqueue_read_buffer(buffer, CL_BLOCKING, 0, values, &[])
        }?;
        Ok(())
    }
}

/// Times `work` as a solver issues it: many launches, and one wait.
fn queued<'a>(
    name: &'static str,
    device: &'a OpenCl,
    mut work: impl FnMut() + 'a,
) -> Contender<'a> {
    Contender::timed(name, move |calls| {
        let start = Instant::now();
        (0..calls).for_each(|_| work());
        device.synchronize().unwrap();
        start.elapsed()
    })
}

fn host_access(device: &OpenCl, peer: &Peer) -> Outcome {
    let work = "OpenCL: host_mut then host on 64 MiB of unified memory";
    if !device.is_unified() {
        report_skip(work, "opencl:0 is discrete");
        return Ok(());
    }
    let mut values = vec![1.0f32; 16 << 20];
    let (mut ours, mut theirs) = (Buffer::from_slice(device, &values)?, peer.upload(&values)?);
    let [ours, theirs] = measure([
        queued("devbuf", device, || {
            ours.host_mut().unwrap()[0] += 1.0;
            black_box(ours.host().unwrap()[0]);
        }),
        queued("opencl3 write and read", device, || {
            // SAFETY: the buffer is as long as the vector, and the write blocks.
            unsafe {
                peer.queue
                    .enqueue_write_buffer(&mut theirs, CL_BLOCKING, 0, &values, &[])
            }
            .unwrap();
            peer.download(&theirs, &mut values).unwrap();
        }),
    ]);
    report(work, ours, theirs, Target::Faster(50.0));
    Ok(())
}

/// An expression, and the kernel in [`SOURCE`] that computes the same.
struct Case {
    name: &'static str,
    kernel: &'static str,
    expression: fn(&Values, &Values, &mut Values, f32, f32) -> Result<()>,
}

const AXPBY: Case = Case {
    name: "a*x + b*z",
    kernel: "axpby",
    expression: |x, z, y, a, b| x.zip_map_into(z, y, |x, z| x * a + z * b),
};

const SOFTPLUS: Case = Case {
    name: "softplus",
    kernel: "softplus",
    expression: |x, z, y, a, b| x.zip_map_into(z, y, |x, z| ((x * a).exp() + b).ln() * z),
};

fn compare(device: &OpenCl, peer: &Peer, case: &Case, (len, size): (usize, &str)) -> Outcome {
    let (a, b) = (1.5f32, 0.25f32);
    let mut values: Vec<f32> = (0..len).map(|i| (i % 1000) as f32 / 500.0).collect();
    let ours = || Buffer::from_slice(device, &values);
    let (x, z, y) = (ours()?, ours()?, RefCell::new(ours()?));
    let theirs = || peer.upload(&values);
    let natives = [theirs()?, theirs()?, theirs()?];
    let program = Program::create_and_build_from_source(&peer.context, SOURCE, "")?;
    let (kernel, global) = (
        Kernel::create(&program, case.kernel)?,
        len.next_multiple_of(GROUP),
    );

    let ours = || (case.expression)(&x, &z, &mut y.borrow_mut(), a, b).unwrap();
    // SAFETY: the arguments are those of `SOURCE`, and each buffer has `len` elements.
    let theirs = || unsafe {
        for (index, buffer) in (0..).zip(&natives) {
            kernel.set_arg(index, &buffer.get()).unwrap();
        }
        kernel.set_arg(3, &a).unwrap();
        kernel.set_arg(4, &b).unwrap();
        kernel.set_arg(5, &(len as u64)).unwrap();
        peer.queue
            .enqueue_nd_range_kernel(kernel.get(), 1, ptr::null(), &global, &GROUP, &[])
            .unwrap();
    };
    let row = format!("OpenCL: cached {}, {size}", case.name);
    let [ours_queued, theirs_queued] = measure([
        queued("devbuf", device, ours),
        queued("opencl3", device, theirs),
    ]);
    report(
        &format!("{row}, queued"),
        ours_queued,
        theirs_queued,
        Target::Within(0.10),
    );
    // A longer kernel takes the same time either way.
    if len < 1_000_000 {
        let [ours, theirs] = measure([
            Contender::new("devbuf", || (ours(), device.synchronize().unwrap())),
            Contender::new("opencl3", || (theirs(), peer.queue.finish().unwrap())),
        ]);
        report(
            &format!("{row}, awaited"),
            ours,
            theirs,
            Target::Within(0.10),
        );
    }

    peer.download(&natives[2], &mut values)?;
    let agrees = |(found, expected): (&f32, &f32)| (found - expected).abs() < 1e-5;
    let found = y.borrow().to_vec()?;
    assert!(
        found.iter().zip(&values).all(agrees),
        "the two kernels disagree"
    );
    Ok(())
}

fn main() -> Outcome {
    let device = match OpenCl::new(0) {
        Ok(device) => device,
        Err(error) => {
            report_skip("OpenCL", &error.to_string());
            return Ok(());
        }
    };
    let peer = Peer::on(&device);
    host_access(&device, &peer)?;
    for size in SIZES {
        compare(&device, &peer, &AXPBY, size)?;
    }
    for size in &SIZES[..2] {
        compare(&device, &peer, &SOFTPLUS, *size)?;
    }
    Ok(())
}
