//! A background job's output, and how it ended.

use std::collections::VecDeque;
use std::io::PipeWriter;
use std::sync::{Arc, Condvar, Mutex};

use super::control::Control;

pub(crate) struct Job {
    pub id: String,
    pub line: String,
    pub control: Arc<Control>,
    pub shows_secret: bool,
    pub progress: Mutex<Progress>,
    pub over: Condvar,
}

#[derive(Default)]
pub(crate) struct Progress {
    pub kept: VecDeque<u8>,
    /// The bytes that it has printed, and those that the model has been shown.
    pub printed: usize,
    pub shown: usize,
    pub input: Option<PipeWriter>,
    pub ended: Option<String>,
    /// The same, for a model that may not read what it printed.
    pub ended_plainly: String,
    /// The model has heard that it ended.
    pub is_end_told: bool,
}

impl Progress {
    pub fn latest(&self, bytes: usize) -> String {
        let latest: Vec<_> =
            self.kept.range(self.kept.len().saturating_sub(bytes)..).copied().collect();
        String::from_utf8_lossy(&latest).into_owned()
    }
}
