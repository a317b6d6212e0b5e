//! Arrays, and how surfaces and textures address them.

use half::f16;

use super::Origin;
use super::table::Handle;
use crate::error::{Result, Status, unmodelled, valid};

/// A `CUarray_format`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Unsigned(usize),
    Signed(usize),
    Float(usize),
}

impl Format {
    pub fn from_code(code: u32) -> Result<Self> {
        Ok(match code {
            0x01..=0x03 => Self::Unsigned(1 << (code - 0x01)),
            0x08..=0x0a => Self::Signed(1 << (code - 0x08)),
            0x10 => Self::Float(2),
            0x20 => Self::Float(4),
            _ => return Err(unmodelled(format_args!("array format {code:#x}"))),
        })
    }

    pub fn size(self) -> usize {
        let (Self::Unsigned(size) | Self::Signed(size) | Self::Float(size)) = self;
        size
    }
}

/// A `CUDA_ARRAY3D_DESCRIPTOR`. An axis that the array lacks has a size of zero.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ArrayDescriptor {
    pub size: [usize; 3],
    pub format: u32,
    pub channels: u32,
    pub flags: u32,
}

pub const SURFACE_LOAD_STORE: u32 = 2;

#[derive(Clone, Copy)]
pub struct Array {
    pub origin: Origin,
    pub descriptor: ArrayDescriptor,
    pub format: Format,
    /// Of its packed rows.
    pub address: u64,
}

impl Array {
    pub fn texel_size(&self) -> usize {
        self.format.size() * self.descriptor.channels as usize
    }

    /// Bytes in a row, rows in a slice, and slices.
    pub fn extent(&self) -> [usize; 3] {
        let [width, height, depth] = self.descriptor.size;
        [width * self.texel_size(), height.max(1), depth.max(1)]
    }

    /// `x` is in bytes.
    pub fn address_of(&self, [x, y, z]: [usize; 3]) -> u64 {
        let [width, height, _] = self.extent();
        self.address + ((z * height + y) * width + x) as u64
    }

    pub fn check_rank(&self, rank: usize) -> Result {
        let own = self
            .descriptor
            .size
            .iter()
            .filter(|&&size| size > 0)
            .count();
        if own != rank {
            return Err(Status::ILLEGAL_INSTRUCTION
                .violation(format!("a {rank}D access to a {own}D array")));
        }
        Ok(())
    }

    /// The address of a surface access, or `None` if it falls outside and reads zero.
    pub fn surface_address(
        &self,
        at: [i32; 3],
        size: usize,
        boundary: Boundary,
    ) -> Result<Option<u64>> {
        if size != self.texel_size() || at[0] % size as i32 != 0 {
            return Err(Status::MISALIGNED_ADDRESS.violation(format!(
                "a surface access of {size} bytes at byte {} does not match texels of {} bytes",
                at[0],
                self.texel_size()
            )));
        }
        let [width, height, depth] = self.extent();
        let last = [width - size, height - 1, depth - 1];
        let inside: [i32; 3] = std::array::from_fn(|axis| at[axis].clamp(0, last[axis] as i32));
        match boundary {
            Boundary::Zero if inside != at => Ok(None),
            Boundary::Trap if inside != at => Err(Status::ILLEGAL_ADDRESS
                .violation(format!("overrun: {at:?} is outside the surface"))),
            _ => Ok(Some(self.address_of(inside.map(|index| index as usize)))),
        }
    }
}

/// What a surface access does outside the array.
#[derive(Clone, Copy)]
pub enum Boundary {
    Trap,
    Clamp,
    Zero,
}

pub struct Surface {
    pub origin: Origin,
    pub array: Handle,
}

/// A `CUDA_TEXTURE_DESC`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Sampler {
    address_modes: [u32; 3],
    filter: u32,
    flags: u32,
    mipmapping: [u32; 5],
    border: [u32; 4],
    reserved: [u32; 12],
}

const WRAP: u32 = 0;
const MIRROR: u32 = 2;
const BORDER: u32 = 3;
const LINEAR: u32 = 1;
const READ_AS_INTEGER: u32 = 1;
const NORMALISED_COORDINATES: u32 = 2;

#[derive(Clone, Copy)]
pub struct Texture {
    pub origin: Origin,
    pub array: Handle,
    pub sampler: Sampler,
}

impl Sampler {
    pub fn validate(&self, format: Format) -> Result {
        valid(self.address_modes.iter().all(|&mode| mode <= BORDER))?;
        valid(self.filter <= LINEAR && self.reserved == [0; 12])?;
        if self.flags & !(READ_AS_INTEGER | NORMALISED_COORDINATES) != 0 {
            return Err(unmodelled(format_args!("texture flags {:#x}", self.flags)));
        }
        valid(self.filter != LINEAR || self.yields_floats(format))
    }

    /// Integers of 32 bits are never scaled to floats.
    pub fn yields_floats(&self, format: Format) -> bool {
        matches!(format, Format::Float(_))
            || (self.flags & READ_AS_INTEGER == 0 && format.size() < 4)
    }

    /// Applies the address mode. Wrapping and mirroring need normalised coordinates.
    fn resolve(&self, axis: usize, index: i64, size: i64) -> Option<usize> {
        let normalised = self.flags & NORMALISED_COORDINATES != 0;
        let index = match self.address_modes[axis] {
            WRAP if normalised => index.rem_euclid(size),
            MIRROR if normalised => {
                let folded = index.rem_euclid(2 * size);
                folded.min(2 * size - 1 - folded)
            }
            BORDER => index,
            _ => index.clamp(0, size - 1),
        };
        (0..size).contains(&index).then_some(index as usize)
    }

    fn promote(&self, format: Format, raw: u64) -> u32 {
        let bits = 8 * format.size() as u32;
        let signed = (raw as i32) << (32 - bits) >> (32 - bits);
        match (format, self.yields_floats(format)) {
            (Format::Float(2), _) => f16::from_bits(raw as u16).to_f32().to_bits(),
            (Format::Unsigned(_), true) => (raw as f32 / ((1 << bits) - 1) as f32).to_bits(),
            (Format::Signed(_), true) => (signed as f32 / ((1 << (bits - 1)) - 1) as f32)
                .max(-1.0)
                .to_bits(),
            (Format::Signed(_), false) => signed as u32,
            _ => raw as u32,
        }
    }

    fn texel(
        &self,
        array: &Array,
        index: &[i64],
        load: &mut impl FnMut(u64, usize) -> Result<u64>,
    ) -> Result<[u32; 4]> {
        let mut at = [0; 3];
        for (axis, &index) in index.iter().enumerate() {
            match self.resolve(axis, index, array.descriptor.size[axis] as i64) {
                Some(index) => at[axis] = index,
                None => return Ok(self.border),
            }
        }
        at[0] *= array.texel_size();
        let (address, size) = (array.address_of(at), array.format.size());
        let mut channels = [0; 4];
        for (index, channel) in channels
            .iter_mut()
            .take(array.descriptor.channels as usize)
            .enumerate()
        {
            *channel = self.promote(array.format, load(address + (index * size) as u64, size)?);
        }
        Ok(channels)
    }

    /// The bits of the four channels at a point.
    pub fn sample(
        &self,
        array: &Array,
        point: &[f32],
        mut load: impl FnMut(u64, usize) -> Result<u64>,
    ) -> Result<[u32; 4]> {
        let rank = point.len();
        let (mut first, mut fraction) = ([0; 3], [0.0; 3]);
        for axis in 0..rank {
            let mut x = point[axis];
            if self.flags & NORMALISED_COORDINATES != 0 {
                x *= array.descriptor.size[axis] as f32;
            }
            if self.filter == LINEAR {
                x -= 0.5;
            }
            first[axis] = i64::from(x.floor() as i32);
            // The hardware keeps eight bits of each weight.
            fraction[axis] = ((x - x.floor()) * 256.0).round() / 256.0;
        }
        if self.filter != LINEAR {
            return self.texel(array, &first[..rank], &mut load);
        }
        let mut sum = [0.0f32; 4];
        for corner in 0..1 << rank {
            let (mut index, mut weight) = (first, 1.0);
            for axis in 0..rank {
                let far = corner >> axis & 1;
                index[axis] += far;
                weight *= if far == 1 {
                    fraction[axis]
                } else {
                    1.0 - fraction[axis]
                };
            }
            if weight > 0.0 {
                let texel = self.texel(array, &index[..rank], &mut load)?;
                for (sum, channel) in sum.iter_mut().zip(texel) {
                    *sum += weight * f32::from_bits(channel);
                }
            }
        }
        Ok(sum.map(f32::to_bits))
    }
}
