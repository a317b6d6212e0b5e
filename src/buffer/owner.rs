//! Values whose drop releases memory that a storage only points to.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::mem;
use std::ptr::{self, NonNull};

/// What keeps an allocation's memory alive, if its storage does not.
pub(crate) enum Owner {
    None,
    Value(Box<dyn Any + Send>),
    /// A C-style resource, held without a further allocation.
    Foreign(Option<Resource>),
}

pub(crate) struct Resource {
    pointer: NonNull<()>,
    release: unsafe fn(NonNull<()>),
}

// SAFETY: `Owner::foreign`'s caller allows release on any thread.
unsafe impl Send for Resource {}
// SAFETY: the only values that are read through a shared reference are `Sync` ones,
// which the reader names in its downcast.
unsafe impl Sync for Owner {}

impl Drop for Resource {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `Owner::foreign`'s caller allows this one call.
        unsafe { (self.release)(self.pointer) }
    }
}

impl Owner {
    /// # Safety
    /// `release(pointer)` may be called once, on any thread.
    #[inline]
    pub(crate) unsafe fn foreign(pointer: NonNull<()>, release: unsafe fn(NonNull<()>)) -> Self {
        Self::Foreign(Some(Resource { pointer, release }))
    }

    /// Takes the keep-alive value out, if it is a `V` that passes the test.
    #[cfg_attr(not(feature = "ndarray"), expect(dead_code))]
    pub(crate) fn take_if<V: Any>(&mut self, test: impl Fn(&V) -> bool) -> Option<V> {
        match self {
            Self::Value(value) if value.downcast_ref().is_some_and(test) => {
                mem::replace(value, Box::new(()))
                    .downcast()
                    .ok()
                    .map(|value| *value)
            }
            _ => None,
        }
    }
}

/// A tensor can be kept alive by another, through code that is not ours, so a loop can make a
/// chain of owners of any length. Beyond this depth links are dropped in turn, not by recursion.
const MAX_DEPTH: usize = 16;

type Links = RefCell<Vec<Box<dyn Any>>>;

// Neither has a destructor, so both last through those of the thread's other variables.
thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    /// Beyond `MAX_DEPTH`, the list in the frame of `unlink_in_turn`.
    static WAITING: Cell<*const Links> = const { Cell::new(ptr::null()) };
}

impl Drop for Owner {
    #[inline]
    fn drop(&mut self) {
        match self {
            Self::None => {}
            Self::Value(value) => unlink(mem::replace(value, Box::new(()))),
            Self::Foreign(resource) => unlink(resource.take()),
        }
    }
}

#[inline]
fn unlink(link: impl Any) {
    struct Restore(usize);

    impl Drop for Restore {
        #[inline]
        fn drop(&mut self) {
            DEPTH.set(self.0);
        }
    }

    let depth = Restore(DEPTH.replace(DEPTH.get() + 1));
    if depth.0 < MAX_DEPTH {
        drop(link);
    } else {
        unlink_in_turn(Box::new(link), depth.0 == MAX_DEPTH);
    }
}

#[cold]
fn unlink_in_turn(link: Box<dyn Any>, is_first: bool) {
    /// Works through the list on drop, so that a link that panics does not stop the others.
    struct Drain<'a>(&'a Links);

    impl Drop for Drain<'_> {
        fn drop(&mut self) {
            while let Some(next) = { self.0.borrow_mut().pop() } {
                let rest = Drain(self.0);
                drop(next);
                mem::forget(rest);
            }
        }
    }

    if is_first {
        let links = RefCell::new(vec![link]);
        WAITING.set(&links);
        drop(Drain(&links));
    } else {
        // SAFETY: a call is deeper than the first only while that one drains its list.
        unsafe { &*WAITING.get() }.borrow_mut().push(link);
    }
}
