use devbuf::prelude::*;

fn add(x: &Buffer<f32, Cpu>, y: &Buffer<i32, Cpu>) -> Result<Buffer<f32, Cpu>> {
    x.zip_map(y, |x, y| x + y)
}

fn main() {}
