//! Expressions and reductions. The suite is written once, and runs on every backend.

mod accuracy;
#[path = "../../examples/backend.rs"]
mod backend;
mod cases;
#[path = "../common/mod.rs"]
mod common;
mod division;
mod elementwise;
mod engine;
mod errors;
mod functions;
mod host;
mod interpreted;
mod launcher;
mod lowering;
mod numbers;
mod numerics;
mod reductions;
mod semantics;

/// Makes a module that runs every generic test on a device, given as an `Option`.
macro_rules! compute_suite {
    ($name:ident, $device:expr) => {
        compute_suite! { @tests $name, $device;
            semantics: integers_wrap_and_never_trap
                floats_follow_ieee_and_min_max_keep_nan
                functions_match_the_maths_library
                exp_and_tanh_saturate_exactly
                casts_behave_as_rusts_as
                any_nonzero_byte_is_true
                half_floats_round_once_on_store;
            functions: further_functions_match_std
                exact_functions_have_the_bits_of_std
                powi_keeps_the_sign_and_range_of_any_power
                bits_are_those_in_memory
                integer_functions_match_std;
            numbers: doubles_round_once_to_sixteen_bits
                wide_integers_round_once_to_sixteen_bits
                products_leave_the_range_only_at_the_end
                products_keep_zeros_infinities_and_nan;
            elementwise: mixed_zips_match_the_reference_on_any_layout
                in_place_maps_match_the_reference_on_any_layout
                every_tail_length_and_alignment_is_right
                four_inputs_broadcast_together
                halves_of_one_buffer_can_be_input_and_output
                deep_expressions_compute_shared_parts_once
                nested_reuse_keeps_its_variables_apart
                empty_and_rank_zero_operands_work;
            reductions: integer_reductions_match_the_reference_on_any_layout
                float_reductions_match_the_reference_on_any_layout
                long_reductions_find_the_first_extreme_or_nan
                narrow_types_wrap_or_accumulate_widely
                float_sums_are_accurate_and_repeatable
                fused_reductions_broadcast_and_see_the_index
                scalars_feed_the_next_expression
                empty_sums_and_products_are_their_identities;
            numerics: example_layers_match_their_definitions
                examples_keep_what_sixteen_bits_cannot_hold
                example_solver_converges_and_stays_there
                example_matmul_matches_plain_loops;
            errors: shapes_that_do_not_broadcast_leave_the_output_untouched
                reductions_refuse_missing_axes_and_empty_extremes
                an_argument_of_another_closure_is_refused;
        }
    };
    (@tests $name:ident, $device:expr; $($file:ident: $($test:ident)+;)+) => {
        mod $name {
            #[allow(unused_imports)]
            use super::*;

            $($(
                #[test]
                fn $test() -> devbuf::Result<()> {
                    $device.map_or(Ok(()), |device| $crate::$file::$test(&device))
                }
            )+)+

            #[test]
            fn passes_the_conformance_suite() {
                if let Some(device) = $device {
                    devbuf::conformance::compute(&device);
                    devbuf::conformance::maths(&device);
                    devbuf::conformance::numbers(&device);
                }
            }
        }
    };
}

compute_suite!(cpu, Some(devbuf::prelude::Cpu::new()));
compute_suite!(cpu_portable, Some(devbuf::prelude::Cpu::new().portable()));

/// The example interprets simplified kernels, and has the subnormals that lavapipe lacks.
#[test]
fn the_example_backend_conforms_and_keeps_special_values() -> devbuf::Result<()> {
    let device = backend::Fenced::default();
    semantics::floats_follow_ieee_and_min_max_keep_nan(&device)?;
    semantics::functions_match_the_maths_library(&device)?;
    functions::further_functions_match_std(&device)?;
    functions::exact_functions_have_the_bits_of_std(&device)?;
    functions::powi_keeps_the_sign_and_range_of_any_power(&device)?;
    backend::main()
}

mod gpu;
