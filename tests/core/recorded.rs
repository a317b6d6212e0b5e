//! Replays the descriptors that real frameworks sent, as `tests/data/observe.py` recorded them.

use devbuf::DTypeCode;
use devbuf::dlpack::{Flags, Version};
use devbuf::prelude::*;
use serde_json::Value;

use crate::producer::Producer;
use crate::{CPU, message};

const ORIGIN: usize = 4096;

fn integers(value: &Value) -> Vec<i64> {
    let values = value.as_array().map_or(&[][..], Vec::as_slice);
    values.iter().map(|value| value.as_i64().unwrap()).collect()
}

fn producer_of(row: &Value) -> Producer {
    let (dtype, version) = (integers(&row["dtype"]), integers(&row["version"]));
    let mut producer = Producer::new(
        &integers(&row["shape"]),
        &integers(&row["strides"]),
        ORIGIN / 4,
    )
    .flagged(Flags(row["flags"].as_u64().unwrap_or(0)))
    .with(|tensor| {
        tensor.dtype = DType::new(DTypeCode(dtype[0] as u8), dtype[1] as u8, dtype[2] as u16);
        tensor.byte_offset = row["byte_offset"].as_u64().unwrap();
        tensor.data = tensor
            .data
            .wrapping_byte_add(row["data_mod_256"].as_u64().unwrap() as usize);
        if row["data_is_null"] == true {
            tensor.data = std::ptr::null_mut();
        }
    });
    if let [major, minor] = version[..] {
        producer.versioned.version = Version::new(major as u32, minor as u32);
    }
    producer
}

/// The bytes of each element, found by plain index arithmetic.
fn expected_bytes(producer: &Producer, row: &Value, size: usize) -> Result<Vec<u8>> {
    let memory = producer.memory.view().reinterpret::<u8>()?.to_vec()?;
    let first = ORIGIN as i64 + row["data_mod_256"].as_i64().unwrap();
    let axes = producer.shape.iter().zip(&producer.strides);
    let starts = axes.fold(vec![first], |outer, (&len, &stride)| {
        outer
            .iter()
            .flat_map(|base| (0..len).map(move |i| base + i * stride * size as i64))
            .collect()
    });
    Ok(starts
        .iter()
        .flat_map(|&start| &memory[start as usize..][..size])
        .copied()
        .collect())
}

#[test]
fn every_recorded_tensor_is_held_and_read_correctly() -> Result<()> {
    let rows = include_str!("../data/producers.jsonl")
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let (mut replayed, mut read) = (0, 0);
    for row in rows.filter(|row| row["error"].is_null()) {
        replayed += 1;
        let mut producer = producer_of(&row);
        let send = |producer: &mut Producer| match row["abi"].as_str() {
            Some("legacy") => producer.send_legacy(),
            _ => producer.send(),
        };
        if producer.shape.len() > 64 {
            assert!(message(send(&mut producer)).contains("`ndim`"));
            assert_eq!(producer.deletions.count(), 1);
            continue;
        }
        let tensor = send(&mut producer)?;
        assert!(
            tensor
                .shape()
                .iter()
                .map(|&len| len as i64)
                .eq(producer.shape.clone()),
            "{row}"
        );
        assert_eq!(
            tensor.is_read_only(),
            row["flags"].as_u64().is_none_or(|flags| flags & 1 == 1)
        );
        let (dtype, is_empty) = (tensor.dtype(), tensor.shape().contains(&0));
        let any = AnyBuffer::from_dlpack(tensor)?;

        let bits = usize::from(dtype.bits()) * usize::from(dtype.lanes());
        if bits % 8 == 0 && !is_empty {
            let packed = any.deep_copy()?.into_dlpack()?;
            let expected = expected_bytes(&producer, &row, bits / 8)?;
            // SAFETY: the packed copy holds exactly these bytes.
            let found =
                unsafe { std::slice::from_raw_parts(packed.data().cast::<u8>(), expected.len()) };
            assert_eq!(found, expected, "{row}");
            read += 1;
        }
        drop(any);
        if dtype == f32::DTYPE {
            let is_aligned = is_empty || row["data_mod_256"].as_u64().unwrap() % 4 == 0;
            let typed = SharedBuffer::<f32, _>::from_dlpack(&CPU, send(&mut producer)?);
            assert_eq!(typed.is_ok(), is_aligned, "{row}");
        }
        assert_eq!(
            producer.deletions.count(),
            1 + usize::from(dtype == f32::DTYPE),
            "{row}"
        );
    }
    assert_eq!(replayed, 376);
    assert!(read > 300, "only {read} were read");
    Ok(())
}
