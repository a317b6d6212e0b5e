//! Arrays, surface objects and texture objects.

use super::{In, Out, call, cleanup_call};
use crate::config::{MAX_ARRAY_1D, MAX_ARRAY_2D, MAX_ARRAY_3D, MAX_SURFACE_1D};
use crate::error::{Result, Status, unmodelled, valid};
use crate::model::image::{
    Array, ArrayDescriptor, Format, SURFACE_LOAD_STORE, Sampler, Surface, Texture,
};
use crate::model::memory::Kind;
use crate::model::table::Handle;
use crate::model::{Driver, Origin};

/// A `CUDA_ARRAY_DESCRIPTOR`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Descriptor2D {
    width: usize,
    height: usize,
    format: u32,
    channels: u32,
}

/// A `CUDA_RESOURCE_DESC` whose type is zero, an array.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Resource {
    kind: u32,
    array: Handle,
    rest_of_union: [u64; 15],
    flags: u32,
}

impl Resource {
    fn of(array: Handle) -> Self {
        Self {
            array,
            ..Self::default()
        }
    }

    fn checked_array(&self, driver: &Driver) -> Result<Array> {
        if self.kind != 0 {
            return Err(unmodelled("resources other than arrays"));
        }
        valid(self.flags == 0)?;
        let array = driver.arrays.get(self.array)?;
        driver
            .check_current(array.origin.context, "array")
            .map(|()| *array)
    }
}

fn create_array(driver: &mut Driver, descriptor: ArrayDescriptor) -> Result<Handle> {
    if descriptor.flags & !SURFACE_LOAD_STORE != 0 {
        return Err(unmodelled("layered, cube map, gather or sparse arrays"));
    }
    valid(matches!(descriptor.channels, 1 | 2 | 4))?;
    valid(match descriptor.size {
        [0, _, _] => false,
        [width, 0, 0] if descriptor.flags == SURFACE_LOAD_STORE => width <= MAX_SURFACE_1D,
        [width, 0, 0] => width <= MAX_ARRAY_1D,
        [width, height, 0] => width <= MAX_ARRAY_2D[0] && height <= MAX_ARRAY_2D[1],
        size => size.iter().all(|size| (1..=MAX_ARRAY_3D).contains(size)),
    })?;
    let origin = Origin::new(driver.current_context()?);
    let mut array = Array {
        origin,
        descriptor,
        format: Format::from_code(descriptor.format)?,
        address: 0,
    };
    array.address = driver
        .allocate(Kind::Array, array.extent().iter().product())?
        .start;
    Ok(driver.arrays.insert(array))
}

#[unsafe(no_mangle)]
extern "C" fn cuArray3DCreate_v2(array: Out<Handle>, descriptor: In<ArrayDescriptor>) -> Status {
    call("cuArray3DCreate_v2", |driver| {
        array.set_with(|| create_array(driver, descriptor.get()?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuArrayCreate_v2(array: Out<Handle>, descriptor: In<Descriptor2D>) -> Status {
    call("cuArrayCreate_v2", |driver| {
        let Descriptor2D {
            width,
            height,
            format,
            channels,
        } = descriptor.get()?;
        array.set_with(|| {
            create_array(
                driver,
                ArrayDescriptor {
                    size: [width, height, 0],
                    format,
                    channels,
                    flags: 0,
                },
            )
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuArray3DGetDescriptor_v2(descriptor: Out<ArrayDescriptor>, array: Handle) -> Status {
    call("cuArray3DGetDescriptor_v2", |driver| {
        descriptor.set(driver.arrays.get(array)?.descriptor)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuArrayGetDescriptor_v2(descriptor: Out<Descriptor2D>, array: Handle) -> Status {
    call("cuArrayGetDescriptor_v2", |driver| {
        let ArrayDescriptor {
            size: [width, height, depth],
            format,
            channels,
            ..
        } = driver.arrays.get(array)?.descriptor;
        valid(depth == 0)?;
        descriptor.set(Descriptor2D {
            width,
            height,
            format,
            channels,
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuArrayDestroy(handle: Handle) -> Status {
    cleanup_call("cuArrayDestroy", |driver| {
        let array = Resource::of(handle).checked_array(driver)?;
        let freed = driver.free(array.address, |kind| kind == Kind::Array);
        driver.arrays.remove(handle).and(freed)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuSurfObjectCreate(surface: Out<Handle>, resource: In<Resource>) -> Status {
    call("cuSurfObjectCreate", |driver| {
        let resource = resource.get()?;
        let array = resource.checked_array(driver)?;
        valid(array.descriptor.flags == SURFACE_LOAD_STORE)?;
        let origin = Origin::new(array.origin.context);
        surface.set_with(|| {
            Ok(driver.surfaces.insert(Surface {
                origin,
                array: resource.array,
            }))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuSurfObjectGetResourceDesc(resource: Out<Resource>, surface: Handle) -> Status {
    call("cuSurfObjectGetResourceDesc", |driver| {
        let surface = driver.surfaces.get(surface)?;
        driver.check_current(surface.origin.context, "surface")?;
        resource.set(Resource::of(surface.array))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuSurfObjectDestroy(surface: Handle) -> Status {
    cleanup_call("cuSurfObjectDestroy", |driver| {
        driver.check_current(driver.surfaces.get(surface)?.origin.context, "surface")?;
        driver.surfaces.remove(surface).map(drop)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuTexObjectCreate(
    texture: Out<Handle>,
    resource: In<Resource>,
    sampler: In<Sampler>,
    view: usize,
) -> Status {
    call("cuTexObjectCreate", |driver| {
        if view != 0 {
            return Err(unmodelled("resource views"));
        }
        let (resource, sampler) = (resource.get()?, sampler.get()?);
        let array = resource.checked_array(driver)?;
        sampler.validate(array.format)?;
        let origin = Origin::new(array.origin.context);
        texture.set_with(|| {
            Ok(driver.textures.insert(Texture {
                origin,
                array: resource.array,
                sampler,
            }))
        })
    })
}

fn current_texture(driver: &Driver, handle: Handle) -> Result<Texture> {
    let texture = driver.textures.get(handle)?;
    driver
        .check_current(texture.origin.context, "texture")
        .map(|()| *texture)
}

#[unsafe(no_mangle)]
extern "C" fn cuTexObjectGetResourceDesc(resource: Out<Resource>, texture: Handle) -> Status {
    call("cuTexObjectGetResourceDesc", |driver| {
        resource.set(Resource::of(current_texture(driver, texture)?.array))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuTexObjectGetTextureDesc(sampler: Out<Sampler>, texture: Handle) -> Status {
    call("cuTexObjectGetTextureDesc", |driver| {
        sampler.set(current_texture(driver, texture)?.sampler)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuTexObjectDestroy(texture: Handle) -> Status {
    cleanup_call("cuTexObjectDestroy", |driver| {
        current_texture(driver, texture)?;
        driver.textures.remove(texture).map(drop)
    })
}
