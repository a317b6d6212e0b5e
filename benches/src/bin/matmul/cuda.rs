//! On a card, `matmul` against PyTorch's, and our own kernel against cuBLAS.
//!
//! On the stand-in both of ours run once on a few elements, and no speed is reported.

use std::cell::OnceCell;
use std::time::Duration;

use devbuf::compute::kernel::trace;
use devbuf::ops;
use devbuf::prelude::*;
use devbuf_benches::{
    Contender, Python, Target, is_on_hardware, measure_within, report, report_skip,
};

use crate::case::{Case, assert_agrees, start_python};

const BUDGET: Duration = Duration::from_millis(500);

const SQUARE: Case = Case::new(4096, 4096, 4096);
const LAYER: Case = Case::new(4096, 768, 3072);

/// PyTorch gets the precision that devbuf has by default.
const PRECISION: &str = r#"
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
"#;

struct Bench<'a> {
    gpu: Cuda,
    python: OnceCell<Python>,
    wanted: &'a str,
}

impl Bench<'_> {
    /// `own_target` is for our kernel.
    fn time<T: Number>(&self, mut case: Case, own_target: Target) -> Result<()> {
        let work = format!("CUDA, {} {case}", T::DTYPE);
        if !work.contains(self.wanted) {
            return Ok(());
        }
        let gpu = &self.gpu;
        let python = self.python.get_or_init(|| start_python(1));
        python.run(PRECISION);
        let is_on_hardware = is_on_hardware();
        if !is_on_hardware {
            (case.count, case.sizes) = (case.count.min(2), case.sizes.map(|size| size.min(16)));
        }
        let has_torch = is_on_hardware && python.evaluate("torch.cuda.is_available()") == 1.0;
        case.operands::<T, _, _>(gpu, |a, b| {
            let (product, uses) = trace(|| ops::matmul(&a, &b));
            let (product, has_cublas) = (product?, uses[0].source().contains("cuBLAS"));
            let mut own = Buffer::zeros(&gpu.clone().without_cublas(), product.shape())?;
            ops::matmul_into(&a, &b, &mut own)?;
            assert!(own.to_vec()? == product.to_vec()?, "{work}: results differ");
            if has_torch || !is_on_hardware {
                case.define::<T>(python, if has_torch { "cuda" } else { "cpu" });
                assert_agrees(product.to_vec()?, python, "a @ b");
            }
            if !is_on_hardware {
                report_skip(&work, "it ran on the stand-in, which has no speed");
                return Ok(());
            }

            let usual = |name| Contender::queued(name, gpu, || ops::matmul(&a, &b));
            if has_torch {
                let peer = python.queued("PyTorch", "a @ b", "torch.cuda.synchronize");
                let [ours, peer] = measure_within(BUDGET, [usual("devbuf"), peer]);
                report(&work, ours, peer, Target::Within(0.05));
            } else {
                report_skip(&work, "PyTorch cannot reach a card");
            }
            let work = format!("{work}, our kernel");
            if has_cublas {
                let ours = Contender::queued("devbuf", gpu, || ops::matmul_into(&a, &b, &mut own));
                let [ours, peer] = measure_within(BUDGET, [ours, usual("cuBLAS")]);
                report(&work, ours, peer, own_target);
            } else {
                report_skip(&work, "cuBLAS was not found");
            }
            Ok(())
        })
    }
}

pub fn run(wanted: &str) -> Result<()> {
    let Ok(gpu) = Cuda::new(0).inspect_err(|error| report_skip("CUDA", &error.to_string())) else {
        return Ok(());
    };
    let python = OnceCell::new();
    let bench = Bench {
        gpu,
        python,
        wanted,
    };
    for case in [SQUARE, SQUARE.transposing(0), LAYER, LAYER.transposing(1)] {
        bench.time::<f32>(case, Target::Faster(0.5))?;
    }
    bench.time::<f32>(
        Case::new(512, 64, 512).times(48).transposing(1),
        Target::None,
    )?;
    bench.time::<f32>(Case::new(1, 768, 50_257).transposing(1), Target::None)?;
    bench.time::<f16>(SQUARE, Target::None)?;
    bench.time::<bf16>(LAYER, Target::None)
}
