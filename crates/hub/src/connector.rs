//! Connects to a target on first use, and again after a failure.

use std::sync::{Arc, Mutex};

use duebridge_engine::target::{Format, Target};

use crate::config::TargetConfig;
use crate::signal::{Signal, lock};

pub type Connection = (Arc<dyn Format>, Arc<dyn Target>);

/// Makes a connection from a target's settings. An error names the cause and the remedy.
pub type Connect = Arc<dyn Fn(&TargetConfig) -> Result<Connection, String> + Send + Sync>;

pub(crate) struct Connector {
    pub config: TargetConfig,
    pub connect: Connect,
    pub signal: Arc<Signal>,
    pub connection: Mutex<Option<Connection>>,
}

impl Connector {
    pub(crate) fn connect(&self) -> Result<Connection, String> {
        let mut connection = lock(&self.connection);
        if let Some(connection) = &*connection {
            return Ok(connection.clone());
        }
        Ok(connection.insert((self.connect)(&self.config)?).clone())
    }

    /// The next publication reads the secret again, so that a new token needs no restart.
    pub(crate) fn disconnect(&self) {
        lock(&self.connection).take();
    }
}
