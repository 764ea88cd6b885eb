//! The way from one pool to one target.

use std::sync::{Arc, Mutex};

use duebridge_config::{Delivery, Retry};
use duebridge_engine::store::Chunks;
use duebridge_engine::target::{Answer, Batch, Format, Target};
use duebridge_engine::{IntermediateStates, Ledgers, PublicationHandler, RowState};
use duebridge_model::RowTypeId;
use duebridge_secrets::{LoaderSecret, SecretError, SecretSource};

use crate::error::Result;
use crate::pool::{PAGE, one_by_one};
use crate::signal::{Signal, lock};

type Connection = (Arc<dyn Format>, Arc<dyn Target>);

pub(crate) struct Outlet {
    pub name: String,
    /// The row types that it is sent.
    pub rows: Vec<RowTypeId>,
    pub ledgers: Ledgers,
    pub intermediate_states: IntermediateStates,
    pub handler: Option<Arc<dyn PublicationHandler>>,
    pub connector: Connector,
}

impl Outlet {
    /// The rows in trouble, by their items' keys.
    pub(crate) fn troubled(
        &self,
        row_type: RowTypeId,
        after: Option<&str>,
    ) -> impl Iterator<Item = Result<(String, Vec<RowState>)>> {
        let scan = move |after: Option<&str>, limit| self.ledgers.troubled(row_type, after, limit);
        one_by_one(Chunks::new(PAGE, scan).after(after))
    }
}

/// Connects to a target on first use, and again after a failure.
pub(crate) struct Connector {
    pub delivery: Delivery,
    pub retry: Retry,
    pub secrets: Arc<dyn SecretSource>,
    pub secret: String,
    pub signal: Arc<Signal>,
    pub connection: Mutex<Option<Connection>>,
}

impl Connector {
    pub(crate) fn connect(&self) -> Result<Connection, SecretError> {
        let mut connection = lock(&self.connection);
        if let Some(connection) = &*connection {
            return Ok(connection.clone());
        }
        let secret = LoaderSecret::load(&*self.secrets, &self.secret)?;
        let (format, target) =
            duebridge_targets::delivery(&self.delivery, &self.retry, secret, self.signal.clone())?;
        let target = Arc::new(UntilStopped { target, signal: self.signal.clone() });
        Ok(connection.insert((format, target)).clone())
    }

    /// The next publication reads the secret again, so that a new token needs no restart.
    pub(crate) fn disconnect(&self) {
        lock(&self.connection).take();
    }
}

/// Ends a long publication between two batches when the hub stops.
struct UntilStopped {
    target: Arc<dyn Target>,
    signal: Arc<Signal>,
}

impl Target for UntilStopped {
    fn send(&self, batch: &Batch<'_>) -> Answer {
        if self.signal.is_stopping() {
            return Answer::Unanswered { error: "the hub was stopped".into() };
        }
        self.target.send(batch)
    }
}
