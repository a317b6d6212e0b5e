//! On a card, scans, sorts and `take` against the better of PyTorch and CuPy.
//!
//! On the stand-in ours run once on a few elements, and no speed is reported.

use std::time::Duration;

use devbuf::ops::{self, Random};
use devbuf::prelude::*;
use devbuf_benches::{
    Contender, Python, Target, fastest, is_on_hardware, measure_within, report, report_skip,
};

const BUDGET: Duration = Duration::from_millis(300);

const PEERS: &str = r#"
import cupy

x, m = torch.rand(n, device="cuda"), torch.rand(n // 1024, 1024, device="cuda")
i, k = (torch.randint(len(it), [len(it)], device="cuda") for it in (x, m))
cx, cm, ci, ck = map(cupy.from_dlpack, (x, m, i, k))
"#;

type Work<'a> = &'a dyn Fn() -> Result<Buffer<f32, Cuda>>;

pub fn run() -> Result<()> {
    let Ok(gpu) = Cuda::new(0).inspect_err(|error| report_skip("CUDA", &error.to_string())) else {
        return Ok(());
    };
    let is_on_hardware = is_on_hardware();
    let (len, mut random) = (
        if is_on_hardware { 1 << 24 } else { 3 << 10 },
        Random::new(0),
    );
    let (x, m) = (
        random.uniform(&gpu, &[len])?,
        random.uniform(&gpu, &[len / 1024, 1024])?,
    );
    let mut indices = |len: usize| random.integers(&gpu, 0..len as i64, &[len]);
    let (i, k) = (indices(len)?, indices(len / 1024)?);
    let cases: [(&str, [&str; 2], Work<'_>); 7] = [
        ("cumulative sum", ["x.cumsum(0)", "cx.cumsum()"], &|| {
            ops::cumulative_sum(&x, 0)
        }),
        (
            "cumulative sum of rows",
            ["m.cumsum(1)", "cm.cumsum(1)"],
            &|| ops::cumulative_sum(&m, 1),
        ),
        (
            "cumulative sum of columns",
            ["m.cumsum(0)", "cm.cumsum(0)"],
            &|| ops::cumulative_sum(&m, 0),
        ),
        ("sort", ["x.sort()", "cupy.sort(cx)"], &|| ops::sort(&x, 0)),
        ("sort of rows", ["m.sort()", "cupy.sort(cm)"], &|| {
            ops::sort(&m, 1)
        }),
        ("take", ["x.index_select(0, i)", "cx.take(ci)"], &|| {
            ops::take(&x, &i, 0)
        }),
        (
            "take of rows",
            ["m.index_select(0, k)", "cm.take(ck, 0)"],
            &|| ops::take(&m, &k, 0),
        ),
    ];

    let python = is_on_hardware.then(|| Python::start(1)).filter(|python| {
        python.run("from importlib.util import find_spec");
        python.evaluate("torch.cuda.is_available() and find_spec('cupy') is not None") == 1.0
    });
    if let Some(python) = &python {
        python.run(&format!("n = {len}\n{PEERS}"));
    }
    for (name, [torch, cupy], work) in cases {
        let name = format!("CUDA, {name}, {len} elements");
        work()?;
        gpu.synchronize()?;
        let Some(python) = &python else {
            report_skip(
                &name,
                "it ran, but PyTorch and CuPy cannot both reach a card",
            );
            continue;
        };
        let [ours, peers @ ..] = measure_within(
            BUDGET,
            [
                Contender::queued("devbuf", &gpu, work),
                python.queued("PyTorch", torch, "torch.cuda.synchronize"),
                python.queued("CuPy", cupy, "cupy.cuda.Device().synchronize"),
            ],
        );
        report(&name, ours, fastest(peers), Target::Faster(0.8));
    }
    Ok(())
}
