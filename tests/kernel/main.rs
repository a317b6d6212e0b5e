//! `#[kernel]`. The suite is written once, and runs on every backend.

#[allow(dead_code, reason = "shared with the tests of expressions")]
#[path = "../compute/cases.rs"]
mod cases;
#[path = "../common/mod.rs"]
mod common;
mod failures;
#[path = "../../examples/kernels/gallery.rs"]
mod gallery;
#[path = "../../examples/kernels/checks.rs"]
mod gallery_checks;
mod generated;
mod handwritten;
mod host;
mod language;
mod parameters;
mod random;
mod released;
mod rows;
mod stencils;

use devbuf::prelude::*;

use common::or_skip;

/// Makes a module that runs the tests in these files on a device, given as an `Option`.
macro_rules! suite {
    ($name:ident, $device:expr; $($file:ident: $($test:ident)+;)*) => {
        mod $name {
            use super::*;

            suite! { @tests $device;
                language: loops_and_jumps_behave_as_in_rust
                    tuples_and_arrays_are_values
                    short_circuits_skip_their_right_side
                    arithmetic_never_traps
                    helpers_take_generics_constants_and_references
                    a_result_or_a_constant_is_no_variable
                    functions_match_those_of_expressions
                    complex_numbers_match_num_complex
                    sixteen_bit_floats_round_only_on_store;
                parameters: elements_and_arrays_take_any_strides
                    sixteen_parameters_are_scalars_or_buffers
                    positions_follow_the_shape_not_the_memory
                    atomics_combine_with_what_was_there
                    bools_and_sizes_are_passed
                    nothing_runs_for_an_empty_shape;
                rows: rows_take_any_length_and_strides
                    an_empty_across_gives_its_identity
                    effects_outside_closures_happen_once
                    instances_may_part_ways_around_across
                    a_closure_may_skip_what_a_shorter_row_lacks;
                stencils: neighbours_are_checked_against_each_array
                    a_missing_row_fails_a_stencil;
                failures: mismatches_name_the_parameter_and_write_nothing
                    an_index_out_of_range_names_its_cause
                    a_failure_ends_endless_loops
                    a_failure_in_one_lane_fails_the_launch
                    other_faults_name_their_cause;
                random: random_kernels_agree_with_plain_rust;
                $($file: $($test)+;)*
            }

            #[test]
            fn the_gallery_matches_plain_loops() -> Result<()> {
                let checks = |device| gallery_checks::all().iter().try_for_each(|(_, check)| check(&device));
                $device.map_or(Ok(()), checks)
            }

            #[test]
            fn passes_the_conformance_suite() {
                if let Some(device) = $device {
                    devbuf::conformance::kernels(&device);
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

/// With what is true only of generated kernels.
macro_rules! generated_suite {
    ($name:ident, $device:expr) => {
        suite! { $name, or_skip($device);
            generated: new_lengths_and_scalars_compile_nothing
                no_name_of_the_users_enters_the_source
                code_that_would_race_is_refused;
        }
    };
}

suite!(cpu, Some(Cpu::new()););
suite!(cpu_portable, Some(Cpu::new().portable()););
suite!(staged, Some(released::Released););
generated_suite!(vulkan, devbuf_vulkan::Vulkan::new(0));
#[cfg(feature = "opencl")]
generated_suite!(opencl, OpenCl::new(0));
#[cfg(feature = "cuda")]
generated_suite!(cuda, devbuf::cuda::Compiler::new().and(Cuda::new(0)));
