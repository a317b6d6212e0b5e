//! What the CUDA backend has of its own: pinned transfers, a second stream, a kernel and timing.

use devbuf::prelude::*;

const SOURCE: &str = r#"
extern "C" __global__ void square(const float *x, float *y, size_t n) {
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] * x[i];
}"#;

const LEN: usize = 1 << 16;
const THREADS: usize = 256;

fn main() -> Result<()> {
    match run() {
        Err(missing @ Error::Unavailable { .. }) => println!("skipped: {missing}"),
        outcome => outcome?,
    }
    Ok(())
}

fn run() -> Result<()> {
    for info in Cuda::devices()? {
        let (major, minor) = info.compute_capability;
        println!(
            "cuda:{}: {}, sm_{major}{minor}, {} MiB",
            info.ordinal,
            info.name,
            info.memory_bytes >> 20
        );
    }
    let gpu = Cuda::new(0)?;
    let uploads = gpu.new_stream()?;
    let square = gpu.compile(SOURCE)?.kernel("square")?;

    let mut staging = Buffer::<f32, _>::zeros(&gpu.pinned(), &[LEN])?;
    let mut results = Vec::new();
    let start = gpu.record_event()?;
    for batch in 1..=3 {
        // This waits for the last upload only, so the last kernel may still be running.
        staging.host_mut()?.fill(batch as f32);
        let x = staging.to_device(&uploads)?;
        let mut y = Buffer::<f32, _>::zeros(&gpu, &[LEN])?;
        let launch = square.launch(LEN.div_ceil(THREADS), THREADS);
        // SAFETY: the arguments match `square`, which stays within `LEN` elements of each.
        unsafe { launch.arg(&x).arg(&mut y).value(LEN).run() }?;
        results.push(y);
    }
    let elapsed = gpu.record_event()?.elapsed_since(&start)?;

    for y in &results {
        println!("last square: {}", y.scalar_at(&[LEN - 1])?.get()?);
    }
    println!("three batches took {elapsed:.1?}");
    Ok(())
}
