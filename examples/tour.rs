//! Lists the devices, runs one generic function on each, and makes a DLPack round trip.

use devbuf::prelude::*;
use ndarray::array;

/// One function for every float type and every backend. Each line is one fused kernel.
fn softmax<T: Float, D: Backend>(x: &impl AsView<T, D>) -> Result<Buffer<T, D>> {
    let x = x.as_view();
    let peaks = x.max_axis(1)?;
    let weights = x.zip_map(&peaks.view().insert_axis(1)?, |x, peak| (x - peak).exp())?;
    let totals = weights.sum_axis(1)?;
    weights.zip_map(&totals.view().insert_axis(1)?, |weight, total| {
        weight / total
    })
}

fn visit<D: Backend>(name: &str, device: Result<D>, scores: &Buffer<f32, Cpu>) {
    let outcome = device.and_then(|device| softmax(&scores.to_device(&device)?)?.to_vec());
    match outcome {
        Ok(probabilities) => println!("  {name:<12} {probabilities:.3?}"),
        Err(error) => println!("  {name:<12} {error}"),
    }
}

fn main() -> Result<()> {
    println!("Devices");
    println!("  {:<12} the host", DeviceId::CPU);
    for (kind, names) in [
        (
            "cuda",
            Cuda::devices().map(|all| {
                all.into_iter()
                    .map(|device| device.name)
                    .collect::<Vec<_>>()
            }),
        ),
        (
            "opencl",
            OpenCl::devices().map(|all| all.into_iter().map(|device| device.name).collect()),
        ),
    ] {
        match names {
            Ok(names) => (0..)
                .zip(names)
                .for_each(|(i, name)| println!("  {:<12} {name}", format!("{kind}:{i}"))),
            Err(error) => println!("  {kind:<12} {error}"),
        }
    }

    println!("\nSoftmax of the rows of [[1, 2, 3], [0, 0, 0]]");
    let scores = Buffer::from_array(array![[1.0f32, 2.0, 3.0], [0.0, 0.0, 0.0]])?;
    visit("Cpu", Ok(Cpu::new()), &scores);
    if Cuda::new(0).is_ok() {
        visit("Cuda", Cuda::new(0), &scores);
        visit("CudaPinned", CudaPinned::new(0), &scores);
        visit("CudaManaged", CudaManaged::new(0), &scores);
    }
    if OpenCl::new(0).is_ok() {
        visit("OpenCl", OpenCl::new(0), &scores);
        visit("OpenClSvm", OpenClSvm::new(0), &scores);
    }

    println!("\nDLPack round trip");
    let address = scores.host()?.as_ptr();
    let raw = scores.into_dlpack()?.into_raw();
    // SAFETY: `raw` is a live tensor that nothing else will use or delete.
    let tensor = unsafe { ManagedTensor::from_raw(raw) }?;
    println!(
        "  out  {} {:?} on {} at {address:p}",
        tensor.dtype(),
        tensor.shape(),
        tensor.device()
    );
    let back = SharedBuffer::<f32, Cpu>::from_dlpack(&Cpu::new(), tensor)?;
    println!("  back {:?} at {:p}", back.host()?, back.host()?.as_ptr());
    assert_eq!(back.host()?.as_ptr(), address);
    Ok(())
}
