//! A view of a given shape, drawn at random.

use devbuf::prelude::*;
use fastrand::Rng;

/// What is done to one axis of the stored array.
#[derive(Clone, Copy)]
enum Index {
    All,
    Trimmed,
    Stepped(usize),
    Reversed,
}

pub struct Operand {
    pub name: char,
    pub stored: Vec<usize>,
    axis: usize,
    index: Index,
    order: Vec<usize>,
}

impl Operand {
    /// A third are indexed and a quarter permuted. Half of those that `may_repeat` are broadcast.
    pub fn draw(rng: &mut Rng, name: char, shape: &[usize], may_repeat: bool) -> Self {
        let rank = shape.len();
        let mut order = Vec::from_iter(0..rank);
        if rng.u8(..4) == 0 {
            while rank > 1 && order.is_sorted() {
                rng.shuffle(&mut order);
            }
        }
        let (mut stored, repeats) = (vec![1; rank], may_repeat && rng.bool());
        for (&axis, &len) in order.iter().zip(shape) {
            stored[axis] = if repeats && rng.bool() { 1 } else { len };
        }
        let axis = rng.usize(..rank);
        let index = match rng.u8(..9) {
            0 => Index::Trimmed,
            1 => Index::Stepped(rng.usize(2..=4)),
            2 => Index::Reversed,
            _ => Index::All,
        };
        match index {
            Index::Trimmed => stored[axis] += 1,
            Index::Stepped(step) => stored[axis] *= step,
            Index::All | Index::Reversed => {}
        }
        Self {
            name,
            stored,
            axis,
            index,
            order,
        }
    }

    pub fn view<'a, T: Number>(&self, array: &'a Buffer<T, Cpu>) -> Result<View<'a, T, Cpu>> {
        let view = match self.index {
            Index::All => array.view(),
            Index::Trimmed => array.view().slice(self.axis, 1..)?,
            Index::Stepped(step) => array.view().step_by(self.axis, step)?,
            Index::Reversed => array.view().reverse(self.axis)?,
        };
        match self.order.is_sorted() {
            true => Ok(view),
            false => view.permute(&self.order),
        }
    }

    /// The same view in NumPy or PyTorch.
    pub fn code(&self, is_torch: bool) -> String {
        let (axis, skipped) = (self.axis, ":,".repeat(self.axis));
        let index = match self.index {
            Index::All => String::new(),
            Index::Trimmed => format!("[{skipped}1:]"),
            Index::Stepped(step) => format!("[{skipped}::{step}]"),
            Index::Reversed if is_torch => format!(".flip({axis})"),
            Index::Reversed => format!("[{skipped}::-1]"),
        };
        let order = match (self.order.is_sorted(), is_torch) {
            (true, _) => String::new(),
            (_, true) => format!(".permute({:?})", self.order),
            (_, false) => format!(".transpose({:?})", self.order),
        };
        format!("${}{index}{order}", self.name)
    }
}
