use devbuf::prelude::*;

fn swap(mut owner: Buffer<f32, Cpu>, mut view: ViewMut<f32, Cpu>) {
    std::mem::swap(&mut *owner, &mut *view);
}

fn main() {}
