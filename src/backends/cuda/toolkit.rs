//! Finding NVIDIA's libraries where the system's loader does not look.

use std::path::{Path, PathBuf};
use std::{env, fs};

use libloading::Library;

/// Where NVIDIA's wheels keep NVRTC and cuBLAS, under a folder of Python packages.
const IN_WHEELS: &[&str] = if cfg!(windows) {
    &[
        "nvidia/cu13/bin/x86_64",
        "nvidia/cuda_nvrtc/bin",
        "nvidia/cublas/bin",
    ]
} else {
    &[
        "nvidia/cu13/lib",
        "nvidia/cuda_nvrtc/lib",
        "nvidia/cublas/lib",
    ]
};

/// Where a toolkit or a conda environment keeps them.
const IN_TOOLKITS: &[&str] = if cfg!(windows) {
    &["bin/x64", "bin", "Library/bin"]
} else {
    &["lib64", "lib"]
};

/// Loads a library from the library path, or else from a wheel or a toolkit.
///
/// # Safety
/// A library of this name is NVIDIA's, which any thread may load.
pub(super) unsafe fn load(name: &str) -> Option<Library> {
    // SAFETY: the caller vouches for the name.
    let load = |path: &Path| unsafe { Library::new(path.as_os_str()) }.ok();
    load(Path::new(name)).or_else(|| folders().iter().find_map(|folder| load(&folder.join(name))))
}

/// Best first: what this process already uses, then its Python environments, then toolkits.
fn folders() -> Vec<PathBuf> {
    let named = |variables: [&str; 2]| {
        variables
            .map(env::var_os)
            .into_iter()
            .flatten()
            .map(PathBuf::from)
    };
    let (mut folders, mut packages) = (Vec::new(), Vec::new());
    for file in mapped_files() {
        if has_name(&file, |name| name.starts_with("libnvrtc")) {
            folders.extend(file.parent().map(Path::to_owned));
        }
        let holds_packages = |folder: &&Path| {
            has_name(folder, |name| {
                matches!(name, "site-packages" | "dist-packages")
            })
        };
        packages.extend(file.ancestors().find(holds_packages).map(Path::to_owned));
    }
    packages.extend(env::var_os("PYTHONPATH").iter().flat_map(env::split_paths));
    // An interpreter is in its environment's `bin` or `Scripts`, or on Windows at its top.
    let program = env::current_exe().ok();
    let interpreter =
        program.filter(|program| has_name(program, |name| name.starts_with("python")));
    let around = interpreter
        .iter()
        .flat_map(|interpreter| interpreter.ancestors().skip(1).take(2));
    let environments = named(["VIRTUAL_ENV", "CONDA_PREFIX"]).chain(around.map(Path::to_owned));
    packages.extend(environments.flat_map(|environment| packages_of(&environment)));
    packages.dedup();
    let toolkits = named(["CUDA_HOME", "CUDA_PATH"])
        .chain(env::var_os("CONDA_PREFIX").map(PathBuf::from))
        .chain([PathBuf::from("/usr/local/cuda")]);
    for (roots, places) in [(packages, IN_WHEELS), (toolkits.collect(), IN_TOOLKITS)] {
        folders.extend(
            roots
                .iter()
                .flat_map(|root| places.iter().map(|place| root.join(place))),
        );
    }
    // Code is never loaded from wherever the process happens to be working.
    folders.retain(|folder| folder.is_absolute());
    folders.dedup();
    folders
}

fn has_name(path: &Path, test: fn(&str) -> bool) -> bool {
    path.file_name()
        .and_then(|name| name.to_str())
        .is_some_and(test)
}

/// The libraries that the process has loaded, where the system lists them.
fn mapped_files() -> Vec<PathBuf> {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    // Only code counts, so that mapping some data cannot add its folder.
    let code = maps.lines().filter(|line| line.contains(" r-xp "));
    code.filter_map(|line| Some(PathBuf::from(&line[line.find('/')?..])))
        .collect()
}

/// The package folders of a Python environment.
fn packages_of(environment: &Path) -> Vec<PathBuf> {
    if cfg!(windows) {
        return vec![environment.join("Lib/site-packages")];
    }
    let entries = fs::read_dir(environment.join("lib"))
        .into_iter()
        .flatten()
        .flatten();
    entries
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python"))
        .map(|entry| entry.path().join("site-packages"))
        .collect()
}
