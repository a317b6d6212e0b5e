//! Random strided copies and fills, compared with index arithmetic on the host.

use crate::prelude::*;

/// A fixed-seed generator, so that a failure repeats.
pub(super) struct Dice(pub(super) u64);

impl Dice {
    pub(super) fn below(&mut self, bound: usize) -> usize {
        self.0 = self
            .0
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }
}

/// How a view of some shape is cut from a larger row-major buffer.
pub(super) struct Cut {
    shape: Vec<usize>,
    pub(super) parent: Vec<usize>,
    /// For each axis of the view: the parent's axis, the start, the step, and reversal.
    axes: Vec<(usize, usize, usize, bool)>,
}

impl Cut {
    pub(super) fn random(dice: &mut Dice, shape: &[usize]) -> Self {
        let mut order: Vec<usize> = (0..shape.len()).collect();
        let mut parent = vec![0; shape.len()];
        let axes = (shape.iter())
            .map(|&len| {
                let axis = order.remove(dice.below(order.len()));
                let (start, step) = (dice.below(2), 1 + dice.below(3) / 2);
                parent[axis] = start + len * step;
                (axis, start, step, dice.below(4) == 0)
            })
            .collect();
        Self {
            shape: shape.to_vec(),
            parent,
            axes,
        }
    }

    pub(super) fn apply<'a, T: Element, D: Device>(
        &self,
        parent: &'a mut Buffer<T, D>,
    ) -> Result<ViewMut<'a, T, D>> {
        let order: Vec<usize> = self.axes.iter().map(|axis| axis.0).collect();
        let mut view = parent.view_mut().permute(&order)?;
        for (axis, &(_, start, step, reversed)) in self.axes.iter().enumerate() {
            view = view.slice(axis, start..)?.step_by(axis, step)?;
            if reversed {
                view = view.reverse(axis)?;
            }
        }
        Ok(view)
    }

    /// The parent's flat index of each element of the view, in row-major order.
    fn positions(&self) -> Vec<usize> {
        self.shape.iter().zip(&self.axes).fold(
            vec![0],
            |outer, (&len, &(axis, start, step, reversed))| {
                let stride: usize = self.parent[axis + 1..].iter().product();
                let along = |i| (start + step * if reversed { len - 1 - i } else { i }) * stride;
                outer
                    .iter()
                    .flat_map(|base| (0..len).map(move |i| base + along(i)))
                    .collect()
            },
        )
    }

    fn random_values<T: Element>(&self, dice: &mut Dice) -> Vec<T> {
        let mut values = vec![T::zeroed(); self.parent.iter().product()];
        bytemuck::cast_slice_mut::<T, u8>(&mut values).fill_with(|| dice.below(256) as u8);
        values
    }
}

fn assert_same<T: Element>(found: &[T], expected: &[T], what: &str) {
    let [found, expected] = [found, expected].map(bytemuck::cast_slice::<T, u8>);
    assert!(
        found == expected,
        "{what} of {} gave the wrong bytes",
        T::DTYPE
    );
}

pub(super) fn strided_work_touches_exactly_its_elements<T: Element, D: Device>(
    device: &D,
) -> Result<()> {
    let mut dice = Dice(size_of::<T>() as u64);
    for round in 0..14 {
        let rank = round % 7;
        let longest = [1, 70, 19, 6, 4, 3, 2][rank];
        let shape: Vec<usize> = (0..rank).map(|_| 1 + dice.below(longest)).collect();
        let (from, to) = (
            Cut::random(&mut dice, &shape),
            Cut::random(&mut dice, &shape),
        );
        let (values, mut model) = (
            from.random_values::<T>(&mut dice),
            to.random_values::<T>(&mut dice),
        );
        let mut source = Buffer::from_slice(device, &values)?.into_shape(&from.parent)?;
        let mut target = Buffer::from_slice(device, &model)?.into_shape(&to.parent)?;
        let source = from.apply(&mut source)?;

        let mut picked: Vec<T> = from.positions().iter().map(|&i| values[i]).collect();
        assert_same(&source.to_vec()?, &picked, "reading");
        assert_same(&source.to_contiguous()?.to_vec()?, &picked, "packing");
        assert_same(
            &source.to_device(&Cpu::new())?.to_vec()?,
            &picked,
            "transferring out",
        );

        let mut expect = |target: &Buffer<T, D>, written: &[T], what| -> Result<()> {
            to.positions()
                .iter()
                .zip(written)
                .for_each(|(&i, &value)| model[i] = value);
            assert_same(&target.to_vec()?, &model, what);
            Ok(())
        };
        to.apply(&mut target)?.copy_from(&source)?;
        expect(&target, &picked, "copying")?;
        to.apply(&mut target)?.fill(values[0])?;
        expect(&target, &vec![values[0]; picked.len()], "filling")?;
        to.apply(&mut target)?.write_from(&picked)?;
        expect(&target, &picked, "writing")?;
        picked.reverse();
        let on_host = Buffer::from_slice(&Cpu::new(), &picked)?.into_shape(&shape)?;
        to.apply(&mut target)?.transfer_from(&on_host)?;
        expect(&target, &picked, "transferring in")?;
    }
    Ok(())
}
