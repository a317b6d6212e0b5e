//! Runs NumPy and PyTorch in a child process, so that they take turns with Rust contenders.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use devbuf::prelude::Number;
use serde_json::json;

use crate::Contender;

/// OpenMP's workers spin this long for more work, on cores that the next contender needs.
const SPIN_MILLISECONDS: u64 = 3;

/// A Python interpreter that has imported `np` and `torch`. Its methods panic if Python fails.
pub struct Python {
    child: RefCell<Child>,
    replies: RefCell<BufReader<ChildStdout>>,
}

impl Python {
    /// Starts the `python` on the path, with its libraries limited to `threads`.
    pub fn start(threads: usize) -> Self {
        let limits = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"];
        let mut child = Command::new("python")
            .args(["-c", include_str!("../harness/peer.py")])
            .envs(limits.map(|name| (name, threads.to_string())))
            .env("KMP_BLOCKTIME", SPIN_MILLISECONDS.to_string())
            // OpenBLAS takes its spin as a power of two, in cycles.
            .env("OPENBLAS_THREAD_TIMEOUT", "22")
            // These would hold OpenBLAS to an older processor's kernels.
            .env_remove("OPENBLAS_CORETYPE")
            .env_remove("OPENBLAS_L2_SIZE")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("cannot start python: run this through scripts/bench");
        let replies = BufReader::new(child.stdout.take().expect("stdout is piped"));
        let python = Self {
            child: child.into(),
            replies: replies.into(),
        };
        // Waits for the imports, which would disturb whatever is timed next.
        python.run("");
        python
    }

    /// Runs statements, whose variables stay for later ones.
    pub fn run(&self, code: &str) {
        self.request(json!({ "run": code }));
    }

    /// The value of a numeric expression.
    pub fn evaluate(&self, expression: &str) -> f64 {
        self.request(json!({ "evaluate": expression }))
    }

    /// A contender that times `statement` inside Python.
    pub fn contender(&self, name: &'static str, statement: &str) -> Contender<'_> {
        let statement = statement.to_owned();
        let mut contender = Contender::timed(name, move |calls| {
            Duration::from_secs_f64(self.request(json!({ "time": statement, "calls": calls })))
        });
        contender.rest = Duration::from_millis(SPIN_MILLISECONDS + 1);
        contender
    }

    /// As [`Contender::queued`], where the function `wait` waits for the device.
    pub fn queued<'a>(&'a self, name: &'static str, work: &'a str, wait: &'a str) -> Contender<'a> {
        Contender::timed(name, move |calls| self.time_queued(work, wait, calls))
    }

    /// How long it takes to do `work` so many times, and then to call `wait`.
    pub fn time_queued(&self, work: &str, wait: &str, calls: u64) -> Duration {
        let batch = format!("for _ in range({calls}): {work}\n{wait}()");
        Duration::from_secs_f64(self.request(json!({ "time": batch, "calls": 1 })))
    }

    fn request(&self, request: serde_json::Value) -> f64 {
        let mut child = self.child.borrow_mut();
        let requests = child.stdin.as_mut().expect("stdin is piped");
        requests
            .write_all(format!("{request}\n").as_bytes())
            .expect("Python has exited");
        let mut reply = String::new();
        self.replies
            .borrow_mut()
            .read_line(&mut reply)
            .expect("cannot read from Python");
        reply
            .trim()
            .parse()
            .unwrap_or_else(|_| panic!("Python failed on {request}"))
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        // Waiting closes the child's input first, which ends its loop.
        let _ = self.child.get_mut().wait();
    }
}

/// What NumPy and PyTorch call `T`.
pub fn python_dtype<T: Number>() -> String {
    match T::DTYPE.to_string().split_at(1) {
        ("u", bits) => format!("uint{bits}"),
        ("i", bits) => format!("int{bits}"),
        ("f", bits) => format!("float{bits}"),
        _ => "bfloat16".into(),
    }
}
