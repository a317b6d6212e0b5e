//! Prints the values of buffers, laid out and elided as NumPy does.

mod floats;
mod words;

use std::fmt::{self, Display, Formatter};

use crate::buffer::{
    Buffer, BufferRef, RawBuffer, Scalar, ScalarView, ScalarViewMut, SharedBuffer, View, ViewMut,
};
use crate::device::Device;
use crate::device::staged::host_vec;
use crate::element::{DType, Element};
use crate::error::{Error, Result};

/// With more elements than this, an axis shows only so many at each edge.
const THRESHOLD: usize = 1000;
const EDGE: usize = 3;
const LINE_WIDTH: usize = 75;
/// Many short axes leave nothing to elide.
const MAX_SHOWN: usize = 1 << 20;

macro_rules! holders {
    ($($holder:ty),+) => {$(
        /// Waits for queued work, and prints the values as NumPy does. It reads only those that it shows.
        /// If the device fails, it prints the error in their place.
        impl<T: Element, D: Device> Display for $holder {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                show(self.raw(), T::DTYPE, f)
            }
        }
    )+};
}

holders!(
    BufferRef<T, D>, Buffer<T, D>, SharedBuffer<T, D>, View<'_, T, D>, ViewMut<'_, T, D>,
    Scalar<T, D>, ScalarView<'_, T, D>, ScalarViewMut<'_, T, D>
);

pub(crate) fn show<D: Device>(
    raw: &RawBuffer<D>,
    dtype: DType,
    f: &mut Formatter<'_>,
) -> fmt::Result {
    let edge = (raw.layout.len() > THRESHOLD).then_some(EDGE);
    match read(raw, edge) {
        Ok(bytes) => write(&bytes, dtype, raw.layout.shape(), edge, f),
        // `println!` would panic on an error.
        Err(error) => write!(f, "<{error}>"),
    }
}

/// How many indices of an axis are shown.
fn shown(len: usize, edge: Option<usize>) -> usize {
    edge.map_or(len, |edge| len.min(2 * edge))
}

fn read<D: Device>(raw: &RawBuffer<D>, edge: Option<usize>) -> Result<Vec<u8>> {
    let count: usize = raw
        .layout
        .shape()
        .iter()
        .map(|&len| shown(len, edge))
        .product();
    if count > MAX_SHOWN {
        let found = format_args!("{count} elements would be shown");
        return Err(Error::invalid(
            "print a buffer",
            found,
            format_args!("at most {MAX_SHOWN}"),
        ));
    }
    let raw =
        raw.with_layout(edge.map_or_else(|| raw.layout.clone(), |edge| raw.layout.edges(edge)));
    let (len, mut bytes) = (raw.layout.byte_len(), host_vec(raw.layout.byte_len())?);
    raw.read(&mut bytes.spare_capacity_mut()[..len])?;
    // SAFETY: `read` initialised that many.
    unsafe { bytes.set_len(len) };
    Ok(bytes)
}

fn write(
    bytes: &[u8],
    dtype: DType,
    shape: &[usize],
    edge: Option<usize>,
    f: &mut Formatter<'_>,
) -> fmt::Result {
    let mut axes = Vec::from_iter(
        shape
            .iter()
            .map(|&len| (shown(len, edge), shown(len, edge) < len)),
    );
    // Lanes are one more axis.
    let lanes = usize::from(dtype.lanes());
    let is_split = lanes > 1 && dtype.bits().is_multiple_of(8);
    axes.extend(is_split.then_some((lanes, false)));
    let dtype = if is_split {
        DType::new(dtype.code(), dtype.bits(), 1)
    } else {
        dtype
    };
    let words = words::of(bytes, dtype, f.precision(), axes.is_empty());
    match &words[..] {
        [] => f.write_str("[]"),
        // As a number, for the width and the alignment.
        [word] if axes.is_empty() => {
            f.pad_integral(!word.starts_with('-'), "", word.trim_start_matches('-'))
        }
        _ => {
            let width = f.width().unwrap_or(0);
            let words = Vec::from_iter(words.iter().map(|word| format!("{word:>width$}")));
            nested(&words, &axes, 1, f)
        }
    }
}

/// Each axis has the number of indices that are shown, and whether others are left out in the middle.
fn nested(
    words: &[String],
    axes: &[(usize, bool)],
    depth: usize,
    f: &mut Formatter<'_>,
) -> fmt::Result {
    let (len, is_elided) = axes[0];
    let mut parts = Vec::from_iter(words.chunks(words.len() / len).map(Some));
    if is_elided {
        parts.insert(len / 2, None);
    }
    f.write_str("[")?;
    if axes.len() > 1 {
        for (at, part) in parts.into_iter().enumerate() {
            if at > 0 {
                write!(f, "{}{:depth$}", "\n".repeat(axes.len() - 1), "")?;
            }
            match part {
                Some(part) => nested(part, &axes[1..], depth + 1, f)?,
                None => f.write_str("...")?,
            }
        }
        return f.write_str("]");
    }
    let mut line = String::new();
    for word in parts
        .into_iter()
        .map(|part| part.map_or("...", |part| &part[0]))
    {
        // The brackets take as much room after a row as before it.
        if !line.is_empty() && 2 * depth + line.len() + word.len() > LINE_WIDTH {
            write!(f, "{}\n{:depth$}", line.trim_end(), "")?;
            line.clear();
        }
        line.extend([word, " "]);
    }
    line.pop();
    write!(f, "{line}]")
}
