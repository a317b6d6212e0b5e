//! Finds an operation by its name and element type.

use devbuf::compute::Primitive;
use devbuf::device::Layout;
use devbuf::ops::{self, Side};
use devbuf::prelude::*;

type Results = Result<Vec<AnyBuffer>>;

pub struct Call<'a, D> {
    pub name: &'a str,
    pub device: D,
    pub arrays: Vec<AnyBuffer>,
    /// Axes and lengths.
    pub sizes: Vec<usize>,
    pub numbers: Vec<f64>,
}

impl<D: Backend> Call<'_, D> {
    pub fn run(&self, dtype: &str) -> Results {
        match dtype {
            "int8" => self.integer::<i8>(),
            "int16" => self.integer::<i16>(),
            "int32" => self.integer::<i32>(),
            "int64" => self.integer::<i64>(),
            "uint8" => self.integer::<u8>(),
            "uint16" => self.integer::<u16>(),
            "uint32" => self.integer::<u32>(),
            "uint64" => self.integer::<u64>(),
            "float16" => self.float::<f16>(),
            "bfloat16" => self.float::<bf16>(),
            "float32" => self.float::<f32>(),
            "float64" => self.float::<f64>(),
            "bool" => self.primitive::<Bool>(),
            _ => self.element::<devbuf::num_complex::Complex<f32>>(),
        }
    }

    fn integer<T: Integer>(&self) -> Results {
        match self.name {
            "bincount" => one(ops::bincount(&self.array::<T>(0)?, self.sizes[0])),
            "take_by" => one(ops::take(&self.array::<f32>(1)?, &self.array::<T>(0)?, 0)),
            _ => self.number::<T>(),
        }
    }

    fn float<T: Float>(&self) -> Results {
        let (x, sizes) = (|| self.array::<T>(0), &self.sizes[..]);
        match (self.name, &self.numbers[..]) {
            ("mean", _) => one(ops::mean(&x()?, sizes)),
            ("var", &[correction]) => one(ops::var(&x()?, sizes, correction as usize)),
            ("std", &[correction]) => one(ops::std(&x()?, sizes, correction as usize)),
            ("softmax", _) => one(ops::softmax(&x()?, sizes[0])),
            ("logsumexp", _) => one(ops::logsumexp(&x()?, sizes)),
            ("linspace", &[start, stop]) => one(ops::linspace(
                &self.device,
                T::lit(start),
                T::lit(stop),
                sizes[0],
            )),
            ("allclose", &[relative, absolute]) => {
                let answer = ops::allclose(&x()?, &self.array::<T>(1)?, relative, absolute)?;
                one(Buffer::full(&self.device, &[], Bool::from(answer)))
            }
            _ => self.number::<T>(),
        }
    }

    fn number<T: Number>(&self) -> Results {
        let (x, y, sizes) = (
            || self.array::<T>(0),
            || self.array::<T>(1),
            &self.sizes[..],
        );
        match (self.name, &self.numbers[..]) {
            ("matmul", _) => one(ops::matmul(&x()?, &y()?)),
            ("scatter_add", _) => {
                let mut x = self.writable::<T>(0)?;
                ops::scatter_add(&mut x, &self.array::<i64>(2)?, &y()?, sizes[0])?;
                one(Ok(x))
            }
            ("searchsorted", _) => one(ops::searchsorted(
                &x()?,
                &y()?,
                [Side::Left, Side::Right][sizes[0]],
            )),
            ("cumulative_sum", _) => one(ops::cumulative_sum(&x()?, sizes[0])),
            ("cumulative_prod", _) => one(ops::cumulative_prod(&x()?, sizes[0])),
            ("cumulative_min", _) => one(ops::cumulative_min(&x()?, sizes[0])),
            ("cumulative_max", _) => one(ops::cumulative_max(&x()?, sizes[0])),
            ("exclusive_sum", _) => one(ops::exclusive_sum(&x()?, sizes[0])),
            ("segmented_sum", _) => one(ops::segmented_sum(&x()?, &self.array(1)?, sizes[0])),
            ("sort", _) => one(ops::sort(&x()?, sizes[0])),
            ("argsort", _) => one(ops::argsort(&x()?, sizes[0])),
            ("sort_by_key", _) => two(ops::sort_by_key(&x()?, &self.array::<i64>(1)?, sizes[0])),
            ("top_k", _) => two(ops::top_k(&x()?, sizes[0], sizes[1])),
            ("unique", _) => one(ops::unique(&x()?)),
            ("sum", _) => one(ops::sum(&x()?, sizes)),
            ("eye", _) => one(ops::eye::<T, D>(&self.device, sizes[0], sizes[1])),
            ("arange", &[start, stop, step]) => one(ops::arange(
                &self.device,
                T::lit(start),
                T::lit(stop),
                T::lit(step),
            )),
            _ => self.primitive::<T>(),
        }
    }

    fn primitive<T: Primitive>(&self) -> Results {
        let (x, sizes) = (self.array::<T>(0)?, &self.sizes[..]);
        match self.name {
            "any" => one(ops::any(&x, sizes)),
            "all" => one(ops::all(&x, sizes)),
            "nonzero" => ops::nonzero(&x)?.iter().map(returned).collect(),
            "take_or" => one(ops::take_or(
                &x,
                &self.array::<i64>(1)?,
                sizes[0],
                self.array::<T>(2)?.to_vec()?[0],
            )),
            _ => self.element::<T>(),
        }
    }

    fn element<T: Element>(&self) -> Results {
        let (x, sizes) = (self.array::<T>(0)?, &self.sizes[..]);
        let parts = || {
            (0..self.arrays.len())
                .map(|slot| self.array::<T>(slot))
                .collect::<Result<Vec<_>>>()
        };
        match self.name {
            "take" => one(ops::take(&x, &self.array::<i64>(1)?, sizes[0])),
            "take_along_axis" => one(ops::take_along_axis(&x, &self.array::<i64>(1)?, sizes[0])),
            "extract" => one(ops::extract(&x, &self.array(1)?)),
            "concat" => one(ops::concat(&parts()?, sizes[0])),
            "stack" => one(ops::stack(&parts()?, sizes[0])),
            "pad" => {
                let widths = Vec::from_iter(sizes.chunks(2).map(|pair| (pair[0], pair[1])));
                one(ops::pad(&x, &widths, self.array::<T>(1)?.to_vec()?[0]))
            }
            "scatter" => {
                let mut x = self.writable::<T>(0)?;
                ops::scatter(&mut x, &self.array::<i64>(2)?, &self.array(1)?, sizes[0])?;
                one(Ok(x))
            }
            name => Err(Error::unsupported(
                name,
                format_args!("it is not for {}", T::DTYPE),
            )),
        }
    }

    fn array<T: Element>(&self, slot: usize) -> Result<SharedBuffer<T, D>> {
        self.writable(slot)?
            .into_shared()
            .broadcast(self.arrays[slot].shape())
    }

    /// A copy with the same strides, but for one element along each axis that is broadcast.
    fn writable<T: Element>(&self, slot: usize) -> Result<Buffer<T, D>> {
        let given = self.arrays[slot].share();
        let mut own = match T::DTYPE == bf16::DTYPE {
            true => given.downcast::<u16, Cpu>()?.reinterpret::<T>()?,
            false => given.downcast::<T, Cpu>()?,
        };
        if own.is_empty() {
            return own.to_device(&self.device);
        }
        for axis in 0..own.rank() {
            if own.strides()[axis] == 0 {
                own = own.slice(axis, ..1)?;
            }
        }
        let layout = Layout::strided::<T>(own.shape(), own.strides())?;
        let room = Buffer::<T, D>::zeros(&self.device, &[layout.span().end / size_of::<T>()])?;
        // SAFETY: the allocation is initialised to the end of the layout. The tests cut their views
        // from dense arrays, so no elements overlap.
        let mut copy = unsafe { Buffer::from_parts(room.into_parts().0, layout) };
        copy.transfer_from(&own)?;
        Ok(copy)
    }
}

fn returned<T: Element, D: Backend>(result: &Buffer<T, D>) -> Result<AnyBuffer> {
    let result = result.to_device(&Cpu::new())?;
    Ok(match T::DTYPE == bf16::DTYPE {
        true => result.into_reinterpreted::<u16>()?.into(),
        false => result.into(),
    })
}

fn one<T: Element, D: Backend>(result: Result<Buffer<T, D>>) -> Results {
    Ok(vec![returned(&result?)?])
}

fn two<T: Element, D: Backend>(results: Result<(Buffer<T, D>, Buffer<i64, D>)>) -> Results {
    let (first, second) = results?;
    Ok(vec![returned(&first)?, returned(&second)?])
}
