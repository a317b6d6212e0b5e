use devbuf::prelude::*;

fn copy(target: &mut Buffer<f32, Cpu>, source: &Buffer<f64, Cpu>) -> Result<()> {
    target.copy_from(source)
}

fn main() {}
