//! Gives a check a process to itself, and measures it.

#![allow(dead_code, reason = "each test binary uses its own part")]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::{env, fs, thread};

/// True in a child that runs the calling test alone, after `setup` in a shell. In the parent,
/// it waits for that child to pass.
pub fn is_alone_after(setup: &str) -> bool {
    if env::var_os("DEVBUF_TEST_CHILD").is_some() {
        return true;
    }
    let name = thread::current().name().unwrap().to_owned();
    let script = format!("{setup} && exec \"$0\" --nocapture --exact {name}");
    let child = Command::new("sh")
        .args(["-c", &script])
        .arg(env::current_exe().unwrap())
        .env("DEVBUF_TEST_CHILD", "1")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&child.stdout);
    assert!(
        report.contains("1 passed"),
        "{report}{}",
        String::from_utf8_lossy(&child.stderr)
    );
    false
}

/// Runs `check` in a forked child, and fails if that panics, crashes or hangs.
#[track_caller]
pub fn forked(check: impl FnOnce()) {
    let mut status = 0;
    // SAFETY: the child runs only `check`, and leaves without the parent's exit handlers.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            libc::_exit(catch_unwind(AssertUnwindSafe(check)).is_err().into());
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    assert_eq!(status, 0, "the forked child's wait status");
}

/// One of the sizes in `/proc/self/status`, such as `VmRSS`.
pub fn status_bytes(field: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field));
    let kibibytes = line.unwrap().trim_matches(|c: char| !c.is_ascii_digit());
    kibibytes.parse::<usize>().unwrap() << 10
}

/// A sanitizer holds freed memory back, and checks for leaks by itself.
pub fn is_sanitized() -> bool {
    env::var_os("DEVBUF_SANITIZER").is_some()
}
