//! Whether stored state may be used after SAP's or the Loader's address has changed.

use duebridge_config::DesiredState;
use duebridge_engine::Error;

use crate::state::{SapAddress, State};
use crate::{Moved, RunError};

pub(crate) fn loader_address(config: &DesiredState) -> String {
    config.delivery.url.trim_end_matches('/').to_owned()
}

/// Binds the state to SAP's configured address, if it may be.
pub(crate) fn follow(state: &mut State, config: &DesiredState, moved: Option<Moved>) -> Result<(), RunError> {
    let new = SapAddress {
        sap: config.sap.base_url.trim_end_matches('/').to_owned(),
        client: config.sap.client.clone(),
    };
    // An address that has never worked can simply be corrected.
    let has_read = state.load > 0 || state.watermark.is_some();
    let old = state.addresses.replace(new.clone()).filter(|old| has_read && *old != new);
    match (moved, old) {
        (None, Some(old)) => {
            let name = |at: &SapAddress| {
                format!("{} (client {})", at.sap, at.client.as_deref().unwrap_or("not set"))
            };
            return Err(unconfirmed(&format!("SAP was {} and is now {}", name(&old), name(&new))));
        }
        (Some(Moved::Resend), _) => state.forget_reads(),
        _ => {}
    }
    Ok(())
}

/// Adds the remedy to the engine's error for a Loader that has moved.
pub(crate) fn explain(error: Error) -> RunError {
    match error {
        Error::Moved { from, to } => unconfirmed(&format!("`delivery.url` was {from} and is now {to}")),
        other => other.into(),
    }
}

fn unconfirmed(change: &str) -> RunError {
    RunError::Config(format!(
        "{change}. Run once with `--moved keep` if it is the same system under a new address, \
         or with `--moved resend` to read and send everything to another"
    ))
}
