//! Which variant a preview tries.

use duebridge_config::DesiredState;
use duebridge_control_api::Mapping;

use crate::{Host, RunError, mapping};

/// A run takes its variant from the control plane whatever the config says. A preview is how a change is tried, so it
/// takes what it is given, and refuses what it cannot get.
pub(super) fn chosen(host: &Host, version: Option<u32>, is_stated: bool) -> Result<Mapping, RunError> {
    let config = &host.config;
    let Some(control) = host.control.as_ref().filter(|_| host.variant_file.is_none()) else {
        return match version {
            None => mapping::local(host),
            Some(_) => Err(RunError::Config(format!(
                "`{}` is not a control plane's variant, so it has no versions; leave out `--variant-version`",
                config.variant
            ))),
        };
    };
    let (current, _) = mapping::current(host)?;
    let is_given = is_stated || config.variant != DesiredState::default().variant;
    if is_given && config.variant != current.variant {
        return Err(RunError::Config(format!(
            "`variant` is `{}`, but the data handler's is `{}`. Correct it, or give the path of a file to try \
             another",
            config.variant, current.variant
        )));
    }
    match version.or(config.variant_version).filter(|version| *version != current.version) {
        None => Ok(current),
        Some(version) => {
            control.mapping_at(&config.id, version).map_err(|error| RunError::Failed(error.to_string()))
        }
    }
}
