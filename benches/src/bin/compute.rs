//! Expressions and reductions on the CPU, next to NumPy, PyTorch, ndarray and custos.
//!
//! Every contender has the same `f32` values and thread count, and reuses its output.

use std::hint::black_box;

use custos::{ApplyFunction, Combiner};
use devbuf::prelude::*;
use devbuf_benches::{
    Contender, Python, Target, fastest, measure, report, report_limit, thread_counts, threads_label,
};
use ndarray::parallel::prelude::*;
use ndarray::{Array1, ArrayView1, Axis, Zip};

const SIZES: [(usize, &str); 3] = [(1_000, "1e3"), (1_000_000, "1e6"), (64_000_000, "6.4e7")];

const ROOT_2_OVER_PI: f32 = 0.797_884_6;
const CUBIC: f32 = 0.044_715;

/// The same values as [`Arrays::new`] makes.
const PYTHON_ARRAYS: &str = "
z = (np.arange(n) * 7919 % 10007).astype('f4') / np.float32(10007)
x, z, out = torch.tensor(z * 8 - 4), torch.tensor(z), torch.zeros(n)
nx, nz, nout = x.numpy(), z.numpy(), out.numpy()
";

const NUMPY_GELU: &str = "
np.multiply(nx, nx, out=nout); np.multiply(nout, 0.7978846 * 0.044715, out=nout)
np.add(nout, 0.7978846, out=nout); np.multiply(nout, nx, out=nout); np.tanh(nout, out=nout)
np.add(nout, 1, out=nout); np.multiply(nout, nx, out=nout); np.multiply(nout, 0.5, out=nout)
";

fn main() -> Result<()> {
    for threads in thread_counts() {
        let python = Python::start(threads);
        for (len, size) in SIZES {
            python.run(&format!("n = {len}{PYTHON_ARRAYS}"));
            let mut arrays = Arrays::new(len, threads)?;
            let setting = Setting {
                python: &python,
                label: format!("{size}, {}", threads_label(threads)),
                is_small: len < 1_000_000,
                parallel: threads > 1 && len >= 1_000_000,
            };
            axpby(&setting, &mut arrays);
            exp(&setting, &mut arrays)?;
            gelu(&setting, &mut arrays)?;
            sum_and_dot(&setting, &arrays)?;
        }
    }
    Ok(())
}

struct Setting<'a> {
    python: &'a Python,
    label: String,
    is_small: bool,
    /// Whether ndarray uses rayon, as one would by hand: not for small arrays.
    parallel: bool,
}

impl Setting<'_> {
    fn row(&self, work: &str) -> String {
        format!("{work}, {}", self.label)
    }

    fn unless_small(&self, target: Target) -> Target {
        if self.is_small { Target::None } else { target }
    }

    fn ndarray_map(&self, x: &[f32], out: &mut Array1<f32>, f: impl Fn(f32) -> f32 + Sync) {
        let zip = Zip::from(out).and(ArrayView1::from(x));
        if self.parallel {
            zip.par_for_each(|out, &x| *out = f(x));
        } else {
            zip.for_each(|out, &x| *out = f(x));
        }
    }
}

/// The Rust peers read the very buffers that devbuf does.
struct Arrays {
    /// From -4 to 4.
    x: Buffer<f32, Cpu>,
    /// From 0 to 1.
    z: Buffer<f32, Cpu>,
    out: Buffer<f32, Cpu>,
    peer_out: Array1<f32>,
}

impl Arrays {
    fn new(len: usize, threads: usize) -> Result<Self> {
        let cpu = Cpu::new().with_threads(threads);
        let out = Buffer::<f32, _>::zeros(&cpu, &[len])?;
        let z = out.map(|_| (element_index() * 7919 % 10007).cast::<f32>() / 10007.0)?;
        let x = z.map(|z| z * 8.0 - 4.0)?;
        Ok(Self {
            x,
            z,
            out,
            peer_out: Array1::zeros(len),
        })
    }

    /// Guards against timing different work.
    fn assert_outputs_agree(&self) -> Result<()> {
        let out = self.out.host()?;
        assert!(
            out.iter()
                .zip(&self.peer_out)
                .all(|(a, b)| (a - b).abs() < 1e-4)
        );
        Ok(())
    }
}

fn axpby(
    setting: &Setting<'_>,
    Arrays {
        x,
        z,
        out,
        peer_out,
    }: &mut Arrays,
) {
    let (a, b) = black_box((2.5, -0.5));
    let (host_x, host_z) = (x.host().unwrap(), z.host().unwrap());
    let [ours, ndarray, torch] = measure([
        Contender::new("devbuf", || {
            x.zip_map_into(z, out, |x, z| a * x + b * z).unwrap()
        }),
        Contender::new("ndarray Zip", || {
            let zip = Zip::from(black_box(&mut *peer_out))
                .and(&host_x[..])
                .and(&host_z[..]);
            if setting.parallel {
                zip.par_for_each(|out, x, z| *out = a * x + b * z);
            } else {
                zip.for_each(|out, x, z| *out = a * x + b * z);
            }
        }),
        (setting.python).contender("PyTorch", "torch.mul(x, 2.5, out=out).add_(z, alpha=-0.5)"),
    ]);
    let row = setting.row("a*x + b*z");
    report(&row, ours, torch, setting.unless_small(Target::Faster(1.3)));
    report(&row, ours, ndarray, Target::Within(0.15));
}

/// custos hands out its cached output again once its counter is put back.
fn reusing_output<R>(work: impl FnOnce() -> R) {
    let count = custos::get_count();
    black_box(work());
    // SAFETY: the buffer that was made at this count has been dropped.
    unsafe { custos::set_count(count) };
}

fn exp(setting: &Setting<'_>, arrays: &mut Arrays) -> Result<()> {
    let Arrays {
        x, out, peer_out, ..
    } = &mut *arrays;
    let (host_x, device) = (x.host()?, custos::CPU::new());
    let custos_x = custos::Buffer::<f32>::from((&device, &host_x[..]));
    let [ours, torch, numpy, ndarray, custos] = measure([
        Contender::new("devbuf", || x.map_into(out, |x| x.exp()).unwrap()),
        setting.python.contender("PyTorch", "torch.exp(x, out=out)"),
        setting.python.contender("NumPy", "np.exp(nx, out=nout)"),
        Contender::new("ndarray", || {
            setting.ndarray_map(&host_x, peer_out, f32::exp)
        }),
        Contender::new("custos", || {
            reusing_output(|| device.apply_fn(&custos_x, |x| x.exp()))
        }),
    ]);
    let row = setting.row("exp");
    report(&row, ours, torch, setting.unless_small(Target::Faster(1.8)));
    report(&row, ours, numpy, Target::None);
    report(
        &row,
        ours,
        fastest([ndarray, custos]),
        setting.unless_small(Target::Faster(5.0)),
    );
    drop(host_x);
    arrays.assert_outputs_agree()
}

fn gelu(setting: &Setting<'_>, arrays: &mut Arrays) -> Result<()> {
    let Arrays {
        x, out, peer_out, ..
    } = &mut *arrays;
    let (host_x, device) = (x.host()?, custos::CPU::new());
    let custos_x = custos::Buffer::<f32>::from((&device, &host_x[..]));
    let [ours, peers @ ..] = measure([
        Contender::new("devbuf", || {
            x.map_into(out, |x| {
                0.5 * x * (1.0 + (ROOT_2_OVER_PI * (x + CUBIC * x * x * x)).tanh())
            })
            .unwrap();
        }),
        (setting.python).contender(
            "PyTorch",
            "torch._C._nn.gelu(x, approximate='tanh', out=out)",
        ),
        setting.python.contender("NumPy", NUMPY_GELU),
        Contender::new("ndarray", || {
            let gelu = |x: f32| 0.5 * x * (1.0 + (ROOT_2_OVER_PI * (x + CUBIC * x * x * x)).tanh());
            setting.ndarray_map(&host_x, peer_out, gelu);
        }),
        // custos has no tanh, so this is the same function written with exp.
        Contender::new("custos", || {
            reusing_output(|| {
                device.apply_fn(&custos_x, |x| {
                    let inner = x.add(x.mul(x).mul(x).mul(CUBIC)).mul(-2.0 * ROOT_2_OVER_PI);
                    x.div(inner.exp().add(1.0))
                })
            });
        }),
    ]);
    report(
        &setting.row("gelu"),
        ours,
        fastest(peers),
        setting.unless_small(Target::Faster(3.5)),
    );
    drop(host_x);
    arrays.assert_outputs_agree()
}

fn sum_and_dot(setting: &Setting<'_>, Arrays { x, z, .. }: &Arrays) -> Result<()> {
    const CHUNK: usize = 1 << 16;
    let (host_x, host_z) = (x.host()?, z.host()?);
    let (array_x, array_z) = (ArrayView1::from(&host_x[..]), ArrayView1::from(&host_z[..]));
    let chunks_x = || array_x.axis_chunks_iter(Axis(0), CHUNK).into_par_iter();
    let chunks_z = || array_z.axis_chunks_iter(Axis(0), CHUNK).into_par_iter();
    let target = Target::Within(if setting.is_small { 0.5 } else { 0.1 });

    let [ours, peers @ ..] = measure([
        Contender::new("devbuf", || z.sum().unwrap()),
        setting.python.contender("PyTorch", "z.sum()"),
        setting.python.contender("NumPy", "nz.sum()"),
        Contender::new("ndarray", || match setting.parallel {
            true => chunks_z().map(|z| z.sum()).sum(),
            false => black_box(&array_z).sum(),
        }),
    ]);
    report(&setting.row("sum"), ours, fastest(peers), target);

    let [ours, peers @ ..] = measure([
        Contender::new("devbuf", || x.dot(z).unwrap()),
        setting.python.contender("PyTorch", "x.dot(z)"),
        setting.python.contender("NumPy", "nx.dot(nz)"),
        Contender::new("ndarray", || match setting.parallel {
            true => chunks_x().zip(chunks_z()).map(|(x, z)| x.dot(&z)).sum(),
            false => black_box(&array_x).dot(&array_z),
        }),
    ]);
    report(&setting.row("dot"), ours, fastest(peers), target);

    if z.len() == SIZES[2].0 {
        let exact_sum: f64 = host_z.iter().map(|&z| f64::from(z)).sum();
        let exact_dot: f64 = host_x
            .iter()
            .zip(&host_z[..])
            .map(|(&x, &z)| f64::from(x) * f64::from(z))
            .sum();
        for (work, found, exact) in [("sum", z.sum()?, exact_sum), ("dot", x.dot(z)?, exact_dot)] {
            let error = (f64::from(found) / exact - 1.0).abs();
            report_limit(
                &setting.row(&format!("{work}, relative error")),
                error * 1e6,
                1.0,
                "ppm",
            );
        }
    }
    Ok(())
}
