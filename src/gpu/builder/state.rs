//! A kernel that is being written.

use std::cell::{Cell, RefCell};

use crate::compute::ir::{Id, Type};
use crate::gpu::ir::{Array, Kernel, Statement};
use crate::gpu::profile::Profile;

/// Writes one kernel. Its values and arrays borrow it, and so have operators.
pub(crate) struct Builder {
    profile: Profile,
    /// Its body is the innermost open block.
    kernel: RefCell<Kernel>,
    /// For each value, whether its block is still open.
    is_visible: RefCell<Vec<bool>>,
    /// How many blocks are open. One that a caught panic left open has lost the code before it.
    depth: Cell<usize>,
}

/// A block, while one within it is open.
pub(crate) struct Suspended {
    statements: Vec<Statement>,
    depth: usize,
    first_inner_value: usize,
}

impl Builder {
    /// The kernel that `build` writes, for groups of up to `group_size` threads.
    pub(crate) fn write(profile: Profile, group_size: usize, build: &dyn Fn(&Self)) -> Kernel {
        let builder = Self {
            profile,
            kernel: RefCell::new(Kernel {
                group_size: profile.group_size_up_to(group_size),
                arguments: 1,
                has_arguments_in_buffer: false,
                arrays: Vec::new(),
                values: Vec::new(),
                body: Vec::new(),
            }),
            is_visible: RefCell::default(),
            depth: Cell::new(0),
        };
        build(&builder);
        assert_eq!(builder.depth.get(), 0, "a block is left open");
        let mut kernel = builder.kernel.into_inner();
        kernel.has_arguments_in_buffer =
            kernel.arguments * size_of::<u64>() > profile.max_argument_bytes;
        kernel
    }

    pub(crate) fn profile(&self) -> &Profile {
        &self.profile
    }

    /// A power of two.
    pub(crate) fn group_size(&self) -> usize {
        self.kernel.borrow().group_size
    }

    pub(crate) fn push(&self, statement: Statement) {
        self.kernel.borrow_mut().body.push(statement);
    }

    /// The statements that `write` pushes.
    pub(crate) fn block(&self, write: impl FnOnce()) -> Vec<Statement> {
        let outer = self.open_block();
        write();
        self.close_block(outer)
    }

    /// The first half of [`block`](Self::block), for code that is no closure.
    pub(crate) fn open_block(&self) -> Suspended {
        Suspended {
            statements: std::mem::take(&mut self.kernel.borrow_mut().body),
            depth: self.depth.replace(self.depth.get() + 1),
            first_inner_value: self.is_visible.borrow().len(),
        }
    }

    pub(crate) fn close_block(&self, outer: Suspended) -> Vec<Statement> {
        assert_eq!(self.depth.get(), outer.depth + 1, "a block is left open");
        self.depth.set(outer.depth);
        self.is_visible.borrow_mut()[outer.first_inner_value..].fill(false);
        std::mem::replace(&mut self.kernel.borrow_mut().body, outer.statements)
    }

    pub(crate) fn declare_value(&self, ty: Type) -> Id {
        assert_eq!(ty, ty.computed(), "no value has this type");
        let values = &mut self.kernel.borrow_mut().values;
        values.push(ty);
        self.is_visible.borrow_mut().push(true);
        Id(values.len() - 1)
    }

    pub(super) fn type_of(&self, id: Id) -> Type {
        self.kernel.borrow().type_of(id)
    }

    pub(super) fn is_visible(&self, id: Id) -> bool {
        self.is_visible.borrow()[id.index()]
    }

    pub(super) fn declare_array(&self, array: Array) -> usize {
        let arrays = &mut self.kernel.borrow_mut().arrays;
        arrays.push(array);
        arrays.len() - 1
    }

    pub(super) fn array(&self, position: usize) -> Array {
        self.kernel.borrow().arrays[position]
    }

    /// The position of the first.
    pub(super) fn reserve_arguments(&self, count: usize) -> usize {
        let arguments = &mut self.kernel.borrow_mut().arguments;
        *arguments += count;
        *arguments - count
    }
}
