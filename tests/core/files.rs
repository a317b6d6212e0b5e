//! safetensors files. tests/numpy exchanges them with Python's library.

use std::fs;
use std::path::PathBuf;

use devbuf::prelude::*;
use devbuf::safetensors::{Reader, Writer};
use tempfile::TempDir;

use crate::{CPU, counting, message};

pub fn saved() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    Writer::new()
        .tensor("x", &counting(&[2, 3]))
        .save(&path)
        .unwrap();
    (folder, path)
}

#[test]
fn any_strides_are_saved_in_row_major_order() -> Result<()> {
    let ((_folder, path), x) = (saved(), counting(&[3, 4]));
    let views = [
        x.view().transpose(),
        x.view().reverse(1)?.step_by(0, 2)?,
        x.view().broadcast(&[2, 3, 4])?,
    ];
    let writer = (views.iter().zip(["a", "b", "c"]))
        .fold(Writer::new(), |file, (x, name)| file.tensor(name, x));
    writer.save(&path)?;
    let file = Reader::open(&path)?;
    for (name, view) in file.names().zip(&views) {
        let loaded = file.load::<i32, _>(&CPU, name)?;
        assert_eq!(
            (loaded.shape(), loaded.to_vec()?),
            (view.shape(), view.to_vec()?)
        );
    }
    assert_eq!(file.names().len(), 3);
    Ok(())
}

#[test]
fn a_wrong_name_or_type_is_named() -> Result<()> {
    let (_folder, path) = saved();
    let file = Reader::open(&path)?;
    assert!(message(file.load::<i32, _>(&CPU, "y")).ends_with(r#"such as ["x"]"#));
    assert!(message(file.load::<f32, _>(&CPU, "x")).contains("it holds i32, expected f32"));
    assert!(message(file.load_as::<f32, _>(&CPU, "x")).contains("it holds i32"));
    Ok(())
}

#[test]
fn a_file_cut_off_anywhere_is_refused() -> Result<()> {
    let (_folder, path) = saved();
    let (whole, opened) = (fs::read(&path).unwrap(), Reader::open(&path)?);
    for len in 0..whole.len() {
        fs::write(&path, &whole[..len]).unwrap();
        assert!(message(Reader::open(&path)).contains("cut off"), "{len}");
    }
    assert!(matches!(
        opened.load::<i32, _>(&CPU, "x"),
        Err(Error::File { .. })
    ));
    Ok(())
}

#[test]
fn a_lying_header_is_refused() {
    let (_folder, path) = saved();
    let refusal = |shape: &str, offsets: &str| {
        let header =
            format!(r#"{{"x":{{"dtype":"U8","shape":{shape},"data_offsets":{offsets}}}}}"#);
        let prefix = (header.len() as u64).to_le_bytes();
        fs::write(&path, [&prefix, header.as_bytes(), &[0; 4]].concat()).unwrap();
        message(Reader::open(&path).and_then(|file| file.load_any(&CPU.into(), "x")))
    };
    assert!(refusal("[5]", "[0,4]").contains("malformed"));
    assert!(refusal("[3]", "[1,4]").contains("malformed"));
    assert!(refusal("[4294967296,4294967296]", "[0,0]").contains("malformed"));
    assert!(refusal("[3]", "[0,3]").contains("its header covers"));
    assert!(refusal("[18446744073709551]", "[0,18446744073709551]").contains("cut off"));
    assert!(refusal(&format!("[{}4]", "1,".repeat(64)), "[0,4]").contains("64"));
    fs::write(&path, [0xff; 100]).unwrap();
    assert!(message(Reader::open(&path)).contains("not safetensors"));
}

#[test]
fn a_failed_save_leaves_the_old_file_and_nothing_else() -> Result<()> {
    let ((folder, path), x) = (saved(), counting(&[1]));
    let (old, lanes) = (
        fs::read(&path).unwrap(),
        Buffer::<[u8; 2], _>::zeros(&CPU, &[1])?,
    );
    let failure = |file: Writer<'_>| message(file.tensor("a", &x).save(&path));
    assert!(failure(Writer::new().tensor("a", &x)).contains("repeated or reserved"));
    assert!(failure(Writer::new().tensor("__metadata__", &x)).contains("repeated or reserved"));
    assert!(failure(Writer::new().tensor("b", &lanes)).contains("safetensors has no"));
    // Reading this one fails after the draft has begun.
    let device = crate::faults::Frugal::new();
    let strided = counting(&[2, 2]).to_device(&device)?;
    device.allow(0);
    assert!(
        failure(Writer::new().tensor("b", &strided.view().transpose())).contains("out of memory")
    );
    assert_eq!(
        (
            fs::read(&path).unwrap(),
            fs::read_dir(&folder).unwrap().count()
        ),
        (old, 1)
    );
    assert!(matches!(
        Writer::new().save(path.join("below")),
        Err(Error::File { .. })
    ));
    Ok(())
}

#[test]
#[cfg(unix)]
fn a_save_follows_a_link_and_keeps_permissions() -> Result<()> {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let (folder, path) = saved();
    let link = folder.path().join("link");
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&path, &link).unwrap();
    Writer::new().save(&link)?;
    assert_eq!(
        fs::metadata(&path).unwrap().permissions().mode() & 0o777,
        0o640
    );
    assert!(link.is_symlink() && Reader::open(&path)?.names().len() == 0);
    Ok(())
}
