//! A user's own kernels.

use devbuf::cuda::{Compiler, Cuda};
use devbuf::prelude::*;

use crate::support::{axpy, gpu, gpu_with_compiler, sim, sim_with, two_gpus};

const STORE_SEVEN: &str = "
    .version 7.0
    .target sm_52
    .address_size 64
    .visible .entry seven(.param .u64 target) {
        .reg .b32 %r<2>;
        .reg .b64 %rd<2>;
        ld.param.u64 %rd1, [target];
        mov.u32 %r1, 7;
        st.u32 [%rd1], %r1;
        ret;
    }";

#[test]
fn buffers_views_scalars_and_values_are_arguments() -> Result<()> {
    #[derive(Clone, Copy, devbuf::bytemuck::NoUninit)]
    #[bytemuck(crate = "devbuf::bytemuck")]
    #[repr(C)]
    struct Line {
        slope: i32,
        intercept: i32,
    }
    let Some(gpu) = gpu_with_compiler() else {
        return Ok(());
    };
    let source = r#"struct Line { int slope, intercept; };
        extern "C" __global__ void apply(const int *x, long long stride, const int *bias, char sign,
                                         Line line, unsigned long long n, int *y) {
            unsigned i = (blockIdx.y * blockDim.z + threadIdx.z);
            if (i < n) y[i] = sign * (line.slope * x[i * stride] + line.intercept + *bias);
        }"#;
    let kernel = gpu.compile(source)?.kernel("apply")?;
    let x = Buffer::from_slice(&gpu.managed(), &[1, 2, 3])?.into_shared();
    let (backwards, bias) = (x.view().reverse(0)?, Scalar::new(&gpu, 100)?);
    let mut y = Buffer::<i32, _>::zeros(&gpu.pinned(), &[4])?;
    let mut tail = y.view_mut().slice(0, 1..)?;
    let launch = kernel
        .launch([1, 2], [1, 1, 2])
        .arg(&backwards)
        .arg(-1i64)
        .arg(&bias)
        .arg(1i8);
    // SAFETY: the types match, and the kernel stops at three elements.
    unsafe {
        launch
            .value(Line {
                slope: 2,
                intercept: 10,
            })
            .value(3usize)
            .arg(&mut tail)
            .run()
    }?;
    assert_eq!(*y.host()?, [0, 116, 114, 112]);
    Ok(())
}

#[test]
fn dynamic_shared_memory_can_exceed_the_default_limit() -> Result<()> {
    let Some(gpu) = gpu_with_compiler() else {
        return Ok(());
    };
    let source = r#"extern "C" __global__ void swap(int *x, unsigned last) {
        extern __shared__ int tile[];
        __shared__ volatile int fixed[2048];
        fixed[threadIdx.x] = x[threadIdx.x];
        tile[last - threadIdx.x] = fixed[threadIdx.x];
        __syncthreads();
        x[threadIdx.x] = tile[last - 1 + threadIdx.x];
    }"#;
    let kernel = gpu.compile(source)?.kernel("swap")?;
    let mut x = Buffer::from_slice(&gpu, &[1, 2])?;
    for (bytes, expected) in [(8, [2, 1]), (44 << 10, [1, 2]), (52 << 10, [2, 1])] {
        // SAFETY: two threads, for two elements and the last two words of shared memory.
        unsafe {
            kernel
                .launch(1, 2)
                .shared_memory(bytes)
                .arg(&mut x)
                .arg(bytes as u32 / 4 - 1)
                .run()
        }?;
        assert_eq!(x.to_vec()?, expected);
    }
    Ok(())
}

#[test]
fn ptx_loads_and_may_be_dropped_while_it_runs() -> Result<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    let mut value = Scalar::new(&gpu, 0u32)?;
    // SAFETY: one thread writes one `u32`.
    unsafe {
        gpu.load_ptx(STORE_SEVEN)?
            .kernel("seven")?
            .launch(1, 1)
            .arg(&mut value)
            .run()
    }?;
    assert_eq!(value.get()?, 7);
    Ok(())
}

#[test]
fn compiler_options_apply_and_a_cubin_loads_on_hardware() -> Result<()> {
    let Some(gpu) = gpu_with_compiler() else {
        return Ok(());
    };
    let source = r#"extern "C" __global__ void set(int *x) { *x = VALUE; }"#;
    let (compiler, capability) = (
        Compiler::new()?.option("-DVALUE=5"),
        gpu.info().compute_capability,
    );
    // SAFETY: the image is the compiler's.
    let module = match unsafe { gpu.load_cubin(&compiler.cubin(source, capability)?) } {
        Err(Error::Compile { .. }) if gpu.info().name.starts_with("cuda-sim") => {
            gpu.load_ptx(&compiler.ptx(source, capability)?)?
        }
        module => module?,
    };
    let mut value = Scalar::new(&gpu, 0)?;
    // SAFETY: one thread writes one `int`.
    unsafe { module.kernel("set")?.launch(1, 1).arg(&mut value).run() }?;
    assert_eq!(value.get()?, 5);
    Ok(())
}

#[test]
fn bad_code_gives_the_log() -> Result<()> {
    let Some(gpu) = gpu_with_compiler() else {
        return Ok(());
    };
    let log = |outcome: Result<_>| match outcome.unwrap_err() {
        Error::Compile { log, .. } => log,
        other => panic!("{other}"),
    };
    assert!(log(gpu.compile("__global__ void f() { misspelt(); }")).contains("misspelt"));
    assert!(log(gpu.compile("\0")).contains("NUL"));
    assert!(
        log(gpu.load_ptx(&STORE_SEVEN.replace("mov.u32", "frobnicate"))).contains("frobnicate")
    );
    assert!(log(gpu.load_ptx("\x7fELF")).contains("not PTX"));
    let unknown = gpu.load_ptx(STORE_SEVEN)?.kernel("eight").unwrap_err();
    assert!(unknown.to_string().contains("no \"eight\""), "{unknown}");
    Ok(())
}

#[test]
fn a_driver_older_than_the_compiler_says_what_to_do() -> Result<()> {
    let Some(_) = sim_with(&[("CUDA_SIM_DRIVER_VERSION", "11020")]) else {
        return Ok(());
    };
    let gpu = Cuda::new(0)?;
    assert!(
        gpu.compile("")
            .unwrap_err()
            .to_string()
            .contains("update the driver")
    );
    assert_eq!(Buffer::full(&gpu, &[2], 1u64)?.to_vec()?, [1, 1]);
    Ok(())
}

#[test]
fn machine_code_is_tried_first_and_each_source_is_built_once() -> Result<()> {
    let Some(sim) = sim_with(&[]) else {
        return Ok(());
    };
    let gpu = Cuda::new(0)?;
    axpy(&gpu);
    axpy(&gpu.new_stream()?);
    // The stand-in refuses the cubin, and is not offered another.
    assert_eq!(sim.calls(c"cuModuleLoad"), 2);
    gpu.compile("")?;
    assert_eq!(sim.calls(c"cuModuleLoad"), 3);
    Ok(())
}

#[test]
fn a_launch_that_cannot_be_right_is_refused() -> Result<()> {
    let Some(sim) = sim() else { return Ok(()) };
    let gpu = Cuda::new(0)?;
    let kernel = gpu.load_ptx(STORE_SEVEN)?.kernel("seven")?;
    let mut value = Scalar::new(&gpu, 0u32)?;
    // SAFETY: the stand-in lets us check the arguments, so none of these runs.
    unsafe {
        let too_small = kernel.launch(1, 1).arg(1u32).run().unwrap_err();
        assert_eq!(
            too_small.to_string(),
            "cannot launch seven: the arguments have [4] bytes, expected [8]"
        );
        assert!(matches!(
            kernel.launch(1, 1).run(),
            Err(Error::Invalid { .. })
        ));
        assert!(matches!(
            kernel.launch(usize::MAX, 1).arg(&mut value).run(),
            Err(Error::Invalid { .. })
        ));
        kernel.launch(0, 1).arg(&mut value).run()?;
        assert_eq!(sim.calls(c"cuLaunchKernel"), 0);
        let too_wide = kernel.launch(1, 2048).arg(&mut value).run().unwrap_err();
        assert!(
            too_wide.to_string().contains("block [2048, 1, 1]"),
            "{too_wide}"
        );
    }
    assert_eq!(value.get()?, 0);
    Ok(())
}

#[test]
fn an_argument_from_another_gpu_is_refused() -> Result<()> {
    let Some((first, second)) = two_gpus() else {
        return Ok(());
    };
    let mut value = Scalar::new(&second, 0u32)?;
    // SAFETY: one thread would write one `u32`.
    let refused = unsafe {
        first
            .load_ptx(STORE_SEVEN)?
            .kernel("seven")?
            .launch(1, 1)
            .arg(&mut value)
            .run()
    };
    assert_eq!(
        refused.unwrap_err().to_string(),
        "cannot pass argument 0 to seven: it is on cuda:1, expected cuda:0"
    );
    Ok(())
}

#[test]
fn a_gpu_that_no_installed_compiler_knows_is_named() -> Result<()> {
    let Some(_) = sim_with(&[("CUDA_SIM_ARCHITECTURE", "20")]) else {
        return Ok(());
    };
    let error = Cuda::new(0)?.compile("").unwrap_err().to_string();
    assert!(
        error.starts_with("NVRTC for sm_20 is not available"),
        "{error}"
    );
    Ok(())
}

#[test]
fn a_gpu_between_the_compilers_architectures_gets_ptx() -> Result<()> {
    let Some(sim) = sim_with(&[("CUDA_SIM_ARCHITECTURE", "81")]) else {
        return Ok(());
    };
    axpy(&Cuda::new(0)?);
    assert_eq!(sim.calls(c"cuModuleLoad"), 1);
    Ok(())
}

#[test]
fn a_small_sum_is_one_launch_that_allocates_only_its_result() -> Result<()> {
    let (Some(sim), Some(gpu)) = (sim(), gpu_with_compiler()) else {
        return Ok(());
    };
    let counts = || [c"cuLaunchKernel", c"cuMemAlloc"].map(|prefix| sim.calls(prefix));
    for (len, expected) in [(1 << 16, 1), (1 << 17, 2)] {
        let ones = Buffer::full(&gpu, &[len], 1.0f32)?;
        let before = counts();
        assert_eq!(ones.sum()?, len as f32);
        assert_eq!(counts(), before.map(|count| count + expected), "{len}");
    }
    Ok(())
}
