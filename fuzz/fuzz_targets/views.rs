//! No sequence of view operations, with any arguments, panics, leaves its buffer, or makes
//! mutable views share an element.

#![no_main]
#![forbid(unsafe_code)]

use arbitrary::Arbitrary;
use devbuf::prelude::*;

/// Mostly small, so that many operations succeed.
#[derive(Arbitrary, Clone, Copy, Debug)]
struct Number(u8);

impl Number {
    fn get(self) -> usize {
        match self.0 {
            0..192 => usize::from(self.0 % 7),
            192..255 => 1 << (self.0 - 191),
            255 => usize::MAX,
        }
    }
}

fn all(numbers: &[Number]) -> Vec<usize> {
    numbers.iter().map(|number| number.get()).collect()
}

#[derive(Arbitrary, Debug)]
enum Step {
    Slice(Number, Number, Number),
    Every(Number, Number),
    Reverse(Number),
    Index(Number, Number),
    Insert(Number),
    Permute(Vec<Number>),
    Transpose,
    Reshape(Vec<Number>),
    Split(Number, Number),
    ThroughBytes,
    ThroughPairs,
    Broadcast(Vec<Number>),
}

/// Applies the steps that shared and mutable views both have.
macro_rules! apply {
    ($view:expr, $step:expr) => {
        match $step {
            Step::Slice(axis, start, end) => $view.slice(axis.get(), start.get()..end.get()),
            Step::Every(axis, step) => $view.step_by(axis.get(), step.get()),
            Step::Reverse(axis) => $view.reverse(axis.get()),
            Step::Index(axis, index) => $view.index_axis(axis.get(), index.get()),
            Step::Insert(axis) => $view.insert_axis(axis.get()),
            Step::Permute(axes) => $view.permute(&all(axes)),
            Step::Reshape(shape) => $view.reshape(&all(shape)),
            Step::Split(axis, index) => {
                $view.split_at(axis.get(), index.get()).map(|parts| parts.1)
            }
            Step::ThroughBytes => $view
                .reinterpret::<u8>()
                .and_then(|bytes| bytes.reinterpret()),
            Step::ThroughPairs => $view
                .reinterpret::<u32>()
                .and_then(|pairs| pairs.reinterpret()),
            Step::Transpose | Step::Broadcast(_) => Ok($view.transpose()),
        }
    };
}

/// Adds 1 to each element once, however the steps cut the view up.
fn increment(mut view: ViewMut<'_, u16, Cpu>, steps: &[Step]) -> usize {
    let Some((step, rest)) = steps.split_first() else {
        let values: Vec<u16> = view
            .to_vec()
            .unwrap()
            .iter()
            .map(|value| value + 1)
            .collect();
        view.write_from(&values).unwrap();
        return view.len();
    };
    if let Step::Split(axis, index) = step
        && let Ok((head, tail)) = view.view_mut().split_at(axis.get(), index.get())
    {
        let (early, late) = rest.split_at(rest.len() / 2);
        return increment(head, early) + increment(tail, late);
    }
    if let Ok(next) = apply!(view.view_mut(), step) {
        return increment(next, rest);
    }
    increment(view, rest)
}

libfuzzer_sys::fuzz_target!(|input: ([u8; 3], Vec<Step>)| {
    let shape = input.0.map(|len| usize::from(len % 9));
    let (len, steps) = (
        shape.iter().product::<usize>(),
        &input.1[..input.1.len().min(80)],
    );
    let counting = Buffer::from_vec(&Cpu::new(), (0..len as u16).collect())
        .unwrap()
        .into_shape(&shape)
        .unwrap();

    let mut view = counting.view();
    for step in steps {
        let next = match step {
            Step::Broadcast(shape) => view.broadcast(&all(shape)),
            _ => apply!(view, step),
        };
        view = next.unwrap_or(view);
        let layout = view.region().layout();
        assert!(layout.span().end <= 2 * len);
        if view.len() <= 1024 {
            let positions = layout.runs().flat_map(|run| run.start / 2..run.end / 2);
            assert!(positions.eq(view.to_vec().unwrap().into_iter().map(usize::from)));
        }
    }

    let mut marks = Buffer::<u16, _>::zeros(&Cpu::new(), &shape).unwrap();
    let touched = increment(marks.view_mut(), steps);
    assert_eq!(
        marks
            .host()
            .unwrap()
            .iter()
            .filter(|&&mark| mark == 1)
            .count(),
        touched
    );
});
