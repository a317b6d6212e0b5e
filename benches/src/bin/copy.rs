//! Making a permuted array contiguous, against NumPy, PyTorch and ndarray.

use devbuf::prelude::*;
use devbuf_benches::{
    Contender, Python, Target, Timing, fastest, measure, report, thread_counts, threads_label,
};
use ndarray::{Array2, ArrayView2, Zip};

/// A row-major array, the order to put its axes in, and how much faster than Python that must be.
struct Case {
    name: &'static str,
    shape: &'static [usize],
    axes: &'static [usize],
    target: Target,
}

const fn case(
    name: &'static str,
    shape: &'static [usize],
    axes: &'static [usize],
    ratio: f64,
) -> Case {
    Case {
        name,
        shape,
        axes,
        target: Target::Faster(ratio),
    }
}

const NHWC: &[usize] = &[0, 2, 3, 1];
const CHW: &[usize] = &[2, 0, 1];

// Each round size has an odd neighbour with the same target, which would show a cliff.
const FLOATS: [Case; 7] = [
    case("transpose 4096×4096", &[4096, 4096], &[1, 0], 2.0),
    case("transpose 4097×4095", &[4097, 4095], &[1, 0], 2.0),
    case("NCHW to NHWC, 8×3×224×224", &[8, 3, 224, 224], NHWC, 2.5),
    case("NCHW to NHWC, 32×3×224×224", &[32, 3, 224, 224], NHWC, 2.5),
    case("NCHW to NHWC, 31×3×223×225", &[31, 3, 223, 225], NHWC, 2.5),
    case("NCHW to NHWC, 32×64×56×56", &[32, 64, 56, 56], NHWC, 1.2),
    case("NCHW to NHWC, 31×63×55×57", &[31, 63, 55, 57], NHWC, 1.2),
];
const BYTES: [Case; 3] = [
    Case {
        target: Target::None,
        ..case("u8 HWC to CHW, 224×224×3", &[224, 224, 3], CHW, 0.0)
    },
    case("u8 HWC to CHW, 1080×1920×3", &[1080, 1920, 3], CHW, 5.0),
    case("u8 HWC to CHW, 1081×1919×3", &[1081, 1919, 3], CHW, 5.0),
];

fn main() -> Result<()> {
    for threads in thread_counts() {
        let (cpu, python) = (Cpu::new().with_threads(threads), Python::start(threads));
        let label = threads_label(threads);
        for case in &FLOATS {
            to_contiguous::<f32>(&cpu, &python, case, "float32", &label)?;
        }
        for case in &BYTES {
            to_contiguous::<u8>(&cpu, &python, case, "uint8", &label)?;
        }
        for (rows, columns) in [(4096, 4096), (4097, 4095)] {
            let [ours, peer] = transpose_into_new(&cpu, threads, rows, columns)?;
            let work = format!("transpose {rows}×{columns} into a new buffer, {label}");
            report(&work, ours, peer, Target::Faster(3.0));
        }
    }
    Ok(())
}

/// The values that `to_contiguous` also gives Python.
fn ramp<T: From<u8>>(len: usize) -> Vec<T> {
    (0..len).map(|index| T::from((index % 251) as u8)).collect()
}

/// Every contender reuses its output.
fn to_contiguous<T: Element + From<u8> + Into<f64>>(
    cpu: &Cpu,
    python: &Python,
    Case {
        name,
        shape,
        axes,
        target,
    }: &Case,
    dtype: &str,
    label: &str,
) -> Result<()> {
    let len = shape.iter().product();
    let input = Buffer::from_slice(cpu, &ramp::<T>(len))?.into_shape(shape)?;
    let permuted = input.view().permute(axes)?;
    let mut output = Buffer::<T, _>::zeros(cpu, permuted.shape())?;
    let mut unpermuted = input.to_contiguous()?;
    // PyTorch shares NumPy's memory, which has huge pages as ours does.
    python.run(&format!(
        "x = (np.arange({len}) % 251).astype('{dtype}').reshape({shape:?}).transpose({axes:?})\n\
         out = np.zeros(x.shape, x.dtype)\n\
         tensor, tensor_out = torch.from_numpy(x), torch.from_numpy(out)"
    ));
    let [ours, numpy, torch, plain] = measure([
        Contender::new("devbuf", || {
            output.copy_from(&permuted).expect("the shapes match")
        }),
        python.contender("NumPy", "np.copyto(out, x)"),
        python.contender("PyTorch", "tensor_out.copy_(tensor)"),
        Contender::new("plain copy", || {
            unpermuted.copy_from(&input).expect("the shapes match")
        }),
    ]);

    // A sum weighted by position, which is exact in f64 and changes if elements are out of place.
    let weighted = output.to_vec()?.into_iter().zip((0..1009).cycle());
    let checksum: f64 = weighted
        .map(|(value, weight)| value.into() * f64::from(weight))
        .sum();
    assert_eq!(
        checksum,
        python.evaluate("out.ravel().astype('f8') @ (np.arange(out.size) % 1009)")
    );
    report(
        &format!("{name}, {label}"),
        ours,
        fastest([numpy, torch]),
        *target,
    );
    if shape.contains(&3) {
        // Three channels leave little to do but move the bytes, so this is the ceiling.
        report(
            "the same, beside a copy that permutes nothing",
            ours,
            plain,
            Target::None,
        );
    }
    Ok(())
}

fn transpose_into_new(
    cpu: &Cpu,
    threads: usize,
    rows: usize,
    columns: usize,
) -> Result<[Timing; 2]> {
    let input =
        Buffer::from_slice(cpu, &ramp::<f32>(rows * columns))?.into_shape(&[rows, columns])?;
    let transposed = input.view().permute(&[1, 0])?;
    let values = input.host()?;
    let array = ArrayView2::from_shape((rows, columns), &values)
        .expect("the length matches")
        .reversed_axes();
    Ok(measure([
        Contender::new("devbuf", || {
            transposed.to_contiguous().expect("there is memory")
        }),
        Contender::new("ndarray", || {
            let mut output = Array2::<f32>::uninit(array.dim());
            let pairs = Zip::from(&mut output).and(array);
            if threads == 1 {
                pairs.for_each(|to, &from| _ = to.write(from));
            } else {
                pairs.par_for_each(|to, &from| _ = to.write(from));
            }
            output
        }),
    ]))
}
