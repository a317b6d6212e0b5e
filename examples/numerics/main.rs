//! Runs one generic library on each device that this machine has.

#![forbid(unsafe_code)]

mod library;

use devbuf::prelude::*;

use library::{conjugate_gradients, gelu, layer_norm, matmul, softmax};

fn main() -> Result<()> {
    show("the CPU", Ok(Cpu::new()))?;
    #[cfg(feature = "opencl")]
    show("OpenCL", OpenCl::new(0))?;
    #[cfg(feature = "cuda")]
    show("CUDA", Cuda::new(0))?;
    Ok(())
}

fn show<D: Backend>(name: &str, device: Result<D>) -> Result<()> {
    let device = match device {
        Ok(device) => device,
        Err(error) => {
            println!("skipped {name}: {error}");
            return Ok(());
        }
    };
    println!("on {name}:");

    let x =
        Buffer::from_slice(&device, &[1.0f32, 2.0, 4.0, 0.0, -1.0, 3.0])?.into_shape(&[2, 3])?;
    let hidden = layer_norm(&x, 1, 1e-5)?.map(gelu)?;
    println!("  probabilities {:.3?}", softmax(&hidden, 1)?.to_vec()?);

    let gram = matmul(&x, &x.view().permute(&[1, 0])?)?;
    let b = Buffer::from_slice(&device, &[41.0f32, 30.0])?;
    let solution = conjugate_gradients(&gram, &b, 2)?;
    println!(
        "  {:?} times {:.3?} is {:?}",
        gram.to_vec()?,
        solution.to_vec()?,
        b.to_vec()?
    );
    Ok(())
}
