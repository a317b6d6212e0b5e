use devbuf::prelude::*;

fn add_own_reverse(mut x: Buffer<f32, Cpu>) -> Result<()> {
    let reversed = x.view().reverse(0)?;
    x.zip_map_in_place(&reversed, |x, y| x + y)
}

fn main() {}
