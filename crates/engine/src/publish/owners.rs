//! Keeps two items from giving the same row id, since each would overwrite the other at the target.
//!
//! The item that gave an id first owns it for as long as it gives it. Most ids [start with their item's
//! key](starts_with_key), and then the id itself names its owner. The owners of all other ids are in an index.

use std::collections::{BTreeSet, HashMap};

use compact_str::CompactString;
use duebridge_model::{Item, KEY_SEPARATOR, MAX_KEY_BYTES, Renderer, RowTypeId, Version};

use crate::keyspaces::starts_with_key;
use crate::lookups::{Finder, ItemCache};
use crate::store::Group;
use crate::{Error, Ledgers};

/// A row that an item gives.
pub(super) struct Claim<'a> {
    pub id: &'a str,
    pub key: &'a str,
    pub arrived: Option<&'a Version>,
}

pub(super) struct Owners {
    ledgers: Ledgers,
    row_type: RowTypeId,
    /// Whether the index has any entry.
    pub in_use: bool,
    /// The new entries, which are not stored yet.
    claimed: HashMap<CompactString, CompactString>,
}

impl Owners {
    pub(super) fn new(ledgers: &Ledgers, row_type: RowTypeId) -> Result<Self, Error> {
        let index = ledgers.keyspaces.owners(ledgers.object(row_type));
        let in_use = !ledgers.keys(&index, None, 1)?.is_empty();
        Ok(Self { ledgers: ledgers.clone(), row_type, in_use, claimed: HashMap::new() })
    }

    /// The owner that the index names for each id.
    pub(super) fn listed(&self, ids: &[&str]) -> Result<Vec<Option<CompactString>>, Error> {
        let index = self.ledgers.keyspaces.owners(self.ledgers.object(self.row_type));
        let ids = if self.in_use { ids } else { return Ok(vec![None; ids.len()]) };
        self.ledgers.pool.engine.read(&index, ids, |key| Ok(CompactString::from_utf8(key).ok()))
    }

    /// Grants the claims in the order of their items' arrival. Gives the owner's key for each that is refused, by the
    /// claim's key and id. All items must be stored as they are now.
    pub(super) fn settle(
        &mut self,
        mut claims: Vec<Claim<'_>>,
        renderer: &mut Renderer<'_>,
    ) -> Result<Refused, Error> {
        claims.sort_by_key(|claim| claim.arrived.map(|version| (version.load, version.position)));
        let listed = self.listed(&claims.iter().map(|claim| claim.id).collect::<Vec<_>>())?;
        let mut refused = Refused::new();
        for (Claim { id, key, .. }, listed) in claims.into_iter().zip(listed) {
            let listed = self.claimed.get(id).cloned().or(listed);
            if listed.as_deref().map_or(starts_with_key(id, key), |owner| owner == key) {
                continue;
            }
            match listed.or_else(|| self.key_in(id)) {
                Some(owner) if self.still_gives(&owner, id, renderer)? => {
                    refused.insert((key.into(), id.into()), owner);
                }
                _ => drop(self.claimed.insert(id.into(), key.into())),
            }
        }
        self.in_use |= !self.claimed.is_empty();
        Ok(refused)
    }

    /// The key of the item that gives this id, if any does.
    pub(super) fn key_of(&self, id: &str) -> Result<Option<CompactString>, Error> {
        let listed = self.listed(&[id])?.pop().flatten();
        Ok(self.claimed.get(id).cloned().or(listed).or_else(|| self.key_in(id)))
    }

    /// The one key that this id can start with.
    fn key_in(&self, id: &str) -> Option<CompactString> {
        let model = self.ledgers.pool.model();
        let parts: Vec<&str> = id.split('-').collect();
        let parts = parts.get(..model.items[model.rows[self.row_type].item].key_length())?;
        let key = parts.join(KEY_SEPARATOR.encode_utf8(&mut [0; 4]));
        ((1..=MAX_KEY_BYTES).contains(&key.len()) && !key.contains('\0')).then(|| key.into())
    }

    /// An item that is in doubt, or whose row stays at the target for good, keeps the ids that it has there.
    fn still_gives(&self, key: &str, id: &str, renderer: &mut Renderer<'_>) -> Result<bool, Error> {
        let pool = &self.ledgers.pool;
        let Some(item) =
            pool.items(pool.model().rows[self.row_type].item, &[key])?.pop().filter(Item::is_live)
        else {
            return Ok(false);
        };
        // Only ids are wanted here, and what could be read decides about blocks alone.
        let (unreadable, mut cache) = (BTreeSet::new(), ItemCache::default());
        let mut finder = Finder::new(pool, &unreadable, &mut cache);
        let rendered = renderer.render(self.row_type, key, &item, &mut finder);
        finder.error.map_or(Ok(()), Err)?;
        let in_doubt = rendered.uncertain || !rendered.waits_for.is_empty();
        let stays = |row: &crate::RowState| {
            row.id == id && row.accepted.as_ref().is_some_and(|accepted| accepted.keep || in_doubt)
        };
        Ok(rendered.rows.iter().any(|row| row.id == id)
            || self.ledgers.rows(self.row_type, key)?.iter().any(stays))
    }

    /// The new entries of the index.
    pub(super) fn into_writes(self) -> Group {
        let mut index = Group::new(&self.ledgers.keyspaces.owners(self.ledgers.object(self.row_type)));
        self.claimed.iter().for_each(|(id, key)| index.put(id, key.as_bytes()));
        index
    }
}

pub(super) type Refused = HashMap<(CompactString, CompactString), CompactString>;
