use devbuf::prelude::*;

fn fill(mut shared: SharedBuffer<f32, Cpu>) -> Result<()> {
    shared.fill(1.0)
}

fn output(input: &Buffer<f32, Cpu>, shared: &mut SharedBuffer<f32, Cpu>) -> Result<()> {
    input.map_into(shared, |x| x + 1.0)
}

fn main() {}
