//! Keeps two kinds of people out of the state and the archive: erased debtors, and strangers, who are no debtors.

use std::collections::{BTreeSet, HashSet};

use duebridge_engine::source::{Mode, Read};
use duebridge_engine::store::WriteBatch;
use duebridge_engine::{CHUNK, Debtor, ERASED, Error, Pool, Search};
use duebridge_model::{Item, RawType};

use super::archive::{PageArchive, PageName};
use super::convert::{PageRecords, grouped_updates};
use super::optional;
use super::phases::{Fetch, Position};
use super::queue::{self, Lookup, forms};
use crate::{Field, Row, Rows};

const PAGES_PER_STEP: usize = 100;

pub(super) struct Screen<'a> {
    pool: &'a Pool,
    raw: &'a RawType,
    fields: Vec<Field>,
    has_erased: bool,
}

fn has_none(item: &Item, slot: usize) -> bool {
    item.elements(slot).next().is_none()
}

impl<'a> Screen<'a> {
    pub(super) fn new(pool: &'a Pool, raw: &'a RawType) -> Result<Self, Error> {
        let has_erased = raw.debtor.is_some() && !pool.store().scan(ERASED, "", None, 1)?.is_empty();
        Ok(Self { pool, raw, fields: optional::archived_fields(raw), has_erased })
    }

    pub(super) fn is_idle(&self) -> bool {
        !self.has_erased && self.raw.only_with.is_none()
    }

    /// `None` if the reply holds no stranger.
    pub(super) fn without_strangers(&self, rows: &Rows) -> Result<Option<Rows>, Error> {
        let Some((item_type, slot)) = self.raw.only_with else { return Ok(None) };
        self.without(rows, |ids| {
            Ok(self.pool.items(item_type, ids)?.iter().map(|item| has_none(item, slot)).collect())
        })
    }

    /// `None` if the reply holds no erased debtor.
    pub(super) fn without_erased(&self, rows: &Rows) -> Result<Option<Rows>, Error> {
        if !self.has_erased {
            return Ok(None);
        }
        self.without(rows, |ids| {
            let mut erased = vec![false; ids.len()];
            self.pool.store().get_many(ERASED, ids, &mut |index, _| erased[index] = true)?;
            Ok(erased)
        })
    }

    fn without(
        &self,
        rows: &Rows,
        are_unwanted: impl FnOnce(&[&str]) -> Result<Vec<bool>, Error>,
    ) -> Result<Option<Rows>, Error> {
        let debtor = |row: &Row<'_>| Some(Debtor::parse(row.text(self.raw.debtor?)?)?.0);
        let ids: BTreeSet<String> = rows.in_body().filter_map(|row| debtor(&row)).collect();
        let ids: Vec<&str> = ids.iter().map(String::as_str).collect();
        let unwanted: HashSet<&str> =
            ids.iter().zip(are_unwanted(&ids)?).filter_map(|(id, is)| is.then_some(*id)).collect();
        if unwanted.is_empty() {
            return Ok(None);
        }
        let kept = rows.iter().filter(|row| debtor(row).is_none_or(|id| !unwanted.contains(&*id)));
        Ok(Some(Rows::written(kept, &self.fields)?))
    }

    /// Takes both kinds out of some archived pages past `after`, and gives the last name if there may be more.
    pub(super) fn thin_pages(
        &self,
        archive: &PageArchive,
        after: Option<&str>,
    ) -> Result<Option<String>, Error> {
        let (names, mut opened) = (archive.list(after, CHUNK)?, 0);
        for name in &names {
            if PageName::parse(name).is_none_or(|page| page.source != self.raw.name) {
                continue;
            }
            // A page that cannot be read is left to expire.
            if let Some(rows) = archive.try_get(name, &self.fields)? {
                let known = self.without_strangers(&rows)?;
                if let Some(rest) = self.without_erased(known.as_ref().unwrap_or(&rows))?.or(known) {
                    archive.replace(name, &rest)?;
                }
            }
            opened += 1;
            if opened == PAGES_PER_STEP {
                return Ok(Some(name.clone()));
            }
        }
        Ok(names.get(CHUNK - 1).cloned())
    }
}

/// Takes erased debtors and strangers out of the whole archive.
pub fn thin_archive(archive: &PageArchive, pool: &Pool, search: &Search) -> Result<(), Error> {
    for raw in pool.model().raws.iter().filter(|raw| raw.odata.is_some()) {
        let (screen, search) = (Screen::new(pool, raw)?, search.about("pages").about(&raw.name));
        let mut after = search.position();
        while !screen.is_idle()
            && let Some(last) = screen.thin_pages(archive, after.as_deref())?
        {
            search.advance(after.insert(last))?;
        }
    }
    Ok(())
}

/// Deletes some of the items that an earlier variant has stored of strangers, unless the target has a row of them.
pub(super) fn forget_strangers(
    read: &Read,
    from: &Position,
    records: &mut WriteBatch,
) -> Result<Position, Error> {
    let Some((item_type, slot)) = read.raw().only_with else { return Ok(Position::End) };
    let pool = &read.run.pool;
    let items = pool.scan(item_type, from.key(), CHUNK)?;
    let gone = records.then(&pool.space(item_type));
    for (key, _) in items.iter().filter(|(_, item)| has_none(item, slot)) {
        let mut has_rows = false;
        for row_type in pool.model().rows.ids().filter(|&row| pool.model().rows[row].item == item_type) {
            has_rows |= !read.run.ledgers.rows(row_type, key)?.is_empty();
        }
        if !has_rows {
            gone.delete(key);
        }
    }
    Ok(items.get(CHUNK - 1).map_or(Position::End, |(key, _)| Position::After(key.clone())))
}

/// Queues the partners who cease to be strangers with these rows. They may have been left out when they last changed.
pub(super) fn queue_newcomers(
    read: &Read,
    fetch: Fetch,
    pages: &PageRecords<'_>,
    records: &mut WriteBatch,
) -> Result<(), Error> {
    let pool = &read.run.pool;
    // Such a run goes on to read them all.
    if fetch == Fetch::Rows && read.run.mode >= Mode::Deep && !read.run.after_failure {
        return Ok(());
    }
    for raw in pool.model().raws.iter().filter(|raw| raw.odata.is_some()) {
        let Some(((item_type, slot), debtor)) = raw.only_with.zip(raw.debtor) else { continue };
        if !read.raw().collects_into(item_type) {
            continue;
        }
        let updates = grouped_updates(read, pages, |_, _| ())?;
        let keys: Vec<&str> =
            updates.iter().filter(|it| it.item_type == item_type).map(|it| &*it.key).collect();
        let queue = records.then(&queue::by_key(raw));
        for (key, _) in
            keys.iter().zip(pool.items(item_type, &keys)?).filter(|(_, item)| has_none(item, slot))
        {
            Lookup::of(vec![forms(&raw.fields[debtor], key)]).put(key, queue);
        }
    }
    Ok(())
}
