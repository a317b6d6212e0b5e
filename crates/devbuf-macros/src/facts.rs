//! What a launch wants to know about a body, gathered as it is rewritten.

use proc_macro2::TokenStream;
use quote::quote;

/// A set of parameters has a bit for each.
#[derive(Default)]
pub struct Facts {
    pub cost: usize,
    pub has_loops: bool,
    pub has_lanes: bool,
    pub uses_position: bool,
    /// One more than the highest literal axis of `position`.
    pub axes: usize,
    pub has_angles: bool,
    pub may_have_shortcuts: bool,
    /// The parameters that `get` is called on.
    probed: u32,
    /// The outputs that are set whole on every way to the code at hand.
    pub written: u32,
    /// Those that may be read, and those that a `return` may leave, before that.
    read_early: u32,
    left_early: u32,
}

fn bit(slot: usize) -> u32 {
    1u32.checked_shl(slot as u32).unwrap_or(0)
}

impl Facts {
    pub fn note_read(&mut self, slot: usize) {
        self.read_early |= bit(slot) & !self.written;
    }

    pub fn note_probe(&mut self, slot: usize) {
        self.probed |= bit(slot);
    }

    pub fn note_overwrite(&mut self, slot: usize) {
        self.written |= bit(slot);
    }

    pub fn note_return(&mut self) {
        self.left_early |= !self.written;
        // Nothing after it is reached.
        self.written = u32::MAX;
    }

    /// The outputs that every instance sets whole, before it reads any of them.
    fn overwritten(&self) -> u32 {
        self.written & !self.read_early & !self.left_early
    }

    pub fn overwrites(&self, slot: usize) -> bool {
        self.overwritten() & bit(slot) != 0
    }

    /// The fields of a `Signature`, apart from its name and parameters.
    pub fn fields(&self) -> TokenStream {
        let Self {
            cost,
            has_loops,
            has_lanes,
            uses_position,
            axes,
            has_angles,
            may_have_shortcuts,
            probed,
            ..
        } = self;
        let reads_outputs = self.read_early != 0;
        let overwritten = self.overwritten();
        quote! {
            cost: #cost,
            has_loops: #has_loops,
            has_lanes: #has_lanes,
            uses_position: #uses_position,
            axes: #axes,
            has_angles: #has_angles,
            may_have_shortcuts: #may_have_shortcuts,
            probed: #probed,
            reads_outputs: #reads_outputs,
            overwritten: #overwritten,
        }
    }
}
