//! How a thread's addresses and coordinates become checked bytes.

use super::{Environment, Thread};
use crate::error::{Error, Result, Status};
use crate::model::image::Boundary;
use crate::model::memory::Access;
use crate::ptx::ir::{Address, Operand, Space, read_le};

impl Thread {
    #[inline(always)]
    pub(super) fn bytes<'m>(
        &'m mut self,
        address: &Address,
        size: usize,
        access: Access,
        env: &'m mut Environment,
    ) -> Result<&'m mut [u8]> {
        let (mut space, mut at) = (
            address.space,
            self.get(&address.base, env).wrapping_add(address.offset),
        );
        if at & (size as u64).wrapping_sub(1) != 0 {
            return Err(Status::MISALIGNED_ADDRESS.violation(format!(
                "misaligned {} of {size} bytes at {at:#x}",
                access.noun()
            )));
        }
        if space == Space::Generic {
            space = Space::WINDOWED
                .into_iter()
                .find(|space| space.window() >> 32 == at >> 32)
                .unwrap_or(Space::Global);
            at -= space.window();
        }
        // Addresses in the small spaces may be held in 32-bit registers.
        let offset = at as u32 as usize;
        let overrun = |what: &str| -> Error {
            Status::ILLEGAL_ADDRESS.violation(format!(
                "overrun: a {} of {size} bytes at offset {offset} of {what}",
                access.noun()
            ))
        };
        match space {
            Space::Generic | Space::Global => env.memory.bytes(at, size, access),
            Space::Shared => env.shared.bytes(offset, size, access, self.number),
            Space::Local if access == Access::Atomic => {
                Err(Status::ILLEGAL_ADDRESS.violation("an atomic in a thread's local memory"))
            }
            Space::Local => self
                .local
                .get_mut(offset..offset + size)
                .ok_or_else(|| overrun("local memory")),
            Space::Parameter => {
                let bytes = env.parameters.get_mut(offset..offset + size);
                bytes
                    .filter(|_| access == Access::Read)
                    .ok_or_else(|| overrun("the parameters"))
            }
        }
    }

    pub(super) fn texel<'m>(
        &self,
        surface: &Operand,
        at: &[Operand],
        size: usize,
        boundary: Boundary,
        access: Access,
        env: &'m mut Environment,
    ) -> Result<Option<&'m mut [u8]>> {
        let array = env.memory.surface(self.get(surface, env))?;
        array.check_rank(at.len())?;
        let at =
            std::array::from_fn(|axis| at.get(axis).map_or(0, |index| self.get(index, env) as i32));
        array
            .surface_address(at, size, boundary)?
            .map(|address| env.memory.bytes(address, size, access))
            .transpose()
    }

    pub(super) fn sample(
        &self,
        texture: &Operand,
        at: &[Operand],
        floats: bool,
        env: &mut Environment,
    ) -> Result<[u32; 4]> {
        let (array, sampler) = env.memory.texture(self.get(texture, env))?;
        array.check_rank(at.len())?;
        if floats != sampler.yields_floats(array.format) {
            return Err(Status::ILLEGAL_INSTRUCTION
                .violation("a texture of floats is read as integers, or the reverse"));
        }
        let point: Vec<_> = at
            .iter()
            .map(|x| f32::from_bits(self.get(x, env) as u32))
            .collect();
        sampler.sample(&array, &point, |address, size| {
            Ok(read_le(env.memory.bytes(address, size, Access::Read)?))
        })
    }
}
