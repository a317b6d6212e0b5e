//! The target whose values are numbers. All of it is inlined into a loop over a run of instances.
//!
//! A debug build leaves the large pieces as calls, here and in `support`. It reuses no stack slot, so
//! a long kernel would otherwise need megabytes of stack.

use std::cell::Cell;
use std::hint::assert_unchecked;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::element;
use super::instances::{Instances, Manner};
use super::lanes::Lanes;
use super::stencil::Interior;
use crate::compute::host::Register;
use crate::compute::ir::{BinaryOp, Type};
use crate::kernel::fault::{Failure, Fault};
use crate::kernel::signature::{Kind, Parameter, Signature};
use crate::kernel::support::fold::{Fold, Foldable};
use crate::kernel::support::parts::Parts;
use crate::kernel::support::scalar::{Numeric, Scalar, Whole};
use crate::kernel::support::target::{Kernel, Machine, Place, Scope, Size, Target};
use crate::kernel::support::value::{Arithmetic, Value};
use crate::simd::{CACHE_LINE, Line, READ_AHEAD, Simd, Streaming, prefetch_all, stream};

/// How many coordinates the loop keeps a copy of.
const NEAR_AXES: usize = 4;
const UNROLLED: usize = 8;
/// The instances whose results are streamed together.
const STREAMED: usize = 64;

/// Room for that many results of the widest type.
type Results = [Line; STREAMED * 16 / CACHE_LINE];

/// Runs a kernel's body for each instance, and gives whether any went wrong.
///
/// # Safety
/// The instances are [valid](Instances) for `K`, and are as `manner` says. `out` is where the first
/// `&mut T` starts, as a pointer that the compiler knows nothing else to alias.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) unsafe fn run_body<K: Kernel, I: Simd>(
    instances: &Instances<'_>,
    out: *mut u8,
    manner: Manner,
) -> bool {
    let mut near = [0; NEAR_AXES];
    for (axis, coordinate) in near.iter_mut().enumerate() {
        *coordinate = instances.position.get(axis).copied().unwrap_or(0);
    }
    let streams = manner.can_stream && instances.streams;
    let mut results = MaybeUninit::<Results>::uninit();
    if streams {
        results = MaybeUninit::zeroed();
    }
    let host = Host::<I> {
        signature: K::SIGNATURE,
        manner,
        has_atomics: const { K::SIGNATURE.has_atomics() },
        output: const { K::SIGNATURE.first_output() },
        out,
        results: streams.then_some(results.as_mut_ptr().cast()),
        instances,
        near: &near,
        instance: Cell::new(0),
        element: Cell::new(out),
        has_started: Cell::new(false),
        has_failed: Cell::new(false),
        has_any_failed: Cell::new(false),
        isa: PhantomData,
    };
    let _streaming = streams.then(|| Streaming);
    K::run(&host);
    host.has_any_failed.get()
}

/// Its first fields are constants once it is inlined.
struct Host<'a, I> {
    signature: &'static Signature,
    manner: Manner,
    has_atomics: bool,
    /// The slot of the first `&mut T` and the size of its elements, and then where they start.
    output: (usize, usize),
    out: *mut u8,
    /// Initialised [`Results`], if those elements are streamed.
    results: Option<*mut u8>,
    /// They are valid.
    instances: &'a Instances<'a>,
    /// A copy of the first coordinates, which the compiler knows that no store changes.
    near: &'a [usize; NEAR_AXES],
    instance: Cell<usize>,
    /// The instance's element of that output, or its place in the results.
    element: Cell<*mut u8>,
    has_started: Cell<bool>,
    has_failed: Cell<bool>,
    has_any_failed: Cell<bool>,
    isa: PhantomData<I>,
}

#[derive(Clone, Copy)]
pub(in crate::kernel) struct Memory {
    is_first_output: bool,
    first: *mut u8,
    step: isize,
    ty: Type,
}

/// A code is passed in a register, where a `Fault` would be stored before each check.
#[cold]
#[inline(never)]
fn note(first: &Cell<Option<Failure>>, code: u32, number: u64) {
    first.set(
        first
            .get()
            .or(Fault::from_code(code).map(|fault| Failure(fault, number))),
    );
}

#[inline(always)]
fn value<S: Scalar, X: Arithmetic<Node = ()>>(number: S::Register) -> Value<S, X> {
    Value::beside((), number)
}

impl<I: Simd> Host<'_, I> {
    /// An address, and how many parts after it the element starts.
    #[inline(always)]
    fn locate<V: Parts<Self>>(&self, memory: Memory, offset: i64) -> (*mut u8, isize) {
        let elements = self.instance.get() as isize * memory.step + offset as isize;
        match memory.is_first_output {
            true => (self.element.get(), 0),
            false => (memory.first, elements * V::PARTS as isize),
        }
    }

    /// The first instance's position along `axis`, or 0.
    #[inline(always)]
    fn coordinate(&self, axis: usize) -> usize {
        let found = self.near.get(axis).or(self.instances.position.get(axis));
        found.copied().unwrap_or(0)
    }

    #[inline(always)]
    fn interior(&self) -> Interior {
        let (mut axes, mut rest) = ([None; _], self.manner.probed);
        for axis in &mut axes {
            let slot = rest.trailing_zeros() as usize;
            if let Some(Kind::Array(rank @ 1..)) =
                self.signature.parameters.get(slot).map(|it| it.kind)
            {
                *axis = Some(self.instances.slots[slot].shape[rank - 1]);
            }
            rest &= rest.wrapping_sub(1);
        }
        let origin = self.coordinate(self.signature.axes.saturating_sub(1));
        Interior::new(self.instances.len, origin, axes)
    }

    /// Starts loading the input elements of some later instances.
    #[inline(always)]
    fn prefetch(&self, instance: usize) {
        for (parameter, slot) in self.signature.parameters.iter().zip(self.instances.slots) {
            if matches!(parameter.kind, Kind::Element) {
                let size = parameter.loop_format().size();
                prefetch_all::<true>(
                    slot.first.wrapping_add(instance * size + READ_AHEAD),
                    STREAMED * size,
                );
            }
        }
    }

    /// # Safety
    /// `V` is the parameter's type, and `offset` is within the instance's part.
    #[inline(always)]
    unsafe fn get<V: Parts<Self>>(&self, memory: Memory, offset: i64) -> V {
        let ((first, at), mut found) = (self.locate::<V>(memory, offset), V::zeros(self));
        // SAFETY: the caller's promise, and the instances are valid.
        unsafe {
            *found.part(0) = value(element::load(memory.ty, first, at));
            if const { V::PARTS == 2 } {
                *found.part(1) = value(element::load(memory.ty, first, at + 1));
            }
        }
        found
    }

    /// # Safety
    /// As for [`get`](Self::get), and the parameter is one that is written.
    #[inline(always)]
    unsafe fn set<V: Parts<Self>>(&self, memory: Memory, offset: i64, mut new: V) {
        let (first, at) = self.locate::<V>(memory, offset);
        // SAFETY: the caller's promise, and the instances are valid.
        unsafe {
            element::store(memory.ty, first, at, new.part(0).number());
            if const { V::PARTS == 2 } {
                element::store(memory.ty, first, at + 1, new.part(1).number());
            }
        }
    }
}

/// A closure can have an attribute only as an argument.
#[inline(always)]
fn inlined<F: Fn(usize, *mut u8)>(closure: F) -> F {
    closure
}

impl<I: Simd> Arithmetic for Host<'_, I> {
    const IS_HOST: bool = true;
    const FMA: bool = I::FMA;
    type Node = ();

    #[inline(always)]
    fn node(&self) {}

    #[inline(always)]
    fn takes_shortcuts(&self) -> bool {
        self.manner.takes_shortcuts
    }

    #[inline(always)]
    fn accept<R>(&self, (result, is_right): (R, bool)) -> R {
        self.has_failed.set(self.has_failed.get() | !is_right);
        result
    }
}

impl<I: Simd> Target for Host<'_, I> {}

impl<I: Simd> Machine for Host<'_, I> {
    type Memory = Memory;

    #[inline(always)]
    fn parameter(&self, slot: usize) -> Parameter {
        self.signature.parameters[slot]
    }

    #[inline(always)]
    fn memory(&self, slot: usize) -> Memory {
        let (parameter @ Parameter { kind, .. }, own) =
            (self.parameter(slot), &self.instances.slots[slot]);
        Memory {
            is_first_output: slot == self.output.0,
            first: own.first,
            step: match kind {
                Kind::Row | Kind::RowMut => own.step,
                _ => kind.is_element().into(),
            },
            ty: parameter.loop_format().ty,
        }
    }

    #[inline(always)]
    fn axis(&self, slot: usize, axis: usize) -> (Size<Self>, Value<isize, Self>) {
        let own = &self.instances.slots[slot];
        let rank = self.parameter(slot).kind.own_rank();
        let is_unit = self.manner.is_dense && axis + 1 == rank;
        if self.manner.is_dense && self.is_stencil() && axis + 1 < rank {
            // SAFETY: dense instances have no empty outer axis.
            unsafe { assert_unchecked(own.shape[axis] > 0) };
        }
        (
            value(own.shape[axis] as u64),
            value(if is_unit { 1 } else { own.strides[axis] as i64 }),
        )
    }

    #[inline(always)]
    fn scalar<S: Scalar>(&self, slot: usize, part: usize) -> Value<S, Self> {
        value(Register::from_raw(self.instances.slots[slot].bits[part]))
    }

    #[inline(always)]
    fn each(&self, instance: impl Fn()) {
        // What is streamed must not be touched again.
        assert!(!self.has_started.replace(true), "a kernel has one `each`");
        let (len, size, mut start) = (self.instances.len, self.output.1, 0);
        let run = inlined(
            #[inline(always)]
            |at, element| {
                self.instance.set(at);
                self.element.set(element);
                self.has_failed.set(false);
                instance();
                self.has_any_failed
                    .set(self.has_any_failed.get() | self.has_failed.get());
            },
        );
        // A processor soon takes one instruction's scattered updates to depend on each other.
        while self.manner.is_unrolled && start + UNROLLED <= len {
            for lane in 0..UNROLLED {
                let at = start + lane;
                run(at, self.out.wrapping_add(at * size));
            }
            start += UNROLLED;
        }
        let interior = self.interior();
        while start < len {
            let out = self.out.wrapping_add(start * size);
            let (first, most) = match self.results {
                Some(results) => (results, STREAMED - out.addr() % CACHE_LINE / size),
                None => (out, len),
            };
            let (end, is_inside) = interior.stretch(start);
            let count = Ord::min(end - start, most);
            // SAFETY: there is an element for each of `count`, or else their size is 0.
            let element = |at: usize| unsafe { first.add(at * size) };
            if is_inside {
                for at in 0..count {
                    // SAFETY: the instance is in a stretch that is inside.
                    unsafe { interior.assume_neighbours(start + at) };
                    run(start + at, element(at));
                }
            } else {
                for at in 0..count {
                    run(start + at, element(at));
                }
            }
            if self.results.is_some() {
                self.prefetch(start);
                // SAFETY: the output is exclusive, and `run_body` finishes the streaming.
                unsafe { stream::<I>(out, first, count * size) };
            }
            start += count;
        }
    }

    #[inline(always)]
    fn position(&self, axis: Size<Self>) -> Size<Self> {
        let (all, named) = (self.instances.position, self.signature.axes);
        if axis.number() >= named as u64
            && !self
                .require(axis, value(all.len() as u64), Fault::Axis)
                .number()
        {
            return value(0);
        }
        let axis = axis.number() as usize;
        let first = self.coordinate(axis);
        let along = if self.manner.is_dense && named > 0 {
            named - 1
        } else {
            self.instances.axis
        };
        value(
            (first
                + if axis == along {
                    self.instance.get()
                } else {
                    0
                }) as u64,
        )
    }

    #[inline(always)]
    fn is_stencil(&self) -> bool {
        self.manner.probed != 0
    }

    #[inline(always)]
    fn require(&self, index: Size<Self>, len: Size<Self>, fault: Fault) -> Value<bool, Self> {
        let fits = index.number() < len.number();
        if !fits {
            if !self.manner.is_hasty {
                note(self.instances.failure, fault.code(), index.number());
            }
            self.has_failed.set(true);
        }
        value(fits)
    }

    #[inline(always)]
    unsafe fn load<V: Parts<Self>>(&self, place: Place<Self>, default: V) -> V {
        match place.is_valid.number() {
            // SAFETY: the caller's promise, for a valid place.
            true => unsafe { self.get(place.memory, place.offset.number()) },
            false => default,
        }
    }

    #[inline(always)]
    unsafe fn store<V: Parts<Self>>(&self, place: Place<Self>, new: V) {
        if place.is_valid.number() {
            // SAFETY: the caller's promise, for a valid place.
            unsafe { self.set(place.memory, place.offset.number(), new) }
        }
    }

    /// No other thread has this copy of the array.
    #[inline(always)]
    unsafe fn combine<S: Numeric>(&self, place: Place<Self>, op: BinaryOp, other: Value<S, Self>) {
        if place.is_valid.number() {
            // SAFETY: the caller's promise, for a valid place.
            unsafe {
                let old: Value<S, Self> = self.get(place.memory, place.offset.number());
                let new = element::combine(op, old.number(), other.number());
                self.set(place.memory, place.offset.number(), value::<S, Self>(new));
            }
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn across<F: Fold, V: Foldable<F, Self>, const N: usize>(
        &self,
        len: Size<Self>,
        likely: [Size<Self>; N],
        term: impl Fn(Size<Self>) -> V,
    ) -> V {
        Lanes::new(self, len, likely, self.has_atomics, self.manner.can_give_up)
            .fold::<I, F, V>(term)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn fill<V: Parts<Self>, const READS: bool, const N: usize>(
        &self,
        memory: Memory,
        (len, stride): (Size<Self>, Value<isize, Self>),
        likely: [Size<Self>; N],
        new: impl Fn(Size<Self>, V) -> V,
    ) {
        Lanes::new(self, len, likely, self.has_atomics, self.manner.can_give_up).fill(
            V::zeros(self),
            #[inline(always)]
            |index| match READS {
                // SAFETY: the caller's promise, and the index is within the row.
                true => new(index, unsafe {
                    self.get(memory, index.number() as i64 * stride.number())
                }),
                false => new(index, V::zeros(self)),
            },
            // SAFETY: as above.
            #[inline(always)]
            |index, value| unsafe { self.set(memory, index as i64 * stride.number(), value) },
        );
    }

    #[inline(always)]
    fn then(&self, condition: Value<bool, Self>) -> bool {
        condition.number()
    }

    #[inline(always)]
    fn otherwise(&self, condition: Value<bool, Self>) -> bool {
        !condition.number()
    }

    #[inline(always)]
    fn leave(&self, _: Scope) -> bool {
        true
    }

    #[inline(always)]
    fn open_block(&self) -> Scope {
        Scope(0)
    }

    #[inline(always)]
    fn open_loop<S: Whole>(&self, range: Option<[Value<S, Self>; 2]>) -> (Scope, Value<S, Self>) {
        (Scope(0), range.map_or(Value::zero(self), |range| range[0]))
    }

    #[inline(always)]
    fn close(&self) {}

    #[inline(always)]
    fn has_failed(&self) -> bool {
        self.has_failed.get()
    }
}
