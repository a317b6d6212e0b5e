//! Prints results as lines of JSON, for `harness/report.py` to judge and lay out.

use serde_json::json;

use crate::Timing;

/// What is asked of devbuf, next to a peer.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// At least this many times as fast.
    Faster(f64),
    /// Takes at most this fraction longer: `Within(0.1)` is "within 10%".
    Within(f64),
    /// The row only informs.
    None,
}

/// Prints a row that compares two times.
pub fn report(work: &str, ours: Timing, peer: Timing, target: Target) {
    let least_ratio = match target {
        Target::Faster(ratio) => Some(ratio),
        Target::Within(fraction) => Some(1.0 / (1.0 + fraction)),
        Target::None => None,
    };
    let row = json!({
        "work": work,
        "ours": ours.seconds,
        "peer": peer.name,
        "theirs": peer.seconds,
        "target": least_ratio,
    });
    println!("{row}");
}

/// Prints a row that sums up several ratios.
pub fn report_ratio(work: &str, ratio: f64, target: Option<f64>) {
    println!(
        "{}",
        json!({ "work": work, "ratio": ratio, "peer": "the best", "target": target })
    );
}

/// Prints a row for a quantity, such as a count or an error, that must not exceed `limit`.
pub fn report_limit(work: &str, value: f64, limit: f64, unit: &str) {
    println!(
        "{}",
        json!({ "work": work, "value": value, "limit": limit, "unit": unit })
    );
}

/// Prints a row for work that this machine cannot measure.
pub fn report_skip(work: &str, reason: &str) {
    println!("{}", json!({ "work": work, "skipped": reason }));
}
