use std::sync::Arc;

use duebridge_engine::store::Store;
use duebridge_engine::target::Target;
use duebridge_secrets::{LoaderSecret, SecretError, SecretSource};
use jiff::Timestamp;

use crate::{Host, RunError};

type Connect<'a> = dyn Fn(&Host, LoaderSecret) -> Result<Arc<dyn Target>, SecretError> + 'a;

/// What a command may need beyond its host. It resolves only the secrets that it needs and the host lacks.
pub struct Dependencies<'a> {
    pub secrets: &'a dyn SecretSource,
    /// Makes the target from the settings of the host that it is given, which a command may have changed.
    pub loader: &'a Connect<'a>,
    /// The store in which `preview` keeps what a run would write: empty, or as the command's last step left it.
    /// Without one it uses memory, and cannot be continued.
    pub scratch: Option<Arc<dyn Store>>,
    /// A command that has not finished by then stops soon after, and loses nothing.
    pub deadline: Option<Timestamp>,
}

impl Dependencies<'_> {
    pub(super) fn connect_control(&self, host: &mut Host) -> Result<(), RunError> {
        if host.control.is_none() { host.connect_control(self.secrets) } else { Ok(()) }
    }

    pub(super) fn connect_sap(&self, host: &mut Host) -> Result<(), RunError> {
        if host.sap.is_none() { host.connect_sap(self.secrets) } else { Ok(()) }
    }

    pub(super) fn connect_loader(&self, host: &mut Host) -> Result<(), RunError> {
        if host.loader.is_none() {
            let secret = LoaderSecret::load(self.secrets, &host.config.secrets.loader)?;
            host.loader = Some((self.loader)(host, secret)?);
        }
        Ok(())
    }
}
