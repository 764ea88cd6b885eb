//! What the state machine, the Lambdas and the command line say to each other.
//!
//! A run's messages stand in the execution's history, so they hold no row and no secret.

use duebridge_collector::{Flags, Next, RunError, RunRequest, operator};
use duebridge_control_api::Mapping;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use twox_hash::XxHash3_64;

/// Of [`Run`] and of [`Request`]. A run can outlive a deployment, and a command line be newer than the stack.
pub(crate) const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Event {
    Start {
        input: Value,
        execution: String,
        at: Timestamp,
    },
    Step(Run),
    Crashed {
        run: Run,
        crash: Crash,
    },
    Operator(Request),
    /// Comes to the operator's function every two minutes.
    Watch {
        schedule_is_on: bool,
    },
}

/// What Step Functions says of a task that failed on every attempt.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct Crash {
    pub error: Option<String>,
    pub cause: Option<String>,
}

/// Where a run stands between two steps.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Run {
    pub version: u32,
    pub run_id: String,
    pub flags: Flags,
    pub next: Stage,
    /// With [`Stage::Report`], a failure that is yet to be reported.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Whether `error` is cured only by other settings or flags.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub misconfigured: bool,
}

/// The function to call next, or how the run ended. `run.tf` has a state for each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    Collect,
    Transform,
    Deliver,
    Report,
    Done,
    Skipped,
    Busy,
    Failed,
    Refused,
}

impl From<Next> for Stage {
    fn from(next: Next) -> Self {
        match next {
            Next::Collect => Self::Collect,
            Next::Transform => Self::Transform,
            Next::Deliver => Self::Deliver,
            Next::Report => Self::Report,
            Next::Done => Self::Done,
        }
    }
}

impl Run {
    pub fn request(&self) -> RunRequest {
        RunRequest { id: self.run_id.clone(), flags: self.flags.clone() }
    }
}

/// The same on every attempt. An execution that is named like a run gives the run its name, which is how the
/// command line knows it.
pub(crate) fn run_id(execution_arn: &str, started: Timestamp) -> String {
    let name = execution_arn.rsplit(':').next().unwrap_or_default();
    let shape = b"00000000T000000Z-00000000";
    let fits =
        |(byte, wanted): (u8, &u8)| if *wanted == b'0' { byte.is_ascii_hexdigit() } else { byte == *wanted };
    if name.len() == shape.len() && name.bytes().zip(shape).all(fits) {
        return name.to_owned();
    }
    format!(
        "{}-{:08x}",
        started.strftime("%Y%m%dT%H%M%SZ"),
        XxHash3_64::oneshot(execution_arn.as_bytes()) >> 32
    )
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Request {
    pub version: u32,
    /// A [`Command`], read only once the version is known.
    pub command: Value,
    /// A caller that gives this goes on after [`Refusal::Unfinished`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resume: Option<Box<Resume>>,
}

/// Where a command stands between two steps. The default is its start.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Resume {
    pub continuation: operator::Continuation,
    pub scratch: Option<ParkedFolder>,
}

/// A folder of files that waits in the bucket.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ParkedFolder {
    pub id: String,
    /// Each file's name, and the number of its parts.
    pub files: Vec<(String, usize)>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Command {
    StateMachine,
    Manifests {
        run_id: String,
    },
    Perform(operator::Request),
    /// The only command for the functions that make a run's steps.
    CheckStage(Mapping),
}

/// The operator function answers `{"Ok": ...}` or `{"Err": ...}` with this.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Refusal {
    Busy,
    Config(String),
    Failed(String),
    /// The step's time is up. The same command goes on from here.
    Unfinished(Box<Resume>),
}

impl From<RunError> for Refusal {
    fn from(error: RunError) -> Self {
        match error {
            RunError::Busy => Self::Busy,
            RunError::Config(message) => Self::Config(message),
            RunError::Failed(message) | RunError::Unavailable(message) => Self::Failed(message),
        }
    }
}

impl From<Refusal> for RunError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Busy => Self::Busy,
            Refusal::Config(message) => Self::Config(message),
            Refusal::Failed(message) => Self::Failed(message),
            Refusal::Unfinished(_) => Self::Failed("the command has not finished; give it again".to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXECUTION: &str = "arn:aws:states:eu-central-1:111122223333:execution:stack";

    #[test]
    fn a_run_is_named_after_its_start_and_differs_by_execution() {
        let id = |name| run_id(&format!("{EXECUTION}:{name}"), "2026-12-25T06:00:00.5Z".parse().unwrap());
        assert!(id("Montag früh").starts_with("20261225T060000Z-"));
        assert_eq!(id("one"), id("one"));
        assert_ne!(id("one"), id("other"));
    }

    #[test]
    fn an_execution_named_like_a_run_keeps_its_name() {
        let name = RunRequest::new(Timestamp::UNIX_EPOCH, Flags::default()).id;
        assert_eq!(run_id(&format!("{EXECUTION}:{name}"), Timestamp::MAX), name);
    }
}
