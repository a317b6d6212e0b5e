use devbuf::prelude::*;

fn double<T: Float, D: Backend>(x: &Buffer<T, D>, out: &mut Buffer<u8, D>) -> Result<()> {
    x.map_into(out, |x| x + x)
}

fn main() {}
