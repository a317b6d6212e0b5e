//! On OpenCL and CUDA: against the kernels of `native.c`, and on a card against PyTorch.
//!
//! On the CUDA stand-in both sides run once on a few elements, and no speed is reported.

use std::time::{Duration, Instant};

use devbuf::opencl::DeviceKind;
use devbuf::prelude::*;
use devbuf_benches::{
    Contender, Python, Target, is_on_hardware, measure_within, report, report_skip,
};

use crate::work::{Work, recipes};
use crate::{Outcome, is_wanted};

const BUDGET: Duration = Duration::from_millis(700);
const BLOCK: usize = 256;

/// Launches a hand-written kernel.
type Native<D> = Box<dyn Fn(&mut Work<D>) -> Result<()>>;

/// Compiles the kernel for some `work`, on its `device`, and gives the launch that `$start` begins.
macro_rules! native {
    ($device:expr, $is_gpu:expr, |$kernel:ident, $groups:ident| $start:expr) => {
        |work: &Work<_>| -> Result<Native<_>> {
            let [count, len] = work.sizes;
            let team = if $is_gpu && work.has_rows() {
                len.div_ceil(4).next_power_of_two().min(BLOCK)
            } else {
                1
            };
            let source = format!(
                "#define BLOCK {BLOCK}\n#define TEAM {team}\n{}",
                include_str!("native.c")
            );
            let $kernel = $device.compile(&source)?.kernel(work.kernel)?;
            // These keep partial results for each group, and loop over the instances.
            let per_thread = if matches!(work.kernel, "histogram" | "k_means") {
                32
            } else {
                1
            };
            let $groups = (count * team).div_ceil(BLOCK * per_thread);
            Ok(Box::new(move |work| {
                let launch = work
                    .floats
                    .iter_mut()
                    .fold($start, |launch, floats| launch.arg(floats));
                let launch = work
                    .words
                    .iter_mut()
                    .fold(launch, |launch, words| launch.arg(words));
                // SAFETY: `Work` has the buffers of the kernel, with these sizes.
                unsafe { launch.value(count as u32).value(len as u32).run() }
            }))
        }
    };
}

pub fn run_opencl() -> Outcome {
    match OpenCl::new(0) {
        Ok(device) => {
            let is_gpu = device.info().kind != DeviceKind::Cpu;
            let compile = native!(device, is_gpu, |kernel, groups| kernel
                .launch(groups * BLOCK)
                .local(BLOCK));
            compare(&device, "OpenCL", Some(2_000_000), 0.8, compile)
        }
        Err(error) => {
            report_skip("OpenCL", &error.to_string());
            Ok(())
        }
    }
}

pub fn run_cuda() -> Outcome {
    match Cuda::new(0) {
        Ok(device) => {
            let elements = is_on_hardware().then_some(16_000_000);
            let compile = native!(device, true, |kernel, groups| kernel.launch(groups, BLOCK));
            compare(&device, "CUDA", elements, 0.9, compile)
        }
        Err(error) => {
            report_skip("CUDA", &error.to_string());
            Ok(())
        }
    }
}

/// With no number of `elements`, the device has no speed.
fn compare<D: Compute>(
    device: &D,
    label: &str,
    elements: Option<usize>,
    target: f64,
    compile: impl Fn(&Work<D>) -> Result<Native<D>>,
) -> Outcome {
    let python = std::cell::LazyCell::new(|| Python::start(1));
    for mut recipe in recipes(elements.unwrap_or(1024)) {
        recipe.0 = format!("{label}: {}", recipe.0);
        if !is_wanted(&recipe.0) {
            continue;
        }
        let (mut ours, mut theirs) = (
            Work::new(device, recipe.clone())?,
            Work::new(device, recipe)?,
        );
        let (name, native) = (ours.name.clone(), compile(&theirs)?);
        ours.run()?;
        native(&mut theirs)?;
        ours.assert_matches("the hand-written kernel", &theirs.checksums()?)?;
        if elements.is_none() {
            report_skip(&name, "it ran on the stand-in, which has no speed");
            continue;
        }
        let contenders = [
            queued("devbuf", device, || ours.run()),
            queued("by hand", device, || native(&mut theirs)),
        ];
        let [devbuf, by_hand] = measure_within(BUDGET, contenders);
        report(&name, devbuf, by_hand, Target::Faster(target));
        if ours.has_rows() && D::DEVICE_TYPE == DeviceType::CUDA {
            against_torch(&python, device, ours);
        }
    }
    Ok(())
}

/// What does a row kernel's work in PyTorch, from `x` and the `rest` of its inputs.
pub fn torch_code(kernel: &str) -> &'static str {
    match kernel {
        "softmax" => "torch.softmax(x, 1)",
        _ => "torch.nn.functional.layer_norm(x, x.shape[1:], *rest)",
    }
}

fn against_torch<D: Compute>(python: &Python, device: &D, mut ours: Work<D>) {
    let (name, code, sizes @ [_, len]) = (ours.name.clone(), torch_code(ours.kernel), ours.sizes);
    if python.evaluate("torch.cuda.is_available()") != 1.0 {
        return report_skip(&name, "PyTorch cannot reach a card");
    }
    python.run(&format!("x, rest = torch.rand({sizes:?}, device='cuda'), torch.rand(2, {len}, device='cuda').unbind()"));
    let torch = Contender::timed("PyTorch", |calls| {
        let start = Instant::now();
        python.run(&format!(
            "for _ in range({calls}): {code}\ntorch.cuda.synchronize()"
        ));
        start.elapsed()
    });
    let [devbuf, torch] = measure_within(BUDGET, [queued("devbuf", device, || ours.run()), torch]);
    report(&name, devbuf, torch, Target::Faster(1.0));
}

fn queued<'a>(
    name: &'static str,
    device: &'a impl Device,
    mut work: impl FnMut() -> Result<()> + 'a,
) -> Contender<'a> {
    Contender::timed(name, move |calls| {
        let start = Instant::now();
        let outcome = (0..calls)
            .try_for_each(|_| work())
            .and_then(|()| device.synchronize());
        outcome.unwrap_or_else(|error| panic!("{name} failed: {error}"));
        start.elapsed()
    })
}
