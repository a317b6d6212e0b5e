//! The gallery of `examples/kernels`, against the same work written by hand for each device.
//!
//! An argument chooses the rows that contain it, such as `CUDA` or `softmax`.

mod by_hand;
mod cpu;
#[allow(dead_code, reason = "only the kernels are timed")]
#[path = "../../../../examples/kernels/gallery.rs"]
mod gallery;
mod native;
mod work;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

fn is_wanted(row: &str) -> bool {
    row.contains(&std::env::args().nth(1).unwrap_or_default())
}

fn main() -> Outcome {
    for threads in devbuf_benches::thread_counts() {
        cpu::run(threads)?;
    }
    native::run_opencl()?;
    native::run_cuda()
}
