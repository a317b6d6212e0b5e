//! What only OpenCL has: choosing a device, adopting host memory, and shared virtual memory.
//!
//! Run it with `cargo run --example opencl`.

use devbuf::opencl::OpenClDevice;
use devbuf::prelude::*;

const SOURCE: &str = "
kernel void axpy(global const float *x, global float *y, float a) {
    size_t i = get_global_id(0);
    y[i] += a * x[i];
}";

/// Adds ten times the first row of a matrix to its second, with a kernel of our own.
fn add_rows<D: OpenClDevice>(matrix: &mut Buffer<f32, D>) -> Result<()> {
    let axpy = matrix.device().compile(SOURCE)?.kernel("axpy")?;
    let (first, rest) = matrix.view_mut().split_at(0, 1)?;
    let mut second = rest.index_axis(0, 0)?;
    assert!(first.is_contiguous() && first.len() == second.len());
    // SAFETY: both rows are contiguous, and there is one work-item for each column.
    unsafe {
        axpy.launch(first.len())
            .arg(&first)
            .arg(&mut second)
            .arg(10.0f32)
            .run()
    }
}

fn matrix<D: Device>(device: &D) -> Result<Buffer<f32, D>> {
    Ok(Buffer::from_slice(device, &[1., 2., 3., 4., 5., 6.])?.into_shape(&[2, 3])?)
}

fn on_host_pages(device: &OpenCl) -> Result<()> {
    let host = matrix(&Cpu::new())?;
    let before = host.host()?.as_ptr();
    let mut adopted = device.adopt(host)?;
    add_rows(&mut adopted)?;
    let host = adopted.into_cpu()?;
    let values = host.host()?;
    println!(
        "  adopted: {values:?}, at {before:p} before and {:p} after",
        values.as_ptr()
    );
    Ok(())
}

fn on_device_memory(device: &OpenCl) -> Result<()> {
    let mut x = matrix(device)?;
    add_rows(&mut x)?;
    println!("  discrete: {:?}", x.to_vec()?);
    Ok(())
}

fn on_shared_virtual_memory(device: &OpenClSvm) -> Result<()> {
    let mut x = matrix(device)?;
    add_rows(&mut x)?;
    println!(
        "  {:?} SVM: {:?}, at {:p}",
        device.granularity(),
        x.host()?,
        x.as_svm_ptr()
    );
    Ok(())
}

fn main() -> Result<()> {
    let devices = OpenCl::devices().unwrap_or_else(|error| {
        println!("{error}");
        Vec::new()
    });
    for info in devices {
        let device = OpenCl::new(info.ordinal)?;
        println!(
            "{}: {} ({:?}, {})",
            device.id(),
            info.name,
            info.kind,
            info.platform
        );
        if device.is_unified() {
            on_host_pages(&device)?;
        } else {
            on_device_memory(&device)?;
        }
        match OpenClSvm::new(info.ordinal) {
            Ok(device) => on_shared_virtual_memory(&device)?,
            Err(error) => println!("  {error}"),
        }
    }
    Ok(())
}
