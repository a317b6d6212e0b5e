//! Arrays, surfaces and textures.

use std::ptr::{null, null_mut};

use cudarc::driver::sys::CUaddress_mode::*;
use cudarc::driver::sys::CUfilter_mode::*;
use cudarc::driver::sys::{self, CUarray_format, CUmemorytype};

use crate::support::{Gpu, assert_caught, live, ok};

const SOURCE: &str = r#"
#define KERNEL(name) extern "C" __global__ void name(float *out, const unsigned long long *in)
KERNEL(negate) {
    int x = 4 * threadIdx.x, y = blockIdx.x;
    surf2Dwrite(-surf2Dread<float>(in[0], x, y), in[0], x, y);
}
KERNEL(sample) {
    const float xs[] = {0.125f, 0.25f, 1.125f, -0.375f};
    out[threadIdx.x] = tex2D<float>(in[0], xs[threadIdx.x], 0.75f);
}"#;

/// The driver's descriptors start out as zeros.
fn zeroed<T>(fill: impl FnOnce(*mut T)) -> T {
    let mut descriptor = std::mem::MaybeUninit::zeroed();
    fill(descriptor.as_mut_ptr());
    // SAFETY: these are C structs, and `fill` sets each enum that has no zero variant.
    unsafe { descriptor.assume_init() }
}

#[test]
fn a_texture_sees_what_a_surface_wrote() {
    let gpu = Gpu::take();
    let Some(module) = gpu.compile(SOURCE) else {
        return;
    };
    let (mut array, mut surface, objects) = (null_mut(), 0, live(c"all"));
    let descriptor = sys::CUDA_ARRAY3D_DESCRIPTOR {
        Width: 4,
        Height: 2,
        Depth: 0,
        Format: CUarray_format::CU_AD_FORMAT_FLOAT,
        NumChannels: 1,
        Flags: sys::CUDA_ARRAY3D_SURFACE_LDST,
    };
    ok!(cuArray3DCreate_v2(&mut array, &descriptor));
    let pitched = [[1f32, 2.0, 3.0, 4.0, 99.0], [5.0, 6.0, 7.0, 8.0, 99.0]];
    // SAFETY: the pointer is to a zeroed descriptor.
    let mut copy = zeroed(|copy: *mut sys::CUDA_MEMCPY3D| unsafe {
        (*copy).srcMemoryType = CUmemorytype::CU_MEMORYTYPE_HOST;
        (*copy).dstMemoryType = CUmemorytype::CU_MEMORYTYPE_ARRAY;
    });
    (copy.srcHost, copy.srcPitch, copy.dstArray) = (pitched.as_ptr().cast(), 20, array);
    (copy.WidthInBytes, copy.Height, copy.Depth) = (16, 2, 1);
    ok!(cuMemcpy3DAsync_v2(&copy, gpu.stream.cu_stream()));

    let mut resource: sys::CUDA_RESOURCE_DESC = zeroed(|_| ());
    resource.res.array.hArray = array;
    ok!(cuSurfObjectCreate(&mut surface, &resource));
    gpu.run::<u64, f32>(&module, "negate", [2, 4], &[surface], 1)
        .unwrap();

    for (filter, address_mode, expected) in [
        (
            CU_TR_FILTER_MODE_POINT,
            CU_TR_ADDRESS_MODE_WRAP,
            [-5.0, -6.0, -5.0, -7.0],
        ),
        (
            CU_TR_FILTER_MODE_POINT,
            CU_TR_ADDRESS_MODE_MIRROR,
            [-5.0, -6.0, -8.0, -6.0],
        ),
        (
            CU_TR_FILTER_MODE_POINT,
            CU_TR_ADDRESS_MODE_BORDER,
            [-5.0, -6.0, 0.0, 0.0],
        ),
        (
            CU_TR_FILTER_MODE_LINEAR,
            CU_TR_ADDRESS_MODE_CLAMP,
            [-5.0, -5.5, -8.0, -5.0],
        ),
    ] {
        let (mut sampler, mut texture) = (zeroed::<sys::CUDA_TEXTURE_DESC>(|_| ()), 0);
        (sampler.filterMode, sampler.addressMode) = (filter, [address_mode; 3]);
        sampler.flags = sys::CU_TRSF_NORMALIZED_COORDINATES;
        ok!(cuTexObjectCreate(&mut texture, &resource, &sampler, null()));
        assert_eq!(
            gpu.run::<u64, f32>(&module, "sample", [1, 4], &[texture], 4)
                .unwrap(),
            expected
        );
        ok!(cuTexObjectDestroy(texture));
    }

    assert_caught("outside the surface", || {
        gpu.run::<u64, f32>(&module, "negate", [3, 4], &[surface], 1)
    });
    ok!(cuSurfObjectDestroy(surface));
    ok!(cuArrayDestroy(array));
    assert_eq!(live(c"all"), objects);
}
