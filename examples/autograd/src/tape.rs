//! Reverse-mode differentiation, for any float on any backend.

use devbuf::ops;
use devbuf::prelude::*;

/// A value on a [`Tape`].
#[derive(Clone)]
pub struct Variable<T: Float, D: Backend> {
    pub value: SharedBuffer<T, D>,
    step: usize,
}

/// Takes the gradient of a step's result to that of one of its operands.
type Backward<T, D> = Box<dyn Fn(&Buffer<T, D>) -> Result<Buffer<T, D>>>;

type Operand<'a, T, D> = (&'a Variable<T, D>, Backward<T, D>);

/// For each step, its operands' steps and the way back to each.
pub struct Tape<T: Float, D: Backend>(Vec<Vec<(usize, Backward<T, D>)>>);

impl<T: Float, D: Backend> Tape<T, D> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn input(&mut self, value: &SharedBuffer<T, D>) -> Variable<T, D> {
        self.record(value.clone(), [])
    }

    fn record<const N: usize>(
        &mut self,
        value: SharedBuffer<T, D>,
        operands: [Operand<'_, T, D>; N],
    ) -> Variable<T, D> {
        self.0
            .push(operands.map(|(operand, back)| (operand.step, back)).into());
        Variable {
            value,
            step: self.0.len() - 1,
        }
    }

    pub fn matmul(&mut self, a: &Variable<T, D>, b: &Variable<T, D>) -> Result<Variable<T, D>> {
        let (a_t, b_t) = (a.value.transpose(), b.value.transpose());
        Ok(self.record(
            ops::matmul(&a.value, &b.value)?.into(),
            [
                (a, Box::new(move |gradient| ops::matmul(gradient, &b_t))),
                (b, Box::new(move |gradient| ops::matmul(&a_t, gradient))),
            ],
        ))
    }

    /// The operands broadcast.
    pub fn add(&mut self, a: &Variable<T, D>, b: &Variable<T, D>) -> Result<Variable<T, D>> {
        let operands = [a, b].map(|operand| (operand, summed_to(operand.value.shape().to_vec())));
        Ok(self.record((&a.value + &b.value)?.into(), operands))
    }

    pub fn tanh(&mut self, x: &Variable<T, D>) -> Result<Variable<T, D>> {
        let y = x.value.map(|x| x.tanh())?.into_shared();
        let value = y.clone();
        let back = move |gradient: &Buffer<T, D>| gradient.zip_map(&y, |g, y| g - g * y * y);
        Ok(self.record(value, [(x, Box::new(back))]))
    }

    /// The mean loss of rows of logits, each with the number of its class.
    pub fn cross_entropy(
        &mut self,
        logits: &Variable<T, D>,
        labels: &SharedBuffer<i64, D>,
    ) -> Result<Variable<T, D>> {
        let [rows, classes] = ops::dims(&logits.value)?;
        let (scores, labels) = (logits.value.clone(), labels.insert_axis(1)?);
        let chosen = ops::take_along_axis(&scores, &labels, 1)?;
        let losses = (ops::logsumexp(&scores, &[1])? - chosen.view().index_axis(1, 0)?)?;
        let back = move |gradient: &Buffer<T, D>| {
            ops::softmax(&scores, 1)?.zip_map3(&labels, gradient, |chance, label, gradient| {
                let is_right = (element_index() % classes as i64).eq(label);
                (chance - is_right.cast::<T>()) * gradient / T::lit(rows as f64)
            })
        };
        Ok(self.record(ops::mean(&losses, &[0])?.into(), [(logits, Box::new(back))]))
    }

    /// The gradient of the sum of `result`, for each of `inputs`. They are distinct.
    pub fn gradients(
        &self,
        result: &Variable<T, D>,
        inputs: &[Variable<T, D>],
    ) -> Result<Vec<Buffer<T, D>>> {
        let full = |like: &Variable<T, D>, value| {
            Buffer::full(like.value.device(), like.value.shape(), value)
        };
        let mut found = Vec::from_iter(self.0.iter().map(|_| None));
        found[result.step] = Some(full(result, T::one())?);
        for (step, operands) in self.0.iter().enumerate().rev() {
            let Some(gradient) = found[step].take_if(|_| !operands.is_empty()) else {
                continue;
            };
            for (operand, back) in operands {
                let part = back(&gradient)?;
                found[*operand] = Some(match found[*operand].take() {
                    Some(total) => (part + total)?,
                    None => part,
                });
            }
        }
        let or_zeros = |input: &Variable<T, D>| {
            found[input.step]
                .take()
                .map_or_else(|| full(input, T::zero()), Ok)
        };
        inputs.iter().map(or_zeros).collect()
    }
}

/// The way back through a broadcast.
fn summed_to<T: Float, D: Backend>(shape: Vec<usize>) -> Backward<T, D> {
    Box::new(move |gradient| {
        let added = gradient.rank() - shape.len();
        let axes = (0..gradient.rank()).filter(|&axis| axis < added || shape[axis - added] == 1);
        Ok(ops::sum(gradient, &Vec::from_iter(axes))?.into_shape(&shape)?)
    })
}
