//! Runs one closure and one kernel on every device of this machine, and makes a DLPack round trip.
//!
//! `cargo run --release -p tour`

use devbuf::dynamic::DeviceVisitor;
use devbuf::kernel::{Row, RowMut, across, kernel};
use devbuf::prelude::*;

#[kernel]
fn softmax<T: Float>(out: RowMut<T>, x: Row<T>) {
    let top = across(x.len()).max(|j| x[j]);
    let total = across(x.len()).sum(|j| (x[j] - top).exp());
    out.fill(|j| (x[j] - top).exp() / total);
}

struct Probabilities<'a>(&'a Buffer<f32, Cpu>);

impl DeviceVisitor for Probabilities<'_> {
    type Output = Result<String>;

    fn visit<D: Backend>(self, device: &D) -> Result<String> {
        let scores = self.0.to_device(device)?.map(|x| x.max(0.0) * 0.5)?;
        let mut out = Buffer::zeros(device, scores.shape())?;
        softmax(&mut out, &scores)?;
        Ok(format!("{out:.3}"))
    }
}

fn main() -> Result<()> {
    let scores = Buffer::from_slice(&Cpu::new(), &[2.0, 4.0, 6.0, -1.0])?;
    println!("The softmax of max(x, 0) / 2, for x = {scores}");
    for device in AnyDevice::available() {
        let outcome = device.visit(Probabilities(&scores))?;
        println!(
            "  {device:<15} {}",
            outcome.unwrap_or_else(|error| error.to_string())
        );
    }
    for error in ["cuda", "opencl"]
        .iter()
        .filter_map(|name| name.parse::<AnyDevice>().err())
    {
        println!("  {error}");
    }
    println!("\"auto\" chooses {}", "auto".parse::<AnyDevice>()?);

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
    println!("  back {back} at {:p}", back.host()?.as_ptr());
    assert_eq!(back.host()?.as_ptr(), address);
    Ok(())
}
