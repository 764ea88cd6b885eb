//! Keeps hubs that have nothing to do with each other out of each other's state.
//!
//! Hubs without an `id` share one range of a database's keys, and a hub with one has a range of its own. A hub that
//! is given an `id` later stays where it is, and its pools are marked as its own.

use std::collections::BTreeMap;
use std::path::Path;

use duebridge_engine::PipelineState;
use duebridge_engine::store::Store;
use duebridge_storage::Storage;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::error::{Result, StartError};

/// Whose a pool is, and the address of each of its targets, as of the last start.
#[derive(PartialEq, Serialize, Deserialize)]
struct Ownership {
    id: Option<String>,
    targets: BTreeMap<String, String>,
}

type Ownerships = BTreeMap<String, Ownership>;

impl Ownership {
    /// Whether both may be one hub's: targets were only added or only taken out, and at least one has stayed.
    fn agrees_with(&self, other: &Self, ignore_addresses: bool) -> bool {
        let within = |few: &Self, many: &Self| {
            let kept =
                |(name, url)| many.targets.get(name).is_some_and(|known| ignore_addresses || known == url);
            few.targets.iter().all(kept)
        };
        self.targets.is_empty() == other.targets.is_empty() && (within(self, other) || within(other, self))
    }
}

fn wanted(config: &Config) -> Ownerships {
    let ownership = |targets: &[String]| Ownership {
        id: config.id.clone(),
        targets: targets.iter().map(|name| (name.clone(), config.targets[name].address())).collect(),
    };
    config.pools.iter().map(|(name, pool)| (name.clone(), ownership(&pool.targets))).collect()
}

fn stored(store: &dyn Store) -> Result<(Option<Vec<u8>>, Ownerships)> {
    let bytes = store.get("hub", "pools")?;
    let pools = bytes.as_deref().map(serde_json::from_slice).transpose()?;
    Ok((bytes, pools.unwrap_or_default()))
}

/// Whether a pool has been published, and to none of these targets.
fn has_only_other_targets(store: &dyn Store, pool: &str, ours: &Ownership) -> Result<bool, StartError> {
    let theirs = PipelineState::targets(store, pool).map_err(StartError::failed)?;
    Ok(!theirs.is_empty() && !theirs.iter().any(|name| ours.targets.contains_key(name)))
}

/// Opens the state that belongs to these settings.
pub(crate) fn open_storage(
    config: &Config,
    data: &Path,
    database: Option<&str>,
) -> Result<Storage, StartError> {
    let open = |range: &str| duebridge_storage::open(data, database, range).map_err(StartError::failed);
    let common = open("hub")?;
    let (Some(id), Some(_)) = (&config.id, database) else { return Ok(common) };
    let (_, known) = stored(&*common.store).map_err(StartError::failed)?;
    if known.values().any(|pool| pool.id == config.id) {
        return Ok(common);
    }
    let own = open(&format!("hub/{id}"))?;
    if own.store.get("hub", "format").map_err(StartError::failed)?.is_some() {
        return Ok(own);
    }
    for (pool, ours) in wanted(config) {
        let loads = common.store.get(&format!("hub/{pool}/counters"), "loads").map_err(StartError::failed)?;
        match known.get(&pool) {
            Some(theirs) if theirs.id.is_none() && theirs.agrees_with(&ours, false) => return Ok(common),
            None if loads.is_some() => {
                return Err(StartError::configuration(format!(
                    "the database has a pool `{pool}` from Duebridge 0.1.0, and nothing says whether it is this hub's. \
                     Start the hub that it belongs to once with this version and without an `id`, then start this one again"
                )));
            }
            _ => {}
        }
    }
    tracing::warn!(id, "no state in the database has this id or these targets, so the hub starts empty");
    Ok(own)
}

/// Gives what marks the pools as this hub's, to be called once nothing else speaks against the start.
/// `has_moved` says that the operator has announced a new address.
pub(crate) fn check<'a>(
    config: &Config,
    store: &'a dyn Store,
    is_shared: bool,
    has_moved: bool,
) -> Result<impl FnOnce() -> Result<(), StartError> + use<'a>, StartError> {
    let (bytes, mut known) = stored(store).map_err(StartError::failed)?;
    for (pool, ours) in wanted(config) {
        match known.get(&pool) {
            Some(Ownership { id: Some(owner), .. }) if ours.id.as_ref() != Some(owner) => {
                return Err(StartError::configuration(format!(
                    "the stored pool `{pool}` belongs to the hub `{owner}`. If this is that hub, set `id = \"{owner}\"`. \
                     If not, give it an `id` or a `--data` folder of its own"
                )));
            }
            Some(theirs) if is_shared && ours.id.is_none() && !theirs.agrees_with(&ours, has_moved) => {
                return Err(StartError::configuration(format!(
                    "the database's pool `{pool}` has the targets {:?}, and these settings say {:?}. If this is another \
                     hub, give it an `id`. If it is the same, start it once with an `id` and the earlier targets, and \
                     then change them; for a new `url` alone, `--moved keep` or `--moved resend` is enough",
                    theirs.targets, ours.targets
                )));
            }
            None if is_shared && ours.id.is_none() && has_only_other_targets(store, &pool, &ours)? => {
                return Err(StartError::configuration(format!(
                    "the database has a pool `{pool}` from Duebridge 0.1.0, which was published to other targets than \
                     these. Start the hub that it belongs to once with its old settings, and give any other hub an `id`"
                )));
            }
            _ => drop(known.insert(pool, ours)),
        }
    }
    Ok(move || {
        let new = serde_json::to_vec(&known).map_err(StartError::failed)?;
        let written = store.swap("hub", "pools", bytes.as_deref(), Some(&new)).map_err(StartError::failed)?;
        // Hubs with the same settings may start at the same moment.
        match written || stored(store).map_err(StartError::failed)?.1 == known {
            true => Ok(()),
            false => Err(StartError::failed(
                "a hub with other settings started at the same moment; start this one again",
            )),
        }
    })
}
