//! Showing a download's progress on standard error.

use std::io::{Write, stderr};
use std::sync::atomic::{AtomicU64, Ordering};

use hf_hub::progress::{DownloadEvent, FileStatus, ProgressEvent, ProgressHandler};

pub struct Percentage {
    file: String,
    shown: AtomicU64,
}

impl Percentage {
    pub fn of(file: &str) -> Self {
        Self {
            file: file.into(),
            shown: AtomicU64::new(0),
        }
    }

    fn show(&self, done: u64, total: u64) {
        let percent = (100 * done).checked_div(total).unwrap_or(0);
        if self.shown.fetch_max(percent, Ordering::Relaxed) < percent {
            let end = if percent == 100 { '\n' } else { '\r' };
            // A download goes on though nobody watches.
            let _ = write!(stderr(), "downloading {}: {percent}%{end}", self.file);
        }
    }
}

impl ProgressHandler for Percentage {
    fn on_progress(&self, event: &ProgressEvent) {
        match event {
            // A file that is already here is reported only as complete.
            ProgressEvent::Download(DownloadEvent::Progress { files }) => files
                .iter()
                .filter(|file| file.status == FileStatus::InProgress)
                .for_each(|file| self.show(file.bytes_completed, file.total_bytes)),
            ProgressEvent::Download(DownloadEvent::AggregateProgress {
                bytes_completed,
                total_bytes,
                ..
            }) => self.show(*bytes_completed, *total_bytes),
            _ => {}
        }
    }
}
