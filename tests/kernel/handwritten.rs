//! Safe code that calls the macro's support by hand cannot get rights that it was not given.

use std::any::Any;
use std::sync::OnceLock;

use devbuf::kernel::support::{self as k, Argument, Kind, Parameter, Signature, Target, Value};
use devbuf::prelude::*;

pub struct Misuse;

impl Misuse {
    pub const NONE: u8 = 0;
    pub const READ_WHILE_FILLING: u8 = 1;
    pub const STORE_IN_LANES: u8 = 2;
    pub const LEAVE_LANES: u8 = 3;
    pub const LEAVE_A_BRANCH: u8 = 4;
    const WRITE_AN_INPUT: u8 = 5;
    const WIDER_TYPE: u8 = 6;
    const HIGHER_RANK: u8 = 7;
    const RUN_TWICE: u8 = 8;
}

/// What the first call made.
fn kept<T: Any + Copy + Send + Sync>(make: impl FnOnce() -> T) -> T {
    static FIRST: OnceLock<Box<dyn Any + Send + Sync>> = OnceLock::new();
    let first = FIRST.get_or_init(|| Box::new(make()));
    *first.downcast_ref().unwrap()
}

struct ByHand<const MISUSE: u8>;

impl<const MISUSE: u8> k::Kernel for ByHand<MISUSE> {
    const SIGNATURE: &'static Signature = &Signature {
        name: "by_hand",
        parameters: &[
            Parameter::new::<u32>("out", Kind::RowMut),
            Parameter::new::<u32>("x", Kind::Row),
        ],
        cost: 1,
        has_loops: false,
        has_lanes: true,
        uses_position: false,
        axes: 0,
        has_angles: false,
        may_have_shortcuts: false,
        probed: u32::MAX,
        reads_outputs: true,
        overwritten: 0,
    };

    fn run<X: Target>(cx: &X) {
        let out =
            k::RowMut::<Value<u32, X>, X>::bind(cx, usize::from(MISUSE == Misuse::WRITE_AN_INPUT));
        match MISUSE {
            Misuse::WIDER_TYPE => _ = k::Array::<Value<u64, X>, X, 1>::bind(cx, 1),
            Misuse::HIGHER_RANK => _ = k::Array::<Value<u32, X>, X, 2>::bind(cx, 1),
            _ => {}
        }
        k::each(cx, || {
            if MISUSE == Misuse::LEAVE_A_BRANCH {
                let foreign = kept(|| k::open_block(cx));
                k::then(cx, k::literal(cx, true));
                k::leave(cx, foreign);
            }
            let scope = k::open_block(cx);
            out.lend().fill(cx, [], |j| {
                match MISUSE {
                    Misuse::READ_WHILE_FILLING => _ = out.at(cx, j),
                    Misuse::STORE_IN_LANES => out.lend().set(cx, j, j.cast()),
                    Misuse::LEAVE_LANES => _ = k::leave(cx, scope),
                    _ => {}
                }
                j.cast()
            });
            k::close(cx);
        });
        if MISUSE == Misuse::RUN_TWICE {
            k::each(cx, || {});
        }
    }
}

pub fn run<const MISUSE: u8>(device: &impl Compute) -> Result<Vec<u32>> {
    let (mut out, x) = (
        Buffer::zeros(device, &[3])?,
        Buffer::<u32, _>::zeros(device, &[3])?,
    );
    k::launch::<ByHand<MISUSE>, _>(&mut [
        Argument::writing::<u32>(&mut out),
        Argument::reading(&x),
    ])?;
    out.to_vec()
}

#[test]
#[should_panic(expected = "of another kind")]
fn an_input_cannot_be_bound_as_an_output() {
    _ = run::<{ Misuse::WRITE_AN_INPUT }>(&Cpu::new());
}

#[test]
#[should_panic(expected = "one `each`")]
fn instances_cannot_run_twice() {
    _ = run::<{ Misuse::RUN_TWICE }>(&Cpu::new());
}

#[test]
#[should_panic(expected = "has another type")]
fn a_parameter_cannot_be_bound_as_a_wider_type() {
    _ = run::<{ Misuse::WIDER_TYPE }>(&Cpu::new());
}

#[test]
#[should_panic(expected = "of another kind")]
fn a_parameter_cannot_be_bound_with_another_rank() {
    _ = run::<{ Misuse::HIGHER_RANK }>(&Cpu::new());
}

#[test]
#[should_panic(expected = "not those of the kernel's signature")]
fn a_shared_view_cannot_be_passed_as_an_output() {
    let x = Buffer::<u32, _>::zeros(&Cpu::new(), &[3]).unwrap();
    _ = k::launch::<ByHand<{ Misuse::NONE }>, _>(&mut [
        Argument::reading(&x),
        Argument::reading(&x),
    ]);
}
