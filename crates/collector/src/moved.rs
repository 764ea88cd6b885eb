//! Whether stored state may be used after SAP's or the Loader's address has changed.

use duebridge_config::DesiredState;

use crate::session::Session;
use crate::state::{Addresses, Reset, State};
use crate::{Moved, RunError};

impl Addresses {
    pub(crate) fn of(config: &DesiredState) -> Self {
        let plain = |url: &str| url.trim_end_matches('/').to_owned();
        Self {
            sap: plain(&config.sap.base_url),
            client: config.sap.client.clone(),
            delivery: plain(&config.delivery.url),
        }
    }
}

impl Session<'_> {
    /// Binds the state to the configured addresses, if it may be.
    pub(crate) fn follow_move(&mut self, moved: Option<Moved>) -> Result<(), RunError> {
        let new = Addresses::of(&self.host.config);
        let old = self.state.addresses.replace(new.clone()).unwrap_or_else(|| new.clone());
        // An address that has never worked can simply be corrected.
        let has_read = self.state.load > 0 || self.state.watermark.is_some();
        let has_sent = self.has_sent()?;
        let change = if old.delivery != new.delivery && has_sent {
            Some(format!("`delivery.url` was {} and is now {}", old.delivery, new.delivery))
        } else if (&old.sap, &old.client) != (&new.sap, &new.client) && has_read {
            let name =
                |at: &Addresses| format!("{} (client {})", at.sap, at.client.as_deref().unwrap_or("not set"));
            Some(format!("SAP was {} and is now {}", name(&old), name(&new)))
        } else {
            None
        };
        match (moved, change) {
            (None, Some(change)) => {
                return Err(RunError::Config(format!(
                    "{change}. Run once with `--moved keep` if it is the same system under a new address, \
                     or with `--moved resend` to read and send everything to another"
                )));
            }
            (Some(Moved::Resend), _) => {
                let reset = if old.delivery == new.delivery { Reset::Resend } else { Reset::Wipe };
                let State { format, addresses, load, arrival, reset: unfinished, .. } =
                    std::mem::take(&mut self.state);
                self.state = State {
                    format,
                    addresses,
                    load,
                    arrival,
                    reset: unfinished.max(Some(reset)),
                    ..State::default()
                };
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether the Loader has taken a row. Before the first watermark, each ledger's start is looked at.
    fn has_sent(&self) -> Result<bool, RunError> {
        if self.state.watermark.is_some() {
            return Ok(true);
        }
        for row_type in self.model.rows.ids() {
            let items = self.publisher.ledgers().scan(row_type, None, 100)?;
            if items.iter().flat_map(|item| &item.1).any(|row| row.at_target()) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
