use devbuf::prelude::*;

fn copy<D: Device>(target: &mut Buffer<f32, D>, source: &Buffer<f32, Cpu>) -> Result<()> {
    target.copy_from(source)
}

fn main() {}
