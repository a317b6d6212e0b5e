//! How far some work raises the process's resident memory.

use std::fs;

use devbuf::prelude::*;

use crate::{report_limit, report_skip};

/// Room in a memory limit for rounding to huge pages, and for code that is paged in.
const SLACK_MIB: usize = 8;

/// Reports how far `work` raises resident memory, against what it has a right to.
pub fn report_peak(
    cpu: &Cpu,
    name: &str,
    due_mib: usize,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    cpu.clear_pool();
    let before = reset_peak().and_then(|()| peak_mib());
    work()?;
    match before.zip(peak_mib()) {
        Some((before, after)) => {
            report_limit(name, after - before, (due_mib + SLACK_MIB) as f64, "MiB")
        }
        None => report_skip(name, "this system does not report peak memory"),
    }
    Ok(())
}

/// Linux lowers the recorded peak to the present size when it is sent a 5.
fn reset_peak() -> Option<()> {
    fs::write("/proc/self/clear_refs", "5").ok()
}

fn peak_mib() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim_end_matches("kB").trim().parse::<f64>().ok()? / 1024.0)
}
