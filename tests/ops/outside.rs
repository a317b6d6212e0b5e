//! A backend that knows nothing of `ops` runs the CPU's code.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use devbuf::compute::kernel::trace;
use devbuf::compute::{Primitive, Reduction, Task};
use devbuf::cpu::Storage;
use devbuf::prelude::*;

/// Host memory, whose address only its own expressions may see.
#[derive(Clone, Debug)]
struct Secretive;

thread_local!(static IS_OPEN: Cell<bool> = const { Cell::new(false) });

fn openly<R>(work: impl FnOnce() -> R) -> R {
    let was_open = IS_OPEN.replace(true);
    (work(), IS_OPEN.set(was_open)).0
}

// SAFETY: everything is passed on to `Cpu`.
unsafe impl Device for Secretive {
    type Storage = Storage;

    const DEVICE_TYPE: DeviceType = DeviceType::EXTENSION;

    fn same_context(&self, _: &Self) -> bool {
        true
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
        Cpu::new().host_address(storage).filter(|_| IS_OPEN.get())
    }
}

// SAFETY: as above.
unsafe impl Compute for Secretive {
    unsafe fn evaluate<T: Primitive, N: Node>(
        &self,
        expr: &Expr<T, N>,
        task: &Task<'_, Self>,
    ) -> Result<()> {
        // SAFETY: the same contract.
        openly(|| unsafe { Cpu::new().evaluate_for(expr, task) })
    }

    unsafe fn reduce<R: Reduction, T: Primitive, N: Node>(
        &self,
        expr: &Expr<T, N>,
        task: &Task<'_, Self>,
    ) -> Result<()> {
        // SAFETY: the same contract.
        openly(|| unsafe { Cpu::new().reduce_for::<R, T, N>(expr, task) })
    }
}

#[test]
fn it_conforms_in_place_or_staged_and_a_trace_says_which() {
    let check = |how: &str| {
        let ((), uses) = trace(|| devbuf::conformance::ops(&Secretive));
        assert!(uses.iter().all(|it| it.source().contains(how)));
        for name in ["`scan`", "`sort`", "`scatter`", "`nonzero`"] {
            assert!(uses.iter().any(|it| it.source().contains(name)), "{name}");
        }
    };
    check("staged through the host");
    openly(|| check("in place"));
}
