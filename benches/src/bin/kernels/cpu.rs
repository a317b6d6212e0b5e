//! On the CPU: against slices and rayon, Numba, PyTorch and closures.

use std::time::{Duration, Instant};

use devbuf::kernel::kernel;
use devbuf::prelude::*;
use devbuf_benches::{
    Contender, Python, Target, geometric_mean, measure_within, report, report_limit, report_ratio,
    threads_label,
};

use crate::work::{Recipe, Work, recipes};
use crate::{Outcome, by_hand, is_wanted};

const BUDGET: Duration = Duration::from_millis(700);

pub fn run(threads: usize) -> Outcome {
    let (cpu, label) = (Cpu::new().with_threads(threads), threads_label(threads));
    let mut wanted = recipes(2_000_000);
    wanted
        .iter_mut()
        .for_each(|recipe| recipe.0 = format!("CPU: {}, {label}", recipe.0));
    wanted.retain(|recipe| is_wanted(&recipe.0));
    if !wanted.is_empty() {
        let python = Python::start(threads);
        python.run(&format!(
            "from harness import numba_gallery as gallery; gallery.numba.set_num_threads({threads})"
        ));
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()?;
        let ratios = wanted
            .into_iter()
            .map(|recipe| compare(&cpu, &pool, &python, recipe));
        let ratios = ratios.collect::<Outcome<Vec<_>>>()?;
        let mean = geometric_mean(&ratios);
        report_ratio(
            &format!("CPU: mean of {} against Numba, {label}", ratios.len()),
            mean,
            Some(1.0),
        );
    }
    for len in [50_000, 1_000_000, 16_000_000] {
        against_closures(&cpu, len, &label)?;
    }
    if threads == 1 && is_wanted("CPU: a launch of 8 elements") {
        let (x, mut y) = (
            Buffer::full(&cpu, &[8], 1.0f32)?,
            Buffer::zeros(&Cpu::new(), &[8])?,
        );
        let [ours] = measure_within(
            BUDGET,
            [Contender::new("devbuf", || axpby(&mut y, &x, &x, 2.0, 3.0))],
        );
        report_limit(
            "CPU: a launch of 8 elements",
            ours.seconds * 1e9,
            300.0,
            "ns",
        );
    }
    Ok(())
}

/// Gives the ratio to Numba.
fn compare(cpu: &Cpu, pool: &rayon::ThreadPool, python: &Python, recipe: Recipe) -> Outcome<f64> {
    let (mut ours, mut theirs) = (Work::new(cpu, recipe.clone())?, Work::new(cpu, recipe)?);
    let (name, kernel) = (ours.name.clone(), ours.kernel);
    python.run("arrays = []");
    ours.floats
        .iter()
        .try_for_each(|floats| send(python, floats, "f4"))?;
    ours.words
        .iter()
        .try_for_each(|words| send(python, words, "u4"))?;
    let in_numba = format!("gallery.{kernel}(*arrays)");

    ours.run()?;
    run_by_hand(pool, &mut theirs, 1)?;
    ours.assert_matches("rayon", &theirs.checksums()?)?;
    python.run(&in_numba);
    let arrays = 0..ours.floats.len() + ours.words.len();
    let checksums = arrays.map(|at| python.evaluate(&format!("gallery.checksum(arrays[{at}])")));
    ours.assert_matches("Numba", &Vec::from_iter(checksums))?;

    let [devbuf, rayon, numba] = measure_within(
        BUDGET,
        [
            Contender::new("devbuf", || ours.run()),
            Contender::timed("rayon", |calls| {
                run_by_hand(pool, &mut theirs, calls).expect("it worked before")
            }),
            python.contender("Numba", &in_numba),
        ],
    );
    report(&name, devbuf, rayon, Target::Faster(0.9));
    report(&name, devbuf, numba, Target::None);
    if ours.has_rows() {
        python.run("out, x, *rest = map(torch.tensor, arrays)");
        let in_torch = python.contender("PyTorch", crate::native::torch_code(kernel));
        let [devbuf, torch] =
            measure_within(BUDGET, [Contender::new("devbuf", || ours.run()), in_torch]);
        report(&name, devbuf, torch, Target::Faster(1.3));
    }
    Ok(numba.seconds / devbuf.seconds)
}

/// Appends a copy to Python's `arrays`.
fn send<T: Element>(python: &Python, buffer: &Buffer<T, Cpu>, dtype: &str) -> Outcome {
    let path = std::env::temp_dir().join(format!("devbuf-kernels-{}", std::process::id()));
    std::fs::write(&path, bytemuck::cast_slice(&buffer.host()?))?;
    python.run(&format!(
        "arrays.append(np.fromfile({path:?}, '{dtype}').reshape({:?}))",
        buffer.shape()
    ));
    Ok(std::fs::remove_file(path)?)
}

fn run_by_hand(pool: &rayon::ThreadPool, work: &mut Work<Cpu>, calls: u64) -> Result<Duration> {
    let mut floats = work
        .floats
        .iter_mut()
        .map(|it| it.host_mut())
        .collect::<Result<Vec<_>>>()?;
    let mut words = work
        .words
        .iter_mut()
        .map(|it| it.host_mut())
        .collect::<Result<Vec<_>>>()?;
    let mut floats = Vec::from_iter(floats.iter_mut().map(|it| &mut **it));
    let mut words = Vec::from_iter(words.iter_mut().map(|it| &mut **it));
    Ok(pool.install(|| {
        let start = Instant::now();
        (0..calls).for_each(|_| by_hand::run(work.kernel, &mut floats, &mut words, work.sizes[1]));
        start.elapsed()
    }))
}

#[kernel]
fn axpby<T: Float>(y: &mut T, x: T, z: T, a: T, b: T) {
    *y = x * a + z * b;
}

#[kernel]
fn gelu(y: &mut f32, x: f32) {
    *y = x * 0.5 * (((x + x * x * x * 0.044715) * 0.797_884_6).tanh() + 1.0);
}

#[kernel]
fn sine(y: &mut f32, x: f32) {
    *y = x.sin();
}

fn against_closures(cpu: &Cpu, len: usize, label: &str) -> Result<()> {
    fn race<T: Float>(
        row: &str,
        x: &Buffer<T, Cpu>,
        kernel: impl Fn(&mut Buffer<T, Cpu>) -> Result<()>,
        closure: impl Fn(&mut Buffer<T, Cpu>) -> Result<()>,
    ) -> Result<()> {
        if is_wanted(row) {
            let (mut ours, mut theirs) = (x.to_contiguous()?, x.to_contiguous()?);
            let contenders = [
                Contender::new("devbuf", || kernel(&mut ours)),
                Contender::new("a closure", || closure(&mut theirs)),
            ];
            let [kernel, closure] = measure_within(BUDGET, contenders);
            assert!(
                ours.to_vec()? == theirs.to_vec()?,
                "{row}: the results differ"
            );
            report(row, kernel, closure, Target::Within(0.05));
        }
        Ok(())
    }

    fn race_axpby<T: Float>(row: &str, x: &Buffer<T, Cpu>) -> Result<()> {
        let (z, a, b) = (
            x.view().reverse(0)?.to_contiguous()?,
            T::lit(2.0),
            T::lit(3.0),
        );
        race(
            row,
            x,
            |y| axpby(y, x, &z, a, b),
            |y| x.zip_map_into(&z, y, |x, z| x * a + z * b),
        )
    }

    let row = |name| format!("CPU: {name} of {len}, {label}");
    let x = Buffer::from_slice(
        cpu,
        &Vec::from_iter((0..len).map(|at| (at % 1024) as f32 / 256.0 - 2.0)),
    )?;
    race_axpby(&row("a*x + b*z"), &x)?;
    race_axpby(&row("a*x + b*z in f16"), &x.cast::<f16>()?)?;
    let two = Scalar::new(cpu, 2.0f32)?;
    race(
        &row("a*x + b*x, a on the device"),
        &x,
        |y| axpby(y, &x, &x, &two, 3.0),
        |y| x.zip_map3_into(&x, &two, y, |x, z, a| x * a + z * 3.0),
    )?;
    race(
        &row("sin"),
        &x,
        |y| sine(y, &x),
        |y| x.map_into(y, |x| x.sin()),
    )?;
    race(
        &row("gelu"),
        &x,
        |y| gelu(y, &x),
        |y| {
            x.map_into(y, |x| {
                x * 0.5 * (((x + x * x * x * 0.044715) * 0.797_884_6).tanh() + 1.0)
            })
        },
    )
}
