//! Matrix products. The suite is written once, and runs on every backend.

#![cfg(feature = "ops")]

#[allow(dead_code, reason = "shared with the tests of expressions")]
#[path = "../compute/cases.rs"]
mod cases;
#[path = "../common/mod.rs"]
mod common;
#[cfg(all(feature = "cuda", target_os = "linux"))]
mod cublas;
mod meaning;
#[cfg(feature = "opencl")]
mod opencl_launcher;
#[cfg(target_os = "linux")]
#[path = "../common/process.rs"]
mod process;
mod reference;
#[cfg(all(feature = "cuda", target_os = "linux"))]
#[allow(dead_code, reason = "shared with the tests of CUDA")]
#[path = "../cuda/support.rs"]
mod support;
mod threads;

use devbuf::prelude::*;

/// Makes a module that runs the suite on a device, given as an `Option`.
macro_rules! suite {
    ($name:ident, $device:expr) => {
        suite! { $name, $device;
            any_shapes_and_strides_match_plain_loops
            every_type_is_right_in_every_route
            long_sides_are_cut_without_a_seam
            vectors_lose_their_axis
            no_terms_sum_to_zero
            a_factor_of_zero_hides_its_term
            an_infinity_stays_in_its_row_and_column
            sixteen_bit_floats_round_once
            errors_name_both_shapes_and_write_nothing
        }
    };
    ($name:ident, $device:expr; $($test:ident)+) => {
        mod $name {
            use super::*;
            $(
                #[test]
                fn $test() -> Result<()> {
                    $device.map_or(Ok(()), |device| meaning::$test(&device))
                }
            )+
        }
    };
}

suite!(cpu, Some(Cpu::new()));
suite!(cpu_portable, Some(Cpu::new().portable()));
suite!(vulkan, common::or_skip(devbuf_vulkan::Vulkan::new(0)));
#[cfg(feature = "opencl")]
suite!(opencl, common::or_skip(OpenCl::new(0)));
#[cfg(all(feature = "cuda", target_os = "linux"))]
suite!(cuda, support::gpu_with_compiler());
#[cfg(all(feature = "cuda", target_os = "linux"))]
suite!(
    cuda_without_cublas,
    support::gpu_with_compiler().map(Cuda::without_cublas)
);
