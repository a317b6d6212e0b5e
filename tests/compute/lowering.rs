//! What a backend outside the crate sees: the programs, keys and errors of the public API.

use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use devbuf::compute::ir::{BinaryOp, Constant, Op, Program, Type};
use devbuf::compute::{Primitive, ProgramKey, Reduction, Task};
use devbuf::cpu::Storage;
use devbuf::prelude::*;

type Lowered = (Program, Vec<Constant>, ProgramKey);

/// Host memory in a context of its own, which keeps the last expression that it ran.
#[derive(Clone, Debug, Default)]
struct Recorder(Arc<Mutex<Option<Lowered>>>);

// SAFETY: everything is passed on to `Cpu`.
unsafe impl Device for Recorder {
    type Storage = Storage;

    const DEVICE_TYPE: DeviceType = DeviceType::EXTENSION;

    fn same_context(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn allocate(&self, bytes: usize) -> Result<Storage> {
        Cpu::new().allocate(bytes)
    }

    unsafe fn write(&self, storage: &Storage, offset: usize, bytes: &[u8]) -> Result<()> {
        // SAFETY: the same contract.
        unsafe { Cpu::new().write(storage, offset, bytes) }
    }

    unsafe fn read(
        &self,
        storage: &Storage,
        offset: usize,
        bytes: &mut [MaybeUninit<u8>],
    ) -> Result<()> {
        // SAFETY: the same contract.
        unsafe { Cpu::new().read(storage, offset, bytes) }
    }

    fn host_address(&self, storage: &Storage) -> Option<NonNull<u8>> {
        Cpu::new().host_address(storage)
    }
}

// SAFETY: as above.
unsafe impl Compute for Recorder {
    unsafe fn evaluate<T: Primitive, N: Node>(
        &self,
        expr: &Expr<T, N>,
        task: &Task<'_, Self>,
    ) -> Result<()> {
        let ((program, constants), (key, same_constants)) = (task.lower(expr), task.key(expr));
        assert_eq!(constants, same_constants);
        *self.0.lock().unwrap() = Some((program, constants, key));
        // SAFETY: the same contract.
        unsafe { Cpu::new().evaluate_for(expr, task) }
    }

    unsafe fn reduce<R: Reduction, T: Primitive, N: Node>(
        &self,
        expr: &Expr<T, N>,
        task: &Task<'_, Self>,
    ) -> Result<()> {
        // SAFETY: the same contract.
        unsafe { Cpu::new().reduce_for::<R, T, N>(expr, task) }
    }
}

fn lowered<T: Primitive, U: Primitive, N: Node>(
    f: impl FnOnce(devbuf::compute::Arg<T, 0>) -> Expr<U, N>,
) -> Lowered {
    let device = Recorder::default();
    Buffer::zeros(&device, &[1]).unwrap().map(f).unwrap();
    device.0.lock().unwrap().take().unwrap()
}

#[test]
fn a_backend_on_host_memory_passes_the_conformance_suite() {
    devbuf::conformance::compute(&Recorder::default());
}

#[test]
fn scalars_are_arguments_whose_values_never_change_the_program() {
    let affine = |a: f32, b: f32| lowered::<f32, _, _>(|x| x * a + b);
    let ((program, constants, key), (equal, _, equal_key)) = (affine(2.0, 3.0), affine(1.0, 1.0));
    assert_eq!((&program, key), (&equal, equal_key));
    assert_eq!(program.constants(), [Type::F32; 2]);
    let bytes: Vec<_> = constants.iter().map(Constant::as_bytes).collect();
    assert_eq!(bytes, [2f32.to_ne_bytes(), 3f32.to_ne_bytes()]);
}

#[test]
fn trees_of_one_type_with_different_programs_have_different_keys() {
    let (one, other) = (constant(1), constant(1));
    let by_constant = [one, other].map(|last| lowered::<i32, _, _>(|x| x * one + last));
    let by_variable = [0, 1]
        .map(|which| lowered::<i32, _, _>(|x| x.reuse(|a| (-a).reuse(|b| [a, b][which] + b))));
    for [(program, _, key), (other_program, _, other_key)] in [by_constant, by_variable] {
        assert_ne!(program, other_program);
        assert_ne!(key, other_key);
    }
}

#[test]
fn a_value_that_is_used_twice_is_one_instruction() {
    let (program, constants, _) = lowered::<f16, _, _>(|x| {
        let a = x + f16::ONE;
        let b = a * a;
        b * b
    });
    assert_eq!((program.instructions().len(), constants.len()), (5, 1));
    let last = program.instructions()[program.result().index()];
    assert!(matches!(last.op, Op::Binary(BinaryOp::Mul, a, b) if a == b));
    assert_eq!(
        (program.inputs(), last.ty, program.output()),
        (&[Type::F16][..], Type::F32, Type::F16)
    );
}

#[test]
fn operands_from_two_contexts_are_refused_before_anything_is_written() -> Result<()> {
    let mut here = Buffer::from_slice(&Recorder::default(), &[1, 2])?;
    let there = Buffer::from_slice(&Recorder::default(), &[3, 4])?;
    let errors = [
        there.map_into(&mut here, |x| x).unwrap_err(),
        here.zip_map_in_place(&there, |a, b| a + b).unwrap_err(),
        here.dot(&there).unwrap_err(),
    ];
    for error in errors {
        assert!(
            matches!(error, Error::Mismatch { .. })
                && error.to_string().contains("another context")
        );
    }
    assert_eq!(here.to_vec()?, [1, 2]);
    Ok(())
}
