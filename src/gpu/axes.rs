//! Finds a position in a loop nest, on the device. A GPU has no instruction that divides, so this
//! multiplies by reciprocals.

use super::arguments::Arguments;
use super::builder::{Builder, Value};
use crate::compute::ir::Type;

/// An axis of a nest, as arguments of a kernel.
pub(crate) struct DeviceAxis<'b> {
    /// As `I64`.
    pub(crate) len: Value<'b>,
    magic: Value<'b>,
    shift: Value<'b>,
    /// One `I64` for each track.
    pub(crate) strides: Vec<Value<'b>>,
}

impl<'b> DeviceAxis<'b> {
    /// The arguments that an axis takes, apart from its strides.
    pub(crate) const OWN_WORDS: usize = 3;

    /// Reads what [`Arguments::axis`] writes, as one `U64` from each call of `next`.
    pub(crate) fn read(tracks: usize, mut next: impl FnMut() -> Value<'b>) -> Self {
        Self {
            len: next().cast(Type::I64),
            magic: next(),
            shift: next(),
            strides: (0..tracks).map(|_| next().cast(Type::I64)).collect(),
        }
    }

    /// The quotient and remainder by the length, of an `I64` that is not negative.
    pub(crate) fn divide(&self, number: Value<'b>) -> (Value<'b>, Value<'b>) {
        let bits = number.cast(Type::U64);
        let quotient = ((bits.high_product(self.magic) + bits) >> self.shift).cast(Type::I64);
        (quotient, number - quotient * self.len)
    }
}

impl Builder {
    /// Declares the next `rank` axes, each with a stride for each of `tracks`.
    pub(crate) fn axes(&self, rank: usize, tracks: usize) -> Vec<DeviceAxis<'_>> {
        let axis = |_| DeviceAxis::read(tracks, || self.scalar(Type::U64));
        (0..rank).map(axis).collect()
    }
}

impl<S> Arguments<'_, S> {
    /// For one of [`Builder::axes`].
    pub(crate) fn axis(&mut self, len: u64, strides: impl IntoIterator<Item = isize>) {
        let (magic, shift) = reciprocal(len.max(1));
        self.words.extend([len, magic, shift.into()]);
        self.words
            .extend(strides.into_iter().map(|stride| stride as u64));
    }
}

/// The coordinates of position `number` along `axes`, which are innermost first, as a
/// [`Nest`](crate::layout::nest::Nest)'s are. The outermost takes whatever is left.
pub(crate) fn coordinates<'b>(axes: &[DeviceAxis<'b>], mut number: Value<'b>) -> Vec<Value<'b>> {
    let Some((_, inner)) = axes.split_last() else {
        return Vec::new();
    };
    let mut found = Vec::new();
    for axis in inner {
        let (above, coordinate) = axis.divide(number);
        found.push(coordinate);
        number = above;
    }
    found.push(number);
    found
}

/// Where `track` is at `coordinates`, if it is at `start` at the first position.
pub(crate) fn offset<'b>(
    start: Value<'b>,
    axes: &[DeviceAxis<'b>],
    coordinates: &[Value<'b>],
    track: usize,
) -> Value<'b> {
    let steps = axes.iter().zip(coordinates);
    steps.fold(start, |sum, (axis, &at)| sum + at * axis.strides[track])
}

/// The [`offset`] of every track, given each one's start.
pub(crate) fn moved<'b>(
    starts: &[Value<'b>],
    axes: &[DeviceAxis<'b>],
    coordinates: &[Value<'b>],
) -> Vec<Value<'b>> {
    let moved = |(track, &start)| offset(start, axes, coordinates, track);
    starts.iter().enumerate().map(moved).collect()
}

/// The `magic` and `shift` for which `n / divisor` is `(high_half(n * magic) + n) >> shift`, for
/// every `n` below 2^63.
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
