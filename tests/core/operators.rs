//! Operators on buffers, views and scalars.

use std::ops::Add;

use devbuf::prelude::*;

use crate::{CPU, counting, message};

#[test]
fn any_holder_or_a_number_goes_on_either_side() -> Result<()> {
    let (mut x, row) = (counting(&[2, 3]), counting(&[3]).into_shared());
    let two = Scalar::new(&CPU, 2)?;
    assert_eq!((&x + &row)?.to_vec()?, [0, 2, 4, 3, 5, 7]);
    assert_eq!((row.clone() - x.view())?.to_vec()?, [0, 0, 0, -3, -3, -3]);
    assert_eq!((x.view_mut() * &two)?.to_vec()?, [0, 2, 4, 6, 8, 10]);
    assert_eq!((x.scalar_at(&[1, 1])? / &row)?.to_vec()?, [0, 4, 2]);
    assert_eq!((&x % 4)?.to_vec()?, [0, 1, 2, 3, 0, 1]);
    assert_eq!((10 - &row)?.to_vec()?, [10, 9, 8]);
    assert_eq!((-two)?.to_vec()?, [-2]);
    assert_eq!((((&row ^ 1)? | 4)? & (!&row)?)?.to_vec()?, [5, 4, 5]);
    Ok(())
}

#[test]
fn generic_code_needs_no_further_bound() -> Result<()> {
    fn lerp<T: Float, D: Backend>(
        a: &Buffer<T, D>,
        b: &impl AsView<T, D>,
        t: T,
    ) -> Result<Buffer<T, D>> {
        ((b.as_view() - a)? * t)? + a
    }
    let [a, b] = [1.0, 3.0].map(|x| Buffer::full(&CPU, &[1], f16::lit(x)).unwrap());
    assert_eq!(lerp(&a, &b, f16::lit(0.25))?.to_vec()?, [f16::lit(1.5)]);
    Ok(())
}

#[test]
fn an_owned_operand_is_reused_if_it_has_the_results_shape() -> Result<()> {
    let (x, row) = (counting(&[2, 3]), counting(&[3]));
    let address = x.host()?.as_ptr();
    let x = (1 - (-((x + &row)? * 2)?)?)?;
    assert_eq!(
        (x.host()?.as_ptr(), x.to_vec()?),
        (address, vec![1, 5, 9, 7, 11, 15])
    );
    assert_eq!((row + &x)?.shape(), [2, 3]);
    Ok(())
}

#[test]
fn an_error_names_the_operator_and_the_shapes() {
    let expected = "cannot subtract buffers: the shapes are [2] and [3]";
    assert!(message(&counting(&[2]) - &counting(&[3])).starts_with(expected));
    assert!(message(counting(&[2]) - counting(&[3])).starts_with(expected));
}

#[test]
fn a_users_own_operand_does_not_conflict() {
    struct Mine(Buffer<i32, Cpu>);

    impl AsView<i32, Cpu> for Mine {
        fn as_view(&self) -> View<'_, i32, Cpu> {
            self.0.view()
        }
    }

    impl Add<&Mine> for &Buffer<i32, Cpu> {
        type Output = usize;

        fn add(self, other: &Mine) -> usize {
            self.len() + other.as_view().len()
        }
    }

    assert_eq!(&counting(&[2]) + &Mine(counting(&[3])), 5);
}
