//! Matrix products against NumPy and PyTorch on the CPU, CLBlast on OpenCL, and PyTorch and cuBLAS on
//! CUDA. An argument times only the work whose name contains it.

mod case;
mod cpu;
mod cuda;
mod opencl;

fn main() -> devbuf::Result<()> {
    let wanted = std::env::args().nth(1).unwrap_or_default();
    cpu::run(&wanted)?;
    opencl::run(&wanted)?;
    cuda::run(&wanted)
}
