//! Keeps in a handler's summary what its findings need to know of the variant.

use duebridge_config::DesiredState;
use duebridge_model::Model;
use jiff::Timestamp;

use super::variant_versions::{COLUMNS, Stage, Stored, VariantVersion, stored_version};
use crate::db::{Sql, params};
use crate::error::Result;
use crate::history::VariantInUse;

const FICA: &str = "s4-fica";

/// Reads a text only if the version is another than the `known` one.
pub(super) fn follow(
    sql: Sql,
    record: &DesiredState,
    known: Option<VariantInUse>,
    now: Timestamp,
) -> Result<Option<VariantInUse>> {
    let select = format!(
        "SELECT {COLUMNS} FROM control_variants WHERE name = $1 AND resolved <> '' \
         AND (version = $2 OR stage IN ('live', 'staged'))"
    );
    let pinned = record.variant_version.unwrap_or(0);
    let all = sql.all(&select, params![&record.variant, pinned], VariantVersion::from_row)?;
    let on_trial = all.iter().find(|it| it.stage == Stage::Staged && it.given_to.contains(&record.id));
    let followed = on_trial.or_else(|| all.iter().find(|it| it.stage == Stage::Live)).map(|it| it.version);
    let wanted = record.variant_version.or(followed);
    let Some(VariantVersion { name, version, .. }) = all.into_iter().find(|it| Some(it.version) == wanted)
    else {
        return Ok(None);
    };
    if known.as_ref().is_some_and(|known| known.name == name && known.version == version) {
        return Ok(known);
    }
    let stored = stored_version(sql, &name, Some(version))?;
    let lacks_dunning_rules = !has_dunning_rules(&stored.resolved) && rests_on_fica(sql, stored)?;
    Ok(Some(VariantInUse { name, version, since: now, lacks_dunning_rules }))
}

pub(super) fn has_dunning_rules(resolved: &str) -> bool {
    resolved.lines().any(|line| line.trim_start_matches([' ', '[']).starts_with("blocking."))
}

fn rests_on_fica(sql: Sql, mut stored: Stored) -> Result<bool> {
    while stored.this.name != FICA {
        let Some(base) = &stored.this.base else {
            return Ok(Model::base_of(&stored.model).is_some_and(|base| base == FICA));
        };
        stored = stored_version(sql, &base.name, Some(base.version))?;
    }
    Ok(true)
}
