//! The time that a command has, and what it needs in order to go on when that has run out.

use std::sync::atomic::Ordering;

use duebridge_engine::{Findings, Search};
use jiff::Timestamp;

use crate::error::Interrupt;
use crate::{Host, RunError};

pub(super) struct Budget {
    pub deadline: Option<Timestamp>,
    /// Whether a further step follows if the time runs out.
    pub is_renewable: bool,
    /// The run that an earlier step has begun.
    pub run_id: Option<String>,
    pub search: Search,
    /// The command's error says no more than that its time is up.
    pub is_used_up: bool,
}

impl Budget {
    pub(super) fn new(host: &Host, deadline: Option<Timestamp>, findings: Findings) -> Self {
        let search = Search::new(findings, host.clock.clone(), deadline);
        Self { deadline, is_renewable: false, run_id: None, search, is_used_up: false }
    }

    /// The error with which an interrupt ends the command `name`.
    pub(super) fn explain(&mut self, host: &Host, name: &str, interrupt: impl Into<Interrupt>) -> RunError {
        let interrupt = interrupt.into();
        self.is_used_up = matches!(interrupt, Interrupt::OutOfTime) && !host.stop.load(Ordering::Relaxed);
        match interrupt {
            Interrupt::Error(error) => error,
            _ => RunError::Failed(format!("`{name}` was stopped before it had finished; give it again")),
        }
    }
}
