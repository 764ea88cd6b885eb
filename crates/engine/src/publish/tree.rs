//! Keeps the rows of a type that is its own parent from making a cycle at the target.

use std::collections::{BTreeSet, HashMap, HashSet};

use compact_str::CompactString;
use duebridge_model::{Renderer, RowTypeId};

use super::owners::Owners;
use crate::lookups::{Finder, ItemCache};
use crate::{Error, Ledgers};

/// How many members of a cycle its message names.
const NAMED: usize = 10;

/// Why a row must not go under its parent.
pub(super) enum Obstacle {
    /// The row is among its own ancestors. The text names them.
    Cycle(String),
    /// At the target, its new parent still stands below it, by way of these rows. One of them is about to move.
    StillBelow(Vec<CompactString>),
}

/// By the id of the row.
pub(super) type Obstacles = HashMap<CompactString, Obstacle>;

pub(super) struct Tree {
    ledgers: Ledgers,
    row_type: RowTypeId,
    /// Which of the row type's parents is of its own type.
    pub index: usize,
    /// For each id whose ancestors have been followed: the cycle that it is on, if any.
    cycles: HashMap<CompactString, Option<String>>,
    /// The new parent of each row that has been let move.
    moving: HashMap<CompactString, CompactString>,
}

impl Tree {
    pub(super) fn of(ledgers: &Ledgers, row_type: RowTypeId) -> Option<Self> {
        let index = ledgers.pool.model().own_parent(row_type)?;
        Some(Self {
            ledgers: ledgers.clone(),
            row_type,
            index,
            cycles: HashMap::new(),
            moving: HashMap::new(),
        })
    }

    /// Follows the parents that the pool's items name.
    pub(super) fn obstacle(
        &mut self,
        id: &str,
        parent: &str,
        owners: &Owners,
        renderer: &mut Renderer<'_>,
    ) -> Result<Option<Obstacle>, Error> {
        let (mut path, mut seen) = (Vec::<CompactString>::new(), HashSet::new());
        let mut next = Some(CompactString::from(id));
        while let Some(row) = next.take_if(|row| !self.cycles.contains_key(row) && seen.insert(row.clone())) {
            next = if row == id { Some(parent.into()) } else { self.parent_in_pool(&row, owners, renderer)? };
            path.push(row);
        }
        let start = path.iter().position(|row| Some(row) == next.as_ref()).unwrap_or(path.len());
        let cycle = describe(&path[start..]);
        self.cycles.extend(
            path.into_iter().enumerate().map(|(at, row)| (row, (at >= start).then(|| cycle.clone()))),
        );
        Ok(self.cycles.get(id).cloned().flatten().map(Obstacle::Cycle))
    }

    /// For a row that the target has under another parent. Rows that move in the same batch may each be accepted or
    /// not, so both their parents are followed.
    pub(super) fn obstacle_at_target(
        &mut self,
        id: &str,
        parent: &str,
        owners: &Owners,
    ) -> Result<Option<Obstacle>, Error> {
        let row_type = &self.ledgers.pool.model().rows[self.row_type];
        let mut above = BTreeSet::new();
        let mut open = vec![CompactString::from(parent)];
        while let Some(row) = open.pop() {
            if row == id {
                return Ok(Some(Obstacle::StillBelow(above.into_iter().collect())));
            }
            if row.is_empty() || !above.insert(row.clone()) {
                continue;
            }
            let Some(key) = owners.key_of(&row)? else { continue };
            let states = self.ledgers.rows(self.row_type, &key)?;
            let state = states.iter().find(|it| it.id == row && it.at_target());
            open.extend(state.and_then(|state| state.parent(row_type, self.index).cloned()));
            open.extend(self.moving.get(&row).cloned());
        }
        self.moving.insert(id.into(), parent.into());
        Ok(None)
    }

    fn parent_in_pool(
        &self,
        id: &str,
        owners: &Owners,
        renderer: &mut Renderer<'_>,
    ) -> Result<Option<CompactString>, Error> {
        let pool = &self.ledgers.pool;
        let Some(key) = owners.key_of(id)? else { return Ok(None) };
        let item = pool.items(pool.model().rows[self.row_type].item, &[&key])?.pop().unwrap_or_default();
        let (unreadable, mut cache) = (BTreeSet::new(), ItemCache::default());
        let mut finder = Finder::new(pool, &unreadable, &mut cache);
        let rendered = renderer.render(self.row_type, &key, &item, &mut finder);
        finder.error.map_or(Ok(()), Err)?;
        let ready = rendered.rows.iter().find(|row| row.id == id).and_then(|row| row.content.as_ref().ok());
        Ok(ready.map(|ready| ready.parents[self.index].clone()).filter(|parent| !parent.is_empty()))
    }
}

fn describe(cycle: &[CompactString]) -> String {
    let named = cycle.iter().take(NAMED).map(CompactString::as_str);
    let path: Vec<&str> = named
        .chain((cycle.len() > NAMED).then_some("..."))
        .chain(cycle.first().map(CompactString::as_str))
        .collect();
    format!("it is its own ancestor: {}. Give one of these another parent", path.join(" under "))
}
