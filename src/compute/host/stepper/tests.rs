//! Programs that no closure could spell, against one element at a time.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::compute::ir::{BinaryOp, Id, Instruction, UnaryOp};

const SCALARS: [f32; 2] = [0.75, -1.25];

/// Starts with two inputs and two constants, and ends with its result.
fn program(ops: impl IntoIterator<Item = Op>) -> Program {
    let leaves = [Op::Input(0), Op::Constant(0), Op::Input(1), Op::Constant(1)];
    let ops = leaves.into_iter().chain(ops);
    let instructions: Vec<_> = ops.map(|op| Instruction { ty: Type::F32, op }).collect();
    Program {
        inputs: vec![Type::F32; 2],
        constants: vec![Type::F32; 2],
        result: Id(instructions.len() - 1),
        instructions,
        output: Type::F32,
    }
}

fn reference(program: &Program, inputs: [f32; 2]) -> f32 {
    let mut values = Vec::<f32>::new();
    for instruction in program.instructions() {
        values.push(match instruction.op {
            Op::Input(slot) => inputs[slot],
            Op::Constant(position) => SCALARS[position],
            Op::Binary(BinaryOp::Add, a, b) => values[a.0] + values[b.0],
            Op::Binary(BinaryOp::Sub, a, b) => values[a.0] - values[b.0],
            Op::Binary(BinaryOp::Mul, a, b) => values[a.0] * values[b.0],
            Op::Binary(BinaryOp::Div, a, b) => values[a.0] / values[b.0],
            Op::Unary(UnaryOp::Abs, a) => values[a.0].abs(),
            op => unreachable!("{op:?}"),
        });
    }
    values[program.result().0]
}

fn check(program: &Program, len: usize) {
    let constants = SCALARS.map(|value| Constant::new(Type::F32, value.to_bits().into()));
    let stepper = Stepper::new(program, &constants);
    let [x, y] = [0.37, 1.9].map(|step| {
        (0..len)
            .map(|i| (i as f32 * step).cos())
            .collect::<Vec<_>>()
    });
    let mut inputs: Inputs = [ptr::null(); _];
    (inputs[0], inputs[1]) = (x.as_ptr().cast(), y.as_ptr().cast());
    for isa in Isa::best().and_narrower() {
        let mut out = vec![7f32; len + 1];
        // SAFETY: the inputs and the output are separate arrays of at least `len` `f32`.
        unsafe { stepper.run(isa, &inputs, out.as_mut_ptr().cast(), len) };
        assert_eq!(out.pop(), Some(7.0));
        for (i, found) in out.into_iter().enumerate() {
            let expected = reference(program, [x[i], y[i]]);
            let same = found.to_bits() == expected.to_bits() || found.is_nan() && expected.is_nan();
            assert!(same, "{isa:?}, element {i}: {found}, not {expected}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_program_gives_the_bits_of_plain_arithmetic(
        choices in prop::collection::vec((0..5usize, 1..5usize, 1..12usize, any::<bool>()), 0..16),
        len in prop::sample::select(vec![0, 1, 11, 128, 139, 651]),
    ) {
        use BinaryOp::{Add, Div, Mul, Sub};
        let ops = (4usize..).zip(choices).map(|(at, (op, near, far, swap))| {
            let (a, b) = (Id(at - near), Id(at.saturating_sub(far)));
            let (a, b) = if swap { (b, a) } else { (a, b) };
            let binary = [Add, Sub, Mul, Div].get(op);
            binary.map_or(Op::Unary(UnaryOp::Abs, a), |&op| Op::Binary(op, a, b))
        });
        check(&program(ops), len);
    }
}

#[test]
fn blocks_shrink_to_hold_many_values_at_once() {
    for (alive, len) in [(300, 150), (20_000, 3)] {
        let terms = (0..alive).map(|i| Op::Binary(BinaryOp::Add, Id(3 + i), Id(2)));
        let sums = (0..alive).map(|i| Op::Binary(BinaryOp::Add, Id(3 + alive + i), Id(4 + i)));
        let program = program(terms.chain(sums));
        check(&program, len);
        let stepper = Stepper::new(&program, &[Constant::new(Type::F32, 0); 2]);
        assert!(stepper.scratch_lines * size_of::<Line>() < 128 << 10);
    }
}
