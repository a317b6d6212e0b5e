//! Runs one generic library on each device that this machine has.

#![forbid(unsafe_code)]

mod library;

use devbuf::dynamic::DeviceVisitor;
use devbuf::prelude::*;

use library::{conjugate_gradients, gelu, layer_norm, matmul, softmax};

fn main() -> Result<()> {
    for device in AnyDevice::available() {
        println!("on {device}:");
        device.visit(Show)??;
    }
    Ok(())
}

struct Show;

impl DeviceVisitor for Show {
    type Output = Result<()>;

    fn visit<D: Backend>(self, device: &D) -> Result<()> {
        let x =
            Buffer::from_slice(device, &[1.0f32, 2.0, 4.0, 0.0, -1.0, 3.0])?.into_shape(&[2, 3])?;
        let hidden = layer_norm(&x, 1, 1e-5)?.map(gelu)?;
        println!("probabilities\n{:.3}", softmax(&hidden, 1)?);

        let gram = matmul(&x, &x.view().transpose())?;
        let b = Buffer::from_slice(device, &[41.0f32, 30.0])?;
        let solution = conjugate_gradients(&gram, &b, 2)?;
        println!("{gram} times {solution:.3} is {b}\n");
        Ok(())
    }
}
