//! Seeded shapes, layouts and values, and what the tests share to check them.

use devbuf::prelude::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

/// Picks an amount of work. Other devices compile each kernel, or interpret it.
pub fn scaled<D: Device>(on_cpu: usize, elsewhere: usize) -> usize {
    if D::DEVICE_TYPE == DeviceType::CPU {
        on_cpu
    } else if std::env::var_os("DEVBUF_OCLGRIND").is_some() {
        elsewhere.div_ceil(3)
    } else {
        elsewhere
    }
}

/// Checks a property on the same `cases` values in every run.
pub fn for_all<S: Strategy>(cases: usize, strategy: S, property: impl Fn(S::Value) -> Result<()>) {
    let config = Config {
        cases: cases as u32,
        failure_persistence: None,
        max_shrink_iters: 64,
        ..Config::default()
    };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    if let Err(failure) = runner.run(&strategy, |value| Ok(property(value)?)) {
        panic!("{failure}");
    }
}

/// Runs a check that needs `f64`, and says that it skipped if the device has none.
pub fn with_f64(result: Result<()>) -> Result<()> {
    match result {
        Err(error @ Error::Unsupported { .. }) if error.to_string().contains("f64") => {
            crate::common::skip(error);
            Ok(())
        }
        other => other,
    }
}

pub fn shaped<T: Element, D: Device>(
    device: &D,
    values: &[T],
    shape: &[usize],
) -> Result<Buffer<T, D>> {
    Ok(Buffer::from_slice(device, values)?.into_shape(shape)?)
}

/// Well-mixed bits that depend only on `seed`.
pub fn noise(seed: usize) -> u32 {
    let mixed = (seed as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 32) as u32
}

/// Shapes of rank 0 to 4, with at most one long axis and about `most` elements.
pub fn shapes(most: usize) -> impl Strategy<Value = Vec<usize>> {
    let short = prop::collection::vec(1..6usize, 0..=4);
    (short, 0..5usize, 0.0..1.0f64).prop_map(move |(mut shape, long, fraction)| {
        let room = most / shape.iter().product::<usize>();
        if let Some(len) = shape.get_mut(long) {
            *len *= 1 + (room as f64 * fraction * fraction) as usize;
        }
        shape
    })
}

/// How one axis of a view is cut from its parent.
#[derive(Clone, Copy, Debug)]
struct Cut {
    /// The parent's axes are sorted by this.
    depth: u8,
    skip: usize,
    step: usize,
    reverse: bool,
    broadcast: bool,
}

/// A way to lay out a view of any shape up to rank 4 within a larger buffer.
#[derive(Clone, Debug)]
pub struct Arrangement([Cut; 4]);

/// Mostly plain axes, so that the paths for contiguous rows are reached too.
pub fn arrangements(may_broadcast: bool) -> impl Strategy<Value = Arrangement> {
    let rare = || prop::bool::weighted(0.2);
    let cut = (rare(), rare(), rare(), rare(), rare());
    let cut = cut.prop_map(move |(moved, skip, step, reverse, broadcast)| Cut {
        depth: moved.into(),
        skip: skip.into(),
        step: 1 + usize::from(step),
        reverse,
        broadcast: broadcast && may_broadcast,
    });
    prop::array::uniform4(cut).prop_map(Arrangement)
}

/// A buffer, and a view of it whose elements are known without asking the crate.
pub struct Placed<T: Element, D: Device> {
    pub parent: Buffer<T, D>,
    /// What the parent held at first.
    pub initial: Vec<T>,
    /// For each index of the full shape, in row-major order, the position in the parent.
    pub positions: Vec<usize>,
    cuts: Vec<Cut>,
    /// The parent's axis behind each of the view's.
    axes: Vec<usize>,
}

macro_rules! cut_view {
    ($placed:expr, $view:expr) => {{
        let mut view = $view.permute(&$placed.axes)?;
        for (axis, cut) in $placed.cuts.iter().enumerate() {
            view = view.slice(axis, cut.skip..)?.step_by(axis, cut.step)?;
            if cut.reverse {
                view = view.reverse(axis)?;
            }
        }
        Ok(view)
    }};
}

impl<T: Element, D: Device> Placed<T, D> {
    /// The view has `shape`, except that axes to be broadcast have length 1.
    pub fn new(
        device: &D,
        shape: &[usize],
        arrangement: &Arrangement,
        value: impl Fn(usize) -> T,
    ) -> Result<Self> {
        let cuts = arrangement.0[..shape.len()].to_vec();
        let own_len = |axis: usize| if cuts[axis].broadcast { 1 } else { shape[axis] };
        let mut order: Vec<usize> = (0..shape.len()).collect();
        order.sort_by_key(|&axis| cuts[axis].depth);
        let parent_len = |&axis: &usize| cuts[axis].skip + own_len(axis) * cuts[axis].step;
        let parent_shape: Vec<usize> = order.iter().map(parent_len).collect();

        let position = |flat: usize| {
            order
                .iter()
                .zip(&parent_shape)
                .fold(0, |position, (&axis, parent_len)| {
                    let index = flat / shape[axis + 1..].iter().product::<usize>() % own_len(axis);
                    let index = if cuts[axis].reverse {
                        own_len(axis) - 1 - index
                    } else {
                        index
                    };
                    position * parent_len + cuts[axis].skip + index * cuts[axis].step
                })
        };
        let initial: Vec<T> = (0..parent_shape.iter().product()).map(value).collect();
        Ok(Self {
            parent: shaped(device, &initial, &parent_shape)?,
            initial,
            positions: (0..shape.iter().product()).map(position).collect(),
            axes: (0..shape.len())
                .map(|axis| order.iter().position(|&a| a == axis).unwrap())
                .collect(),
            cuts,
        })
    }

    /// The initial element at a row-major index of the full shape.
    pub fn at(&self, index: usize) -> T {
        self.initial[self.positions[index]]
    }

    pub fn view(&self) -> Result<View<'_, T, D>> {
        cut_view!(self, self.parent.view())
    }

    pub fn view_mut(&mut self) -> Result<ViewMut<'_, T, D>> {
        cut_view!(self, self.parent.view_mut())
    }

    /// What the parent should hold once each element of the view is `value(index)`.
    pub fn after(&self, value: impl Fn(usize) -> T) -> Vec<T> {
        let mut expected = self.initial.clone();
        for (index, &position) in self.positions.iter().enumerate() {
            expected[position] = value(index);
        }
        expected
    }
}

/// How far `found` is from `exact`, in units of the last place of a `T` there.
pub fn ulps<T: Float>(found: T, exact: f64) -> f64 {
    let (found, rounded) = (found.to_f64().unwrap(), T::lit(exact).to_f64().unwrap());
    if !found.is_finite() || !rounded.is_finite() {
        let same = found == rounded || found.is_nan() && rounded.is_nan();
        return if same { 0.0 } else { f64::INFINITY };
    }
    let normal = exact.abs().max(T::min_positive_value().to_f64().unwrap());
    let binade = f64::from_bits(normal.to_bits() & f64::INFINITY.to_bits());
    (found - exact).abs() / (binade * T::epsilon().to_f64().unwrap())
}

pub fn erf(x: f64) -> f64 {
    unsafe extern "C" {
        safe fn erf(x: f64) -> f64;
    }
    erf(x)
}

/// Vulkan promises no subnormals, and lavapipe has none. Those of `f16` are normal in `f32`.
pub fn may_flush<T: Float, D: Device>() -> bool {
    D::DEVICE_TYPE == DeviceType::VULKAN && T::DTYPE != f16::DTYPE
}

/// Whether a `D` has this number.
pub fn holds<T: Float, D: Device>(x: &T) -> bool {
    !may_flush::<T, D>() || *x == T::zero() || x.is_nan() || x.abs() >= T::min_positive_value()
}

/// As [`ulps`], but without subnormals no difference counts that is less than the least normal number.
pub fn ulps_on<T: Float, D: Device>(_device: &D, found: T, exact: f64) -> f64 {
    let is_lost =
        (found.to_f64().unwrap() - exact).abs() < T::min_positive_value().to_f64().unwrap();
    if may_flush::<T, D>() && is_lost {
        0.0
    } else {
        ulps(found, exact)
    }
}
