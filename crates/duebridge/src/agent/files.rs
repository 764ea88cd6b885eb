//! What the agent keeps in its data folder.

use std::io::Write;
use std::path::PathBuf;

use duebridge_config::DesiredState;
use duebridge_control_api::RequestEnd;
use serde::{Deserialize, Serialize};

use super::timetable::Timetable;
use crate::exit::{Failure, Outcome};

const FORMAT: u32 = 1;
const MEMORY_FILE: &str = "agent.json";
/// A valid `--config` for the operator's commands, and what the agent goes by while the control plane is down.
const DESIRED_STATE_FILE: &str = "desired-state.json";

/// What outlasts a restart.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Memory {
    #[serde(flatten)]
    pub timetable: Timetable,
    /// A request's id and its end, until the control plane has taken that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<(String, RequestEnd)>,
    /// Set while a run is under way. Found at any other time, it says that the agent was killed in mid-run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_run: bool,
}

pub(super) struct Files(pub PathBuf);

impl Files {
    pub(super) fn memory(&self) -> Outcome<Memory> {
        let stored = std::fs::read(self.0.join(MEMORY_FILE)).unwrap_or_default();
        let stored: serde_json::Value = serde_json::from_slice(&stored).unwrap_or_default();
        if stored["format"].as_u64() > Some(FORMAT.into()) {
            return Err(Failure::usage(format!(
                "{MEMORY_FILE} in --data is of a newer format; upgrade Duebridge"
            )));
        }
        Ok(Memory::deserialize(stored).unwrap_or_default())
    }

    pub(super) fn desired_state(&self, handler: &str) -> Outcome<Option<DesiredState>> {
        let stored = std::fs::read(self.0.join(DESIRED_STATE_FILE)).ok();
        match stored.and_then(|bytes| DesiredState::parse(&bytes).ok()) {
            Some(other) if other.id != handler => Err(Failure::usage(format!(
                "--data belongs to the handler `{}`; give each handler its own folder",
                other.id
            ))),
            desired => Ok(desired),
        }
    }

    pub(super) fn store_memory(&self, memory: &Memory) {
        let mut content = serde_json::json!(memory);
        content["format"] = FORMAT.into();
        self.store(MEMORY_FILE, &content);
    }

    pub(super) fn store_desired_state(&self, desired: &DesiredState) {
        self.store(DESIRED_STATE_FILE, desired);
    }

    /// A full disk must not end the agent, which has to report it.
    fn store(&self, file: &str, content: &impl Serialize) {
        let write = || -> std::io::Result<()> {
            std::fs::create_dir_all(&self.0)?;
            let mut draft = tempfile::NamedTempFile::new_in(&self.0)?;
            draft.write_all(&serde_json::to_vec_pretty(content)?)?;
            draft.as_file().sync_all()?;
            draft.persist(self.0.join(file))?;
            Ok(())
        };
        if let Err(error) = write() {
            tracing::warn!(
                "cannot write {file} in {}: {error}. Check the disk and its permissions",
                self.0.display()
            );
        }
    }
}
