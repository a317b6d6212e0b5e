//! View operations, against a model that tracks every index.

use devbuf::prelude::*;
use proptest::prelude::*;

use crate::{CPU, counting, message, seeded};

/// A row-major array that is rebuilt, element by element, at each step.
#[derive(Debug)]
struct Model {
    shape: Vec<usize>,
    values: Vec<i32>,
}

impl Model {
    fn gather(&self, shape: Vec<usize>, source: impl Fn(Vec<usize>) -> Vec<usize>) -> Self {
        let indices = shape
            .iter()
            .fold(vec![vec![]], |outer: Vec<Vec<usize>>, &len| {
                outer
                    .iter()
                    .flat_map(|index| (0..len).map(move |i| [&index[..], &[i]].concat()))
                    .collect()
            });
        let flat = |index: Vec<usize>| {
            index
                .iter()
                .zip(&self.shape)
                .fold(0, |at, (i, len)| at * len + i)
        };
        let values = indices
            .into_iter()
            .map(|index| self.values[flat(source(index))])
            .collect();
        Self { shape, values }
    }

    fn along(&self, axis: usize, len: usize, source: impl Fn(usize) -> usize) -> Self {
        let mut shape = self.shape.clone();
        shape[axis] = len;
        self.gather(shape, |mut index| {
            index[axis] = source(index[axis]);
            index
        })
    }

    fn reshaped(self, shape: &[usize]) -> Self {
        Self {
            shape: shape.to_vec(),
            ..self
        }
    }
}

type Ints<'a> = View<'a, i32, Cpu>;

fn step<'a>(
    view: &Ints<'a>,
    model: Model,
    (kind, a, b): (u8, usize, usize),
) -> Result<(Ints<'a>, Model)> {
    let mut shape = model.shape.clone();
    if shape.is_empty() {
        return Ok((view.insert_axis(0)?, model.reshaped(&[1])));
    }
    let axis = a % shape.len();
    let len = shape[axis];
    Ok(match kind {
        0 => {
            let (start, end) = (
                (b % 2).min(len),
                len - (b / 2 % 2).min(len.saturating_sub(1)),
            );
            (
                view.slice(axis, start..end.max(start))?,
                model.along(axis, end.max(start) - start, |i| start + i),
            )
        }
        1 => (
            view.step_by(axis, b + 1)?,
            model.along(axis, len.div_ceil(b + 1), |i| i * (b + 1)),
        ),
        2 => (view.reverse(axis)?, model.along(axis, len, |i| len - 1 - i)),
        3 if len > 0 => {
            shape.remove(axis);
            (
                view.index_axis(axis, b % len)?,
                model.along(axis, 1, |_| b % len).reshaped(&shape),
            )
        }
        4 => {
            let (mut axes, other): (Vec<usize>, _) = ((0..shape.len()).collect(), b % shape.len());
            axes.swap(axis, other);
            shape.swap(axis, other);
            let swapped = model.gather(shape, |mut index| {
                index.swap(axis, other);
                index
            });
            (view.permute(&axes)?, swapped)
        }
        5 if len == 1 => {
            shape[axis] = b;
            (view.broadcast(&shape)?, model.along(axis, b, |_| 0))
        }
        6 if len.is_multiple_of(2) => {
            shape.splice(axis..=axis, [2, len / 2]);
            (view.reshape(&shape)?, model.reshaped(&shape))
        }
        7 if axis > 0 => {
            shape[axis - 1] *= shape.remove(axis);
            match view.reshape(&shape) {
                Ok(merged) => (merged, model.reshaped(&shape)),
                Err(_) => {
                    assert_ne!(
                        view.strides()[axis - 1],
                        view.strides()[axis] * len as isize
                    );
                    (view.clone(), model)
                }
            }
        }
        _ => {
            shape.insert(axis, 1);
            (view.insert_axis(axis)?, model.reshaped(&shape))
        }
    })
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn any_sequence_of_view_operations_matches_the_model(
        shape in prop::collection::vec(prop_oneof![20 => 1..7usize, 1 => Just(0)], 0..4),
        steps in prop::collection::vec((0..9u8, 0..8usize, 0..4usize), 1..8),
    ) {
        let buffer = counting(&shape);
        let (mut view, mut model) = (buffer.view(), Model { shape, values: buffer.to_vec()? });
        for next in steps {
            (view, model) = step(&view, model, next)?;
            prop_assert_eq!(view.shape(), &model.shape);
            prop_assert_eq!(&view.to_vec()?, &model.values);
            let is_run = model.values.windows(2).all(|pair| pair[1] == pair[0] + 1);
            prop_assert_eq!(view.is_contiguous(), is_run);
            let distinct: std::collections::HashSet<_> = model.values.iter().collect();
            prop_assert_eq!(view.region().layout().may_overlap_itself(), distinct.len() < view.len());
        }
    }
}

#[test]
fn bad_arguments_name_their_cause() {
    let buffer = counting(&[2, 3]);
    let view = buffer.view();
    for (outcome, expected) in [
        (
            view.slice(1, 1..4),
            "cannot slice axis 1: the range is 1..4, expected one within 0..3",
        ),
        (view.slice(0, ..=usize::MAX), "expected one within 0..2"),
        (view.slice(2, ..), "the axis is 2"),
        (view.step_by(0, 0), "the step is 0"),
        (
            view.index_axis(0, 2),
            "the index is 2, expected less than 2",
        ),
        (view.insert_axis(3), "the position is 3"),
        (view.permute(&[0, 0]), "each of 0..2 once"),
        (view.reshape(&[4]), "[4] has 4 elements, expected 6"),
        (view.transpose().reshape(&[6]), "need a copy"),
        (view.broadcast(&[3, 3]), "trailing axes"),
        (view.broadcast(&[usize::MAX, 2, 3]), "isize::MAX"),
        (view.reshape(&[1; 65]), "the rank is 65"),
    ] {
        let text = message(outcome);
        assert!(text.contains(expected), "{text}");
    }
    assert!(message(view.split_at(0, 3)).contains("at most 2"));
    assert!(message(view.scalar_at(&[0])).contains("within shape [2, 3]"));
}

#[test]
fn extreme_steps_do_not_overflow() -> Result<()> {
    assert_eq!(
        counting(&[2, 3])
            .view()
            .reverse(0)?
            .step_by(0, usize::MAX)?
            .to_vec()?,
        [3, 4, 5]
    );
    Ok(())
}

#[test]
fn reinterpretation_resizes_the_last_axis() -> Result<()> {
    let buffer = counting(&[2, 4]);
    let pairs = buffer
        .view()
        .reverse(0)?
        .slice(1, 2..)?
        .reinterpret::<[i32; 2]>()?;
    assert_eq!(
        (pairs.shape(), pairs.to_vec()?),
        (&[2, 1][..], vec![[6, 7], [2, 3]])
    );
    assert_eq!(pairs.reinterpret::<i32>()?.to_vec()?, [6, 7, 2, 3]);
    assert_eq!(
        counting(&[0, 2]).into_reinterpreted::<u8>()?.shape(),
        [0, 8]
    );
    assert_eq!(
        Buffer::full(&CPU, &[], 1.0f32)?
            .into_reinterpreted::<u32>()?
            .to_vec()?,
        [0x3f80_0000]
    );
    assert!(message(buffer.view().transpose().reinterpret::<u8>()).contains("stride 1"));
    assert!(message(buffer.view().reinterpret::<[i32; 3]>()).contains("whole elements"));
    assert!(
        message(
            counting(&[2, 3])
                .view()
                .slice(1, ..2)?
                .reinterpret::<[i32; 2]>()
        )
        .contains("strides")
    );
    Ok(())
}

#[test]
fn a_slice_is_viewed_in_place() -> Result<()> {
    let mut values = [1, 2, 3, 4];
    let address = values.as_ptr();
    assert_eq!(View::from_slice(&values).host()?.as_ptr(), address);
    ViewMut::from_slice(&mut values).step_by(0, 2)?.fill(0)?;
    assert_eq!(values, [0, 2, 0, 4]);
    assert_eq!(View::<f64, _>::from_slice(&[]).sum()?, 0.0);

    let words = View::from_slice(&[0u32; 3]);
    let bytes = words.reinterpret::<u8>()?;
    let misaligned = View::from_slice(&bytes.host()?[1..9])
        .reinterpret::<u32>()
        .map(drop);
    assert!(message(misaligned).contains("not aligned"));
    Ok(())
}

#[test]
fn a_buffer_is_sliced_directly_and_a_users_own_method_still_wins() -> Result<()> {
    trait Mine {
        fn transpose(&self) -> &'static str {
            "mine"
        }
    }
    impl Mine for devbuf::BufferRef<i32, Cpu> {}

    let x = counting(&[2, 3]);
    assert_eq!(x.slice(1, 1..)?.reverse(0)?.to_vec()?, [4, 5, 1, 2]);
    assert_eq!(x.transpose(), "mine");
    Ok(())
}
