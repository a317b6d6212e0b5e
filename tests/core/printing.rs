//! `Display`, beyond the layout that tests/numpy compares with NumPy's.

use devbuf::prelude::*;

use crate::{CPU, counting};

#[test]
fn every_holder_prints_its_values() -> Result<()> {
    let mut x = counting(&[2, 2]);
    assert_eq!(
        x.view().transpose().reverse(0)?.to_string(),
        "[[1 3]\n [0 2]]"
    );
    assert_eq!(x.view_mut().index_axis(0, 1)?.to_string(), "[2 3]");
    assert_eq!(x.scalar_at(&[1, 0])?.to_string(), "2");
    assert_eq!(format!("{:3}", x.index_axis(0, 0)?), "[  0   1]");
    let third = Scalar::new(&CPU, -1.0f32 / 3.0)?;
    assert_eq!(
        format!("{third} {third:7.2} {third:<6.0}|"),
        "-0.33333334   -0.33 -0    |"
    );
    Ok(())
}

#[test]
fn types_that_numpy_lacks_print_too() -> Result<()> {
    let halves = Buffer::from_slice(&CPU, &[0.1, 3.47159].map(bf16::lit))?;
    assert_eq!(halves.to_string(), "[0.1  3.47]");
    assert_eq!(
        Buffer::from_slice(&CPU, &[[1u8, 2], [30, 4]])?.to_string(),
        "[[ 1  2]\n [30  4]]"
    );
    let unknown = AnyBuffer::zeros(&CPU.into(), "float8_e5m2".parse()?, &[2])?;
    assert_eq!(unknown.to_string(), "[0x00 0x00]");
    Ok(())
}

#[test]
fn only_what_is_shown_is_read() -> Result<()> {
    let row = counting(&[10]);
    let huge = row
        .view()
        .reverse(0)?
        .broadcast(&[1 << 50, 10])?
        .to_string();
    assert_eq!(
        huge.lines().collect::<Vec<_>>()[2..4],
        [" [9 8 7 ... 2 1 0]", " ..."]
    );
    let deep = row.view().slice(0, ..1)?.broadcast(&[2; 50])?.to_string();
    assert!(deep.starts_with("<cannot print a buffer"), "{deep}");
    Ok(())
}

#[test]
fn a_failed_device_prints_its_error() -> Result<()> {
    let device = crate::faults::Frugal::new();
    let x = counting(&[2000]).to_device(&device)?;
    assert_eq!(x.to_string(), "[   0    1    2 ... 1997 1998 1999]");
    device.allow(0);
    assert_eq!(
        x.to_string(),
        "<cannot allocate 24 bytes on ext:0: out of memory>"
    );
    Ok(())
}

#[test]
fn an_error_from_main_is_a_sentence() {
    let error = counting(&[2]).index_axis(0, 2).unwrap_err();
    assert_eq!(format!("{error:?}"), format!("Invalid({error})"));
}
