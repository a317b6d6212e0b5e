//! Turning an untrusted `DLTensor` into a checked copy of it.

use std::ffi::c_void;
use std::fmt::Display;

use super::ffi::DLTensor;
use crate::device::DeviceId;
use crate::element::{DType, DTypeCode, Footprint};
use crate::error::{Error, Result};
use crate::layout::{Flaw, Layout, MAX_RANK, PerAxis, per_axis_from};

/// A tensor's description, validated and independent of the producer's arrays,
/// which some producers go on changing.
#[derive(Clone, PartialEq)]
pub(super) struct Descriptor<L = Layout> {
    pub(super) data: *mut c_void,
    pub(super) byte_offset: usize,
    pub(super) device: DeviceId,
    pub(super) dtype: DType,
    /// Its offset is the distance from the lowest element to the first.
    pub(super) layout: L,
}

/// An owned copy of a description whose layout may have any offset.
impl From<Descriptor<&Layout>> for Descriptor {
    #[inline(always)]
    fn from(borrowed: Descriptor<&Layout>) -> Self {
        Self {
            data: borrowed.data,
            byte_offset: borrowed.byte_offset,
            device: borrowed.device,
            dtype: borrowed.dtype,
            layout: borrowed.layout.rebased(),
        }
    }
}

impl Descriptor {
    /// # Safety
    /// `shape` and `strides` are each null or, for an `ndim` from 1 to 64, point to
    /// that many values.
    #[inline(always)]
    pub(super) unsafe fn read(tensor: &DLTensor) -> Result<Self> {
        // SAFETY: the same contract.
        unsafe {
            match Self::read_usual(tensor) {
                Some(descriptor) => Ok(descriptor),
                None => Self::read_any(tensor),
            }
        }
    }

    /// A shortcut for the usual tensor: a valid one, with a [usual](Layout::usual) layout at an
    /// address.
    ///
    /// # Safety
    /// As [`read`](Self::read).
    #[inline(always)]
    unsafe fn read_usual(tensor: &DLTensor) -> Option<Self> {
        let &DLTensor {
            data,
            device,
            dtype,
            shape,
            strides,
            ..
        } = tensor;
        let is_usual = tensor.byte_offset == 0
            && !shape.is_null()
            && device.ordinal() >= 0
            && !device.device_type().uses_handles()
            && required_bits(dtype.code()).is_none()
            // Both halves of the address space are as large as any span.
            && data.addr() as isize > 0;
        if !is_usual {
            return None;
        }
        // SAFETY: it is called with axes under the rank, on pointers that are not null.
        let at = |values: *mut i64, axis| unsafe { values.add(axis).read_unaligned() };
        let layout = Layout::usual(
            Footprint::of_dtype(dtype)?,
            tensor.ndim as usize,
            |axis| usize::try_from(at(shape, axis)).unwrap_or(usize::MAX),
            |axis, stride| strides.is_null() || at(strides, axis) == stride as i64,
        )?;
        Some(Self {
            data,
            byte_offset: 0,
            device,
            dtype,
            layout,
        })
    }

    /// # Safety
    /// As [`read`](Self::read).
    #[cold]
    #[inline(never)]
    unsafe fn read_any(tensor: &DLTensor) -> Result<Self> {
        let rank = tensor.ndim as usize;
        if rank > MAX_RANK {
            return Err(bad_rank(tensor.ndim));
        }
        if rank > 0 && tensor.shape.is_null() {
            return Err(Error::descriptor("shape", "null", "a length for each axis"));
        }
        // SAFETY: both are called below with axes under `rank`, on pointers that are not null.
        let at = |values: *mut i64, axis| unsafe { values.add(axis).read_unaligned() };
        // What does not fit saturates, and so fails the checks on size and span.
        let shape = per_axis_from(rank, |axis| {
            usize::try_from(at(tensor.shape, axis)).unwrap_or(usize::MAX)
        });
        let strides = (!tensor.strides.is_null()).then(|| {
            per_axis_from(rank, |axis| {
                isize::try_from(at(tensor.strides, axis)).unwrap_or(isize::MIN)
            })
        });
        let element = footprint(tensor.dtype)?;
        let layout = Layout::checked(element, shape, strides).map_err(|flaw| {
            let values = |values| (0..rank).map(|axis| at(values, axis)).collect::<Vec<_>>();
            match flaw {
                Flaw::Span => bad_strides(&values(tensor.strides)),
                _ => bad_shape(&values(tensor.shape)),
            }
        })?;
        Self::locate(
            tensor.data,
            tensor.byte_offset,
            tensor.device,
            tensor.dtype,
            layout,
        )
    }

    /// Validates a description that is already in Rust's types.
    pub(super) fn layout_of(
        dtype: DType,
        shape: &PerAxis<usize>,
        strides: Option<&PerAxis<isize>>,
    ) -> Result<Layout> {
        if let Some(strides) = strides.filter(|strides| strides.len() != shape.len()) {
            let found = format_args!("{strides:?}");
            return Err(Error::descriptor("strides", found, "one for each axis"));
        }
        let layout = Layout::checked(footprint(dtype)?, shape.clone(), strides.cloned());
        layout.map_err(|flaw| match (flaw, strides) {
            (Flaw::Rank, _) => bad_rank(shape.len()),
            (Flaw::Span, Some(strides)) => bad_strides(strides),
            _ => bad_shape(shape),
        })
    }

    /// Checks that every byte of `layout` has an address or an offset.
    #[inline(always)]
    pub(super) fn locate(
        data: *mut c_void,
        byte_offset: u64,
        device: DeviceId,
        dtype: DType,
        layout: Layout,
    ) -> Result<Self> {
        if device.ordinal() < 0 {
            return Err(Error::descriptor(
                "device",
                device,
                "an id that is not negative",
            ));
        }
        let mut descriptor = Self {
            data,
            byte_offset: 0,
            device,
            dtype,
            layout,
        };
        if descriptor.layout.is_empty() {
            return Ok(descriptor);
        }
        if data.is_null() {
            return Err(Error::descriptor(
                "data",
                "null",
                "memory, as the tensor is not empty",
            ));
        }
        let is_handle = device.device_type().uses_handles();
        let (base, limit) = match is_handle {
            true => (0, isize::MAX as usize),
            false => (data.addr(), usize::MAX),
        };
        let span = descriptor.layout.span().end;
        let lowest = (isize::try_from(byte_offset).ok())
            .and_then(|offset| base.checked_add_signed(offset))
            .and_then(|first| first.checked_sub(descriptor.layout.offset()));
        if !lowest.is_some_and(|lowest| (is_handle || lowest > 0) && lowest <= limit - span) {
            return Err(out_of_range(data, byte_offset, span, is_handle));
        }
        descriptor.byte_offset = byte_offset as usize;
        Ok(descriptor)
    }

    /// Where the memory starts, and the layout counted from there.
    #[inline]
    pub(super) fn origin(&self) -> Result<(*mut c_void, Layout)> {
        let (layout, below) = (self.layout.clone(), self.layout.offset());
        if self.device.device_type().uses_handles() {
            return Ok((self.data, layout.shifted(self.byte_offset - below)?));
        }
        Ok((
            self.data
                .wrapping_byte_add(self.byte_offset)
                .wrapping_byte_sub(below),
            layout,
        ))
    }

    /// The first element's address, or its offset within a handle.
    #[inline]
    pub(super) fn first_byte(&self) -> usize {
        match self.device.device_type().uses_handles() {
            true => self.byte_offset,
            false => self.data.addr() + self.byte_offset,
        }
    }
}

/// The header tells consumers to stop at these codes with any other width.
#[inline]
fn required_bits(code: DTypeCode) -> Option<u8> {
    match code {
        DTypeCode::FLOAT6_E2M3FN | DTypeCode::FLOAT6_E3M2FN => Some(6),
        DTypeCode::FLOAT4_E2M1FN => Some(4),
        _ => None,
    }
}

#[inline]
fn footprint(dtype: DType) -> Result<Footprint> {
    let width = required_bits(dtype.code()).unwrap_or(dtype.bits());
    if dtype.bits() != width {
        return Err(Error::descriptor(
            "dtype",
            dtype,
            format_args!("{width} bits for that code"),
        ));
    }
    Footprint::of_dtype(dtype)
        .ok_or_else(|| Error::descriptor("dtype", dtype, "at least one bit and one lane"))
}

#[cold]
fn bad_rank(rank: impl Display) -> Error {
    Error::descriptor("ndim", rank, format_args!("0 to {MAX_RANK}"))
}

#[cold]
fn bad_shape(shape: &[impl std::fmt::Debug]) -> Error {
    let expected = "lengths that are not negative and total at most isize::MAX bytes";
    Error::descriptor("shape", format_args!("{shape:?}"), expected)
}

#[cold]
fn bad_strides(strides: &[impl std::fmt::Debug]) -> Error {
    Error::descriptor(
        "strides",
        format_args!("{strides:?}"),
        "a span of at most isize::MAX bytes",
    )
}

#[cold]
fn out_of_range(data: *mut c_void, byte_offset: u64, span: usize, is_handle: bool) -> Error {
    let expected = format_args!("room for the tensor's {span} bytes without wrapping around");
    if is_handle || byte_offset != 0 {
        Error::descriptor("byte_offset", byte_offset, expected)
    } else {
        Error::descriptor("data", format_args!("{data:p}"), expected)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::DeviceType;

    #[test]
    fn the_shortcut_accepts_only_what_the_full_check_reads_alike() {
        const LENGTHS: [i64; 6] = [-1, 0, 1, 3, 1 << 31, i64::MAX];
        let devices = [DeviceId::CPU, DeviceId::new(DeviceType::OPENCL, 0)];
        let dtypes = [(2, 32, 1), (5, 64, 3), (1, 0, 1), (17, 8, 1)];
        let (mut seed, mut usual) = (7u64, 0);
        let mut pick = |choices: usize| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 33) as usize % choices
        };
        for _ in 0..50_000 {
            let mut shape: Vec<i64> = (0..pick(6)).map(|_| LENGTHS[pick(6)]).collect();
            let after = |axis: usize| {
                shape[axis + 1..]
                    .iter()
                    .fold(1, |a: i64, &b| a.wrapping_mul(b))
            };
            let mut strides: Vec<i64> = (0..shape.len())
                .map(|axis| after(axis).wrapping_add((pick(8) == 0).into()))
                .collect();
            let (code, bits, lanes) = dtypes[pick(4)];
            let tensor = DLTensor {
                data: std::ptr::without_provenance_mut(
                    [0, 64, isize::MAX as usize, usize::MAX][pick(4)],
                ),
                device: devices[pick(2)],
                ndim: shape.len() as i32,
                dtype: DType::new(DTypeCode(code), bits, lanes),
                shape: shape.as_mut_ptr(),
                strides: [std::ptr::null_mut(), strides.as_mut_ptr()][pick(2)],
                byte_offset: [0, 0, 8][pick(3)],
            };
            // SAFETY: both arrays hold `ndim` values.
            let (short, full) = unsafe {
                (
                    Descriptor::read_usual(&tensor),
                    Descriptor::read_any(&tensor),
                )
            };
            if let Some(short) = short {
                let full = full.unwrap_or_else(|error| panic!("{tensor:?}: {error}"));
                assert_eq!(
                    (short.layout, short.byte_offset),
                    (full.layout, full.byte_offset)
                );
                usual += 1;
            }
        }
        assert!(usual > 500, "only {usual} tensors took the shortcut");
    }
}
