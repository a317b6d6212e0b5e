use devbuf::kernel::kernel;
use devbuf::prelude::*;

#[kernel]
fn copy(y: &mut f32, x: f32) {
    *y = x;
}

fn run(y: &mut Buffer<f32, Cpu>, x: &Buffer<f64, Cpu>) -> Result<()> {
    copy(y, x)
}

fn main() {}
