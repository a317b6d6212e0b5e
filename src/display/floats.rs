//! Floats in one notation, with their points in line.

use crate::compute::Float;

/// The most digits after the point, unless a precision is given.
const DIGITS: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Style {
    /// Exactly so many digits follow the point.
    pub(super) precision: Option<usize>,
    /// A lone value has all its digits.
    pub(super) is_alone: bool,
    /// Whether these are parts of complex numbers.
    pub(super) is_part: bool,
    pub(super) shows_plus: bool,
}

/// A finite number's text, before and after its point, and its power of ten.
struct Parts(String, String, i32);

impl Style {
    pub(super) fn words<T: Float>(self, values: &[T]) -> Vec<String> {
        let is_scientific = self.is_scientific(values);
        let parts = |x: &T, precision| self.parts(*x, is_scientific, precision);
        let finite = || values.iter().filter(|x| x.is_finite());
        let widest = |width: fn(Parts) -> usize| {
            finite()
                .map(|x| width(parts(x, self.precision)))
                .max()
                .unwrap_or(0)
        };
        let (mut before, after) = (widest(|parts| parts.0.len()), widest(|parts| parts.1.len()));
        let power_width = 1 + widest(|parts| parts.2.abs().to_string().len()).max(2);
        let tail = 1 + after + if is_scientific { 1 + power_width } else { 0 };
        if finite().count() < values.len() {
            let has_sign = self.shows_plus || values.contains(&T::neg_infinity());
            before = before.max((3 + usize::from(has_sign)).saturating_sub(tail));
        }

        let word = |x: &T| {
            if !x.is_finite() {
                let (name, is_negative) = if x.is_nan() {
                    ("nan", false)
                } else {
                    ("inf", x.is_sign_negative())
                };
                let width = if self.is_alone { 0 } else { before + tail };
                return format!("{:>width$}", format!("{}{name}", self.sign(is_negative)));
            }
            let Parts(whole, fraction, power) = parts(
                x,
                if is_scientific {
                    Some(after)
                } else {
                    self.precision
                },
            );
            let point = match (
                self.is_alone && fraction.is_empty(),
                is_scientific || self.is_part || self.precision.is_some(),
            ) {
                (false, _) => ".",
                (true, false) => ".0",
                (true, true) => "",
            };
            match is_scientific {
                true => format!("{whole:>before$}{point}{fraction}e{power:+0power_width$}"),
                false => format!("{whole:>before$}{point}{fraction:after$}"),
            }
        };
        values.iter().map(word).collect()
    }

    fn is_scientific<T: Float>(self, values: &[T]) -> bool {
        let sizes = values
            .iter()
            .map(|x| x.abs())
            .filter(|x| x.is_finite() && !x.is_zero());
        let Some((least, most)) = sizes.clone().reduce(T::min).zip(sizes.reduce(T::max)) else {
            return false;
        };
        // Beyond this, digits before the point would claim more than the type knows.
        let large = match size_of::<T>() {
            2 => 1e3,
            4 => 1e6,
            _ if self.is_alone => 1e16,
            _ => 1e8,
        };
        most >= T::lit(large) || least < T::lit(1e-4) || most / least > T::lit(1e3)
    }

    fn sign(self, is_negative: bool) -> &'static str {
        match (is_negative, self.shows_plus) {
            (true, _) => "-",
            (_, true) => "+",
            _ => "",
        }
    }

    fn parts<T: Float>(self, x: T, is_scientific: bool, precision: Option<usize>) -> Parts {
        let size = x.abs().to_f64().unwrap_or_default();
        let print = |size: f64, digits: usize| match is_scientific {
            true => format!("{size:.digits$e}"),
            false => format!("{size:.digits$}"),
        };
        let most = if self.is_alone { 24 } else { DIGITS };
        let reads_back = |text: &String| text.parse().is_ok_and(|read| T::lit(read) == x.abs());
        let shortest = || {
            (0..most)
                .map(|digits| print(size, digits))
                .find(reads_back)
                .unwrap_or_else(|| print(size, most))
        };
        let text = precision.map_or_else(shortest, |digits| print(size, digits));
        let (digits, power) = text.split_once('e').unwrap_or((&text, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let fraction = if precision.is_some() {
            fraction
        } else {
            fraction.trim_end_matches('0')
        };
        let whole = format!("{}{whole}", self.sign(x.is_sign_negative()));
        Parts(whole, fraction.into(), power.parse().unwrap_or_default())
    }
}
