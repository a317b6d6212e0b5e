//! Values whose drop releases memory that a storage only points to.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::mem;
use std::ptr::NonNull;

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

/// Each export and re-import adds a link to a chain of owners, so a loop can make one
/// of any length. Beyond this depth links are dropped in turn, not by recursion.
const MAX_DEPTH: usize = 16;

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static POSTPONED: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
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
        fn drop(&mut self) {
            DEPTH.set(self.0);
        }
    }

    let depth = Restore(DEPTH.replace(DEPTH.get() + 1));
    if depth.0 >= MAX_DEPTH {
        // While the thread exits there is no list, and the closure's drop does the work.
        let _ = POSTPONED.try_with(move |list| list.borrow_mut().push(Box::new(link)));
        return;
    }
    drop(link);
    if depth.0 + 1 == MAX_DEPTH {
        while let Ok(Some(next)) = POSTPONED.try_with(|list| list.borrow_mut().pop()) {
            drop(next);
        }
    }
}
