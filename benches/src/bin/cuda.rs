//! CUDA on a card: copies against the bare driver, allocation against cudarc, fused kernels
//! against copy bandwidth, PyTorch and CuPy, and a Python loop against PyTorch's own.
//!
//! On the stand-in each contender runs once on a few elements, to show that it works, and no
//! speed is reported.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cudarc::driver::{CudaContext, CudaStream, LaunchConfig, PushKernelArg, sys};
use cudarc::nvrtc::Ptx;
use devbuf::cuda::{Compiler, CudaDevice};
use devbuf::prelude::*;
use devbuf_benches::{
    Contender, Python, Target, Timing, fastest, is_on_hardware, measure, report, report_skip,
};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Does some work a given number of times, waits for the card, and returns how long that took.
type Batch<'a> = (&'static str, Box<dyn FnMut(u64) -> Duration + 'a>);

const PEERS: &str = r#"
def fill(n, device):
    global x, z, out
    x = (torch.arange(n, device=device) % 1024).float() / 256 - 2
    z, out = x.flip(0), torch.empty_like(x)

def square(side):
    global m, row
    m = x[:side * side].view(side, side)
    row = m[0]
"#;

/// CuPy gets one fused kernel for each map, which is the best that its users can write.
const CUPY: &str = r#"
import cupy

def fused(inputs, code):
    return cupy.ElementwiseKernel(inputs, "float32 out", "out = " + code)

axpby = fused("float32 x, float32 z, float32 a, float32 b", "a * x + b * z")
gelu = fused("float32 x", "0.5f * x * (1.0f + tanhf(0.7978846f * (x + 0.044715f * x * x * x)))")
"#;

struct Bench {
    gpu: Cuda,
    is_on_hardware: bool,
}

impl Bench {
    /// The times, or `None` after a trial on the stand-in.
    fn time<const N: usize>(&self, work: &str, batches: [Batch<'_>; N]) -> Option<[Timing; N]> {
        if self.is_on_hardware {
            return Some(measure(
                batches.map(|(name, batch)| Contender::timed(name, batch)),
            ));
        }
        for (_, mut batch) in batches {
            batch(2);
        }
        report_skip(work, "it ran on the stand-in, which has no speed");
        None
    }

    fn sizes(&self, on_hardware: &[usize]) -> Vec<usize> {
        if self.is_on_hardware {
            on_hardware.to_vec()
        } else {
            vec![1024]
        }
    }

    /// A batch of work on devbuf's stream.
    fn queued<'a>(&'a self, name: &'static str, work: impl FnMut() -> Outcome + 'a) -> Batch<'a> {
        batch(name, work, || Ok(self.gpu.synchronize()?))
    }

    /// Times `target.transfer_from(source)` against one driver call on the same memory and stream.
    fn copy<D: CudaDevice, E: CudaDevice>(&self, what: &str, from: &D, to: &E) -> Outcome {
        for bytes in self.sizes(&[1 << 20, 256 << 20]) {
            let source = Buffer::full(from, &[bytes], 7u8)?;
            let mut target = Buffer::<u8, E>::zeros(to, &[bytes])?;
            let (from, to) = (source.cuda_ptr()? as u64, target.cuda_ptr_mut()? as u64);
            let stream = self.gpu.raw_stream().cast();
            // SAFETY: both buffers outlive the batch, which ends with a wait for their stream.
            let bare = || Ok(unsafe { sys::cuMemcpyAsync(to, from, bytes, stream) }.result()?);
            let ours = || Ok(target.transfer_from(&source)?);
            let work = format!("{what}, {} KiB", bytes >> 10);
            if let Some([ours, bare]) = self.time(
                &work,
                [
                    self.queued("devbuf", ours),
                    self.queued("cuMemcpyAsync", bare),
                ],
            ) {
                report(&work, ours, bare, Target::Within(0.03));
            }
            assert_eq!(target.view().slice(0, bytes - 1..)?.to_vec()?, [7]);
        }
        Ok(())
    }

    fn allocate_launch_free(&self, stream: &Arc<CudaStream>, which: &str) -> Outcome {
        const SOURCE: &str = r#"extern "C" __global__ void set(float *x) { x[threadIdx.x] = 1; }"#;
        const LEN: usize = 256;
        let (compiler, architecture) = (Compiler::new()?, self.gpu.info().compute_capability);
        // A driver may refuse the PTX of a newer NVRTC, and the stand-in runs nothing else.
        let code = match self.is_on_hardware {
            true => Ptx::from_binary(compiler.cubin(SOURCE, architecture)?),
            false => Ptx::from_src(compiler.ptx(SOURCE, architecture)?),
        };
        let kernel = self.gpu.compile(SOURCE)?.kernel("set")?;
        let function = stream.context().load_module(code)?.load_function("set")?;
        let config = LaunchConfig {
            grid_dim: (1, 1, 1),
            block_dim: (LEN as u32, 1, 1),
            shared_mem_bytes: 0,
        };
        // SAFETY: each thread writes its own element, and none is read.
        let ours = || unsafe {
            let mut x = Buffer::<f32, _>::uninit(&self.gpu, &[LEN])?;
            Ok(kernel.launch(1, LEN).arg(&mut x).run()?)
        };
        // SAFETY: as above.
        let theirs = || unsafe {
            let mut x = stream.alloc::<f32>(LEN)?;
            stream
                .launch_builder(&function)
                .arg(&mut x)
                .launch(config)?;
            Ok(())
        };
        let work = format!("allocate, launch, free; cudarc on {which}");
        let theirs = batch("CudaSlice", theirs, || Ok(stream.synchronize()?));
        if let Some([ours, theirs]) = self.time(&work, [self.queued("devbuf", ours), theirs]) {
            report(&work, ours, theirs, Target::Faster(1.0));
        }
        Ok(())
    }

    fn kernels(&self) -> Outcome {
        let python = Python::start(1);
        python.run(PEERS);
        let on_card = self.is_on_hardware && python.evaluate("torch.cuda.is_available()") == 1.0;
        let has_cupy = python
            .evaluate("__import__('importlib.util').util.find_spec('cupy') is not None")
            == 1.0;
        let has_peers = on_card && has_cupy;
        if has_peers {
            python.run(CUPY);
        } else {
            report_skip(
                "kernels against PyTorch and CuPy",
                "they cannot both reach a card",
            );
        }
        for len in self.sizes(&[1000, 1_000_000, 64_000_000]) {
            let values: Vec<f32> = (0..len).map(|i| (i % 1024) as f32 / 256.0 - 2.0).collect();
            let x = Buffer::from_slice(&self.gpu, &values)?;
            let z = x.view().reverse(0)?.to_contiguous()?;
            let mut out = Buffer::<f32, _>::zeros(&self.gpu, &[len])?;
            if has_peers {
                python.run(&format!("fill({len}, 'cuda'); torch.cuda.synchronize()"));
                python.run(
                    "cx, cz, cout = map(cupy.from_dlpack, (x, z, out)); a, b = np.float32([2, 3])",
                );
            }
            let peers = has_peers.then_some(&python);
            self.kernel(&AXPBY, &x, peers, || {
                x.zip_map_into(&z, &mut out, |x, z| x * 2.0 + z * 3.0)
            })?;
            self.kernel(&GELU, &x, peers, || {
                x.map_into(&mut out, |x| {
                    x * 0.5 * (((x + x * x * x * 0.044715) * 0.797_884_6).tanh() + 1.0)
                })
            })?;
            self.kernel(&SUM, &x, peers, || x.reduce(reduce::Sum).map(drop))?;
            self.layouts(&x, peers)?;
        }
        self.steady_loop(has_peers.then_some(&python));
        Ok(())
    }

    /// The largest square in `x`, transposed, broadcast and reduced. Every side allocates its result.
    fn layouts(&self, x: &Buffer<f32, Cuda>, python: Option<&Python>) -> Outcome {
        let side = x.len().isqrt();
        let square = x
            .view()
            .slice(0, ..side * side)?
            .reshape(&[side, side])?
            .to_contiguous()?;
        let (row, transposed) = (square.view().index_axis(0, 0)?, square.view().transpose());
        if let Some(python) = python {
            python.run(&format!(
                "square({side}); cm, crow = map(cupy.from_dlpack, (m, row))"
            ));
        }
        let rows: [(_, &dyn Fn() -> Result<_>); 5] = [
            (TRANSPOSE, &|| transposed.to_contiguous()),
            (ADD_TRANSPOSED, &|| {
                square.zip_map(&transposed, |a, b| a + b)
            }),
            (ADD_ROW, &|| square.zip_map(&row, |a, b| a + b)),
            (COLUMN_SUMS, &|| square.sum_axis(0)),
            (ROW_SUMS, &|| square.sum_axis(1)),
        ];
        for (kernel, ours) in rows {
            self.kernel(&kernel, &square, python, || ours().map(drop))?;
        }
        Ok(())
    }

    /// Import, kernel, export and release, against the same sum in PyTorch alone.
    fn steady_loop(&self, python: Option<&Python>) {
        const WAIT: &str = "torch.cuda.synchronize";
        let Some(python) = python else {
            return report_skip("a Python loop", "PyTorch and CuPy cannot both reach a card");
        };
        python.run("import devbuf_demo");
        for len in [1000, 16_000_000] {
            python.run(&format!("fill({len}, 'cuda')"));
            let work = format!("a Python loop of x + 1, {len} elements");
            let through_devbuf = "torch.from_dlpack(devbuf_demo.cuda_add_one(x))";
            let batches = [
                in_python(python, "devbuf", through_devbuf, WAIT),
                in_python(python, "PyTorch", "x + 1", WAIT),
            ];
            if let Some([ours, torch]) = self.time(&work, batches) {
                report(&work, ours, torch, Target::None);
            }
        }
    }

    /// Checks a fill, a map, a strided copy and reductions where a 32-bit index would wrap.
    fn beyond_32_bits(&self) -> Outcome {
        let columns = if self.is_on_hardware {
            (1 << 31) + 5
        } else {
            500
        };
        let work = format!("a map of {} bytes in place", 2 * columns);
        self.gpu.clear_pool()?;
        if self.gpu.free_memory()? < 5 * columns {
            report_skip(&work, "the card has too little free memory");
            return Ok(());
        }
        let mut x = Buffer::full(&self.gpu, &[2, columns], 1u8)?;
        x.scalar_at_mut(&[1, columns - 2])?.set(7)?;
        x.map_in_place(|x| x + 1)?;
        let count = 2 * columns as u64;
        assert_eq!(
            x.map_reduce(reduce::Sum, |x| x.cast::<u64>())?.get()?,
            2 * count + 6
        );
        assert_eq!(x.argmax()?, 2 * columns - 2);
        assert_eq!(x.max_axis(1)?.to_vec()?, [2, 8]);
        let mut copy = x.view().transpose().to_contiguous()?;
        assert_eq!(copy.view().slice(0, columns - 2..)?.to_vec()?, [2, 8, 2, 2]);
        let (from, to) = (x.cuda_ptr()? as u64, copy.cuda_ptr_mut()? as u64);
        let stream = self.gpu.raw_stream().cast();
        // SAFETY: both buffers outlive the batch, which ends with a wait for their stream.
        let bare = || Ok(unsafe { sys::cuMemcpyAsync(to, from, 2 * columns, stream) }.result()?);
        let batches = [
            self.queued("devbuf", || Ok(x.map_in_place(|x| x + 1)?)),
            self.queued("copy of as many bytes", bare),
        ];
        if let Some([ours, copy]) = self.time(&work, batches) {
            report(&work, ours, copy, Target::Faster(0.9));
        }
        Ok(())
    }

    fn kernel(
        &self,
        kernel: &Kernel,
        x: &Buffer<f32, Cuda>,
        python: Option<&Python>,
        mut ours: impl FnMut() -> Result<()>,
    ) -> Outcome {
        let target = |ratio| {
            if x.len() >= 1_000_000 {
                Target::Faster(ratio)
            } else {
                Target::None
            }
        };
        let work = format!("{}, {} elements", kernel.name, x.len());
        let mut spare = Buffer::<f32, _>::zeros(&self.gpu, x.shape())?;
        let (from, to) = (x.cuda_ptr()? as u64, spare.cuda_ptr_mut()? as u64);
        let (bytes, stream) = (x.len() * size_of::<f32>(), self.gpu.raw_stream().cast());
        // SAFETY: both buffers outlive the batch, which ends with a wait for their stream.
        let copy = || Ok(unsafe { sys::cuMemcpyAsync(to, from, bytes, stream) }.result()?);
        let batches = [
            self.queued("devbuf", || Ok(ours()?)),
            self.queued("copy of as many bytes", copy),
        ];
        if let Some([ours, mut copy]) = self.time(&work, batches) {
            // A copy moves each byte twice: once in and once out.
            copy.seconds *= f64::from(kernel.arrays_moved) / 2.0;
            report(&work, ours, copy, target(0.9));
        }
        let Some(python) = python else { return Ok(()) };
        let batches = [
            self.queued("devbuf", || Ok(ours()?)),
            in_python(python, "PyTorch", kernel.torch, "torch.cuda.synchronize"),
            in_python(
                python,
                "CuPy",
                kernel.cupy,
                "cupy.cuda.Device().synchronize",
            ),
        ];
        if let Some([ours, torch, cupy]) = self.time(&work, batches) {
            report(&work, ours, fastest([torch, cupy]), target(1.0));
        }
        Ok(())
    }
}

struct Kernel {
    name: &'static str,
    /// Inputs read and outputs written, when it is fused.
    arrays_moved: u8,
    torch: &'static str,
    cupy: &'static str,
}

const AXPBY: Kernel = Kernel {
    name: "a*x + b*z",
    arrays_moved: 3,
    torch: "torch.mul(x, 2, out=out).add_(z, alpha=3)",
    cupy: "axpby(cx, cz, a, b, cout)",
};

const GELU: Kernel = Kernel {
    name: "gelu, tanh form",
    arrays_moved: 2,
    torch: "torch._C._nn.gelu(x, approximate='tanh', out=out)",
    cupy: "gelu(cx, cout)",
};

/// Every side leaves its result on the card.
const SUM: Kernel = Kernel {
    name: "sum",
    arrays_moved: 1,
    torch: "x.sum()",
    cupy: "cx.sum()",
};

const TRANSPOSE: Kernel = Kernel {
    name: "transposed copy",
    arrays_moved: 2,
    torch: "m.T.contiguous()",
    cupy: "cupy.ascontiguousarray(cm.T)",
};

const ADD_TRANSPOSED: Kernel = Kernel {
    name: "m + m.T",
    arrays_moved: 3,
    torch: "m + m.T",
    cupy: "cm + cm.T",
};

const ADD_ROW: Kernel = Kernel {
    name: "m + a broadcast row",
    arrays_moved: 2,
    torch: "m + row",
    cupy: "cm + crow",
};

const COLUMN_SUMS: Kernel = Kernel {
    name: "column sums",
    arrays_moved: 1,
    torch: "m.sum(0)",
    cupy: "cm.sum(0)",
};

const ROW_SUMS: Kernel = Kernel {
    name: "row sums",
    arrays_moved: 1,
    torch: "m.sum(1)",
    cupy: "cm.sum(1)",
};

fn batch<'a>(
    name: &'static str,
    mut work: impl FnMut() -> Outcome + 'a,
    wait: impl Fn() -> Outcome + 'a,
) -> Batch<'a> {
    let time = move |calls| {
        let start = Instant::now();
        let outcome = (0..calls).try_for_each(|_| work()).and_then(|()| wait());
        outcome.unwrap_or_else(|error| panic!("{name} failed: {error}"));
        start.elapsed()
    };
    (name, Box::new(time))
}

fn in_python<'a>(
    python: &'a Python,
    name: &'static str,
    work: &'a str,
    wait: &'a str,
) -> Batch<'a> {
    let time = move |calls| python.time_queued(work, wait, calls);
    (name, Box::new(time))
}

fn main() -> Outcome {
    let gpu = match Cuda::new(0) {
        Ok(gpu) => gpu,
        Err(error) => {
            report_skip("CUDA", &error.to_string());
            return Ok(());
        }
    };
    eprintln!("on {}", gpu.info().name);
    // This also makes the primary context current, for the bare calls.
    let context = CudaContext::new(0)?;
    let bench = Bench {
        gpu: gpu.clone(),
        is_on_hardware: is_on_hardware(),
    };
    bench.copy("pinned to device", &gpu.pinned(), &gpu)?;
    bench.copy("device to pinned", &gpu, &gpu.pinned())?;
    bench.copy("device to device", &gpu, &gpu)?;
    // In this order: cudarc does more for each launch once a second stream exists.
    bench.allocate_launch_free(&context.default_stream(), "its default stream")?;
    bench.allocate_launch_free(&context.new_stream()?, "a new stream")?;
    bench.kernels()?;
    bench.beyond_32_bits()
}
