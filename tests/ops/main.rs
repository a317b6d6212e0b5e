//! What `ops` promises beyond its values, which tests/numpy checks.

#[path = "../common/mod.rs"]
mod common;
mod errors;
mod numbers;
mod outside;
mod random;

use devbuf::prelude::*;

/// Makes a module that runs the suite on a device, given as an `Option`.
macro_rules! suite {
    ($name:ident, $device:expr) => {
        mod $name {
            use super::*;

            suite! { @tests $device;
                errors: bad_input_is_named_and_writes_nothing huge_results_are_refused;
                numbers: long_running_totals_stay_accurate
                    a_running_product_survives_what_its_parts_would_not
                    extreme_floats_give_what_numpy_does
                    any_element_type_moves_whole
                    long_rows_sort_by_every_byte_and_keep_ties_in_order;
                random: draws_have_the_same_bits_as_on_one_thread;
            }

            #[test]
            fn passes_the_conformance_suite() {
                if let Some(device) = $device {
                    devbuf::conformance::ops(&device);
                }
            }
        }
    };
    (@tests $device:expr; $($file:ident: $($test:ident)+;)+) => {$($(
        #[test]
        fn $test() -> Result<()> {
            $device.map_or(Ok(()), |device| $crate::$file::$test(&device))
        }
    )+)+};
}

suite!(cpu, Some(Cpu::new().with_threads(5)));
suite!(vulkan, common::or_skip(devbuf_vulkan::Vulkan::new(0)));
#[cfg(feature = "opencl")]
suite!(opencl, common::or_skip(OpenCl::new(0)));
#[cfg(feature = "cuda")]
suite!(
    cuda,
    common::or_skip(devbuf::cuda::Compiler::new().and(Cuda::new(0)))
);

/// Picks an amount of work. The stand-in and oclgrind interpret their kernels.
fn scaled<D: Device>(natively: usize, interpreted: usize) -> usize {
    let is_set = |variable| std::env::var_os(variable).is_some();
    match D::DEVICE_TYPE {
        DeviceType::CUDA if is_set("DEVBUF_CUDA_STAND_IN") => interpreted,
        DeviceType::OPENCL if is_set("DEVBUF_OCLGRIND") => interpreted,
        _ => natively,
    }
}
