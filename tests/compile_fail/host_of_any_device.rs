use devbuf::prelude::*;

fn first<D: Device>(buffer: &Buffer<f32, D>) -> Result<f32> {
    Ok(buffer.host()?[0])
}

fn main() {}
