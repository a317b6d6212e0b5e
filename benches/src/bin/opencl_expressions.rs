//! Cached OpenCL expressions against hand-written kernels, launched through opencl3.

use std::error::Error;
use std::ptr;

use devbuf::prelude::{Buffer, Device, OpenCl};
use devbuf_benches::{Contender, Target, measure, report, report_skip};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::{self, CL_MEM_READ_WRITE};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;

const SOURCE: &str = "
kernel void axpby(global const float* x, global const float* z, global float* out,
                  float a, float b, ulong len) {
    const size_t i = get_global_id(0);
    if (i < len) out[i] = a * x[i] + b * z[i];
}
kernel void softplus(global const float* x, global const float* z, global float* out,
                     float a, float b, ulong len) {
    const size_t i = get_global_id(0);
    if (i < len) out[i] = log(exp(a * x[i]) + b) * z[i];
}";

const GROUP_SIZE: usize = 256;

type Values = Buffer<f32, OpenCl>;
type Expression = fn(&Values, &Values, &mut Values, f32, f32) -> devbuf::Result<()>;

fn main() -> Result<(), Box<dyn Error>> {
    let device = match OpenCl::new(0) {
        Ok(device) => device,
        Err(error) => {
            report_skip("OpenCL expressions", &error.to_string());
            return Ok(());
        }
    };
    let axpby: Expression = |x, z, out, a, b| x.zip_map_into(z, out, |x, z| x * a + z * b);
    let softplus: Expression =
        |x, z, out, a, b| x.zip_map_into(z, out, |x, z| ((x * a).exp() + b).ln() * z);
    for len in [1000, 1_000_000, 64_000_000] {
        compare(&device, "axpby", axpby, len)?;
    }
    for len in [1000, 1_000_000] {
        compare(&device, "softplus", softplus, len)?;
    }
    Ok(())
}

/// Both sides wait for each launch.
fn compare(
    device: &OpenCl,
    name: &str,
    expression: Expression,
    len: usize,
) -> Result<(), Box<dyn Error>> {
    let values: Vec<f32> = (0..len).map(|i| (i % 1000) as f32 / 500.0).collect();
    let (a, b) = (1.5f32, 0.25f32);
    let (x, z) = (
        Buffer::from_slice(device, &values)?,
        Buffer::from_slice(device, &values)?,
    );
    let mut out = Buffer::zeros(device, &[len])?;

    let context = Context::from_device(&opencl3::device::Device::new(device.raw_device()))?;
    let queue = CommandQueue::create_default(&context, 0)?;
    let program = Program::create_and_build_from_source(&context, SOURCE, "")?;
    let kernel = Kernel::create(&program, name)?;
    // SAFETY: no host pointer is given, and the write ends before it returns.
    let upload = || unsafe {
        let mut buffer = memory::Buffer::create(&context, CL_MEM_READ_WRITE, len, ptr::null_mut())?;
        queue
            .enqueue_write_buffer(&mut buffer, CL_BLOCKING, 0, &values, &[])
            .map(|_| buffer)
    };
    let (peer_x, peer_z, peer_out) = (upload()?, upload()?, upload()?);

    let [ours, peer] = measure([
        Contender::new("devbuf", || {
            expression(&x, &z, &mut out, a, b)
                .and_then(|()| device.synchronize())
                .unwrap();
        }),
        Contender::new("opencl3", || {
            // SAFETY: the arguments match the kernel, which stays within `len` elements.
            let launched = unsafe {
                ExecuteKernel::new(&kernel)
                    .set_arg(&peer_x)
                    .set_arg(&peer_z)
                    .set_arg(&peer_out)
                    .set_arg(&a)
                    .set_arg(&b)
                    .set_arg(&(len as u64))
                    .set_global_work_size(len.next_multiple_of(GROUP_SIZE))
                    .set_local_work_size(GROUP_SIZE)
                    .enqueue_nd_range(&queue)
            };
            launched.and_then(|_| queue.finish()).unwrap();
        }),
    ]);

    let mut expected = vec![0.0; len];
    // SAFETY: the read ends before it returns.
    unsafe { queue.enqueue_read_buffer(&peer_out, CL_BLOCKING, 0, &mut expected, &[]) }?;
    let agrees = |(found, expected): (&f32, &f32)| (found - expected).abs() < 1e-5;
    assert!(
        out.to_vec()?.iter().zip(&expected).all(agrees),
        "the two sides differ"
    );
    report(
        &format!("OpenCL expression, {name} of {len} f32"),
        ours,
        peer,
        Target::Within(0.10),
    );
    Ok(())
}
