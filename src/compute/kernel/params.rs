//! The one struct that carries a kernel's lengths, strides and scalars: its C and its bytes.

use smallvec::SmallVec;

use super::class::Class;
use super::plan::{Plan, Stage, Strides, rows};
use crate::compute::ir::Constant;
use crate::layout::nest::Nest;

/// OpenCL promises 1024 bytes of arguments, and the pointers need some of them.
const MAX_BY_VALUE: usize = 896;
const WORD: usize = size_of::<u64>();

/// The leading fields, in the order that [`Params::new`] writes them.
const HEADER: [&str; 12] = [
    "first_group",
    "kept_slots",
    "row_len",
    "width",
    "outputs",
    "reduced_slots",
    "reduced_rows",
    "row_slots",
    "split_slots",
    "lane_bits",
    "split_bits",
    "partials",
];
/// A map has only the first few.
const MAP_HEADER: usize = 4;

fn header_len(class: &Class) -> usize {
    if class.reduced_rank == 0 {
        MAP_HEADER
    } else {
        HEADER.len()
    }
}

/// Declares `Params`. The scalars are `c0`, `c1` and so on, and have the C types given.
pub(super) fn declaration<'a>(class: &Class, scalars: impl Iterator<Item = &'a str>) -> String {
    let tracks = class.tracks().count();
    let mut text = format!(
        "typedef struct {{ i64 slots; u64 magic; i64 shift; i64 stride[{tracks}]; }} Axis;\n\
         typedef struct {{\ni64 {};\ni64 start[{tracks}];\nAxis kept[{}];\n",
        HEADER[..header_len(class)].join(", "),
        class.kept_rank,
    );
    if class.reduced_rank > 0 {
        text += &format!("Axis reduced[{}];\n", class.reduced_rank);
    }
    for (position, ty) in scalars.enumerate() {
        text += &format!("{ty} c{position};\n");
    }
    text + "} Params;"
}

/// Whether `Params` is small enough to be an argument. If not, it is passed in device memory.
pub(super) fn fits_by_value(class: &Class, scalars: usize) -> bool {
    let tracks = class.tracks().count();
    let axes = (class.kept_rank + class.reduced_rank) * (3 + tracks);
    (header_len(class) + tracks + axes + scalars) * WORD <= MAX_BY_VALUE
}

/// The value of a kernel's `Params`.
pub(super) struct Params(SmallVec<[u64; 48]>);

impl Params {
    pub(super) fn new(plan: &Plan, stage: &Stage, first_group: u64, scalars: &[Constant]) -> Self {
        let class = &plan.class;
        let mut params = Self(SmallVec::new());
        params.0.extend([
            first_group,
            plan.kept_slots(),
            plan.slot_axis().len as u64,
            plan.width,
        ]);
        if class.reduced_rank > 0 {
            params.0.extend([
                plan.outputs(),
                plan.reduced_slots(),
                rows(&plan.reduced),
                plan.reduced_row_slots(),
                plan.reduced_slots()
                    .div_ceil(stage.splits)
                    .next_multiple_of(stage.lanes),
                stage.lanes.ilog2().into(),
                stage.splits.ilog2().into(),
                stage.partials,
            ]);
        }
        params
            .0
            .extend(class.tracks().map(|track| plan.starts[track] as u64));
        params.push_axes(class, &plan.kept, plan.kept_row_slots());
        params.push_axes(class, &plan.reduced, plan.reduced_row_slots());
        params.push_scalars(scalars);
        params
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }

    fn push_axes(&mut self, class: &Class, nest: &Nest<Strides>, row_slots: u64) {
        for (depth, axis) in nest.axes.iter().rev().enumerate() {
            let slots = if depth + 1 == nest.axes.len() {
                row_slots
            } else {
                axis.len as u64
            };
            // Nothing is divided by the outermost axis.
            let (magic, shift) = if depth == 0 {
                (0, 0)
            } else {
                reciprocal(slots.max(1))
            };
            self.0.extend([slots, magic, shift.into()]);
            self.0
                .extend(class.tracks().map(|track| axis.strides[track] as u64));
        }
    }

    /// Aligns each to its size, as C does.
    fn push_scalars(&mut self, scalars: &[Constant]) {
        let mut end = self.0.len() * WORD;
        for bytes in scalars.iter().map(Constant::as_bytes) {
            let start = end.next_multiple_of(bytes.len());
            end = start + bytes.len();
            self.0.resize(end.div_ceil(WORD), 0);
            bytemuck::cast_slice_mut(&mut self.0)[start..end].copy_from_slice(bytes);
        }
    }
}

/// The `magic` and `shift` for which `n / divisor` is `(high_half(n * magic) + n) >> shift`, for
/// every `n` below 2^63. A GPU has no instruction that divides.
fn reciprocal(divisor: u64) -> (u64, u32) {
    let power = divisor.next_power_of_two();
    let magic = (u128::from(power - divisor) << 64) / u128::from(divisor) + 1;
    (magic as u64, power.ilog2())
}

#[cfg(test)]
mod tests {
    use super::reciprocal;

    #[test]
    fn reciprocals_divide_exactly_up_to_the_largest_length() {
        const MAX: u64 = i64::MAX as u64;
        let around_powers = (1..63).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (1 << bits) + 1]);
        for divisor in (1..200).chain(around_powers).chain([MAX / 3, MAX]) {
            let (magic, shift) = reciprocal(divisor);
            let last_multiple = MAX / divisor * divisor;
            for n in [
                0,
                divisor - 1,
                divisor,
                1 << 32,
                last_multiple - 1,
                last_multiple,
                MAX,
            ] {
                let high = ((u128::from(n) * u128::from(magic)) >> 64) as u64;
                assert_eq!((high + n) >> shift, n / divisor, "{n} / {divisor}");
            }
        }
    }
}
