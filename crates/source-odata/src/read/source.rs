//! Goes through the phases of a read.

use std::sync::Arc;

use duebridge_engine::Error;
use duebridge_engine::source::{Cursor, Gaps, Mode, Outdated, Read, Reply, Source, Step};
use duebridge_engine::store::WriteBatch;
use duebridge_model::{RawType, ReadWhole};

use super::archive::PageArchive;
use super::phases::{Fetch, FullReadPlace, Phase, Place, Position, phases, reads_debtor_whole, reads_whole};
use super::query::{Selection, entity_query};
use super::reply::Pages;
use super::screen::{self, Screen};
use super::{changes, fetch, foreign, lookups, optional, queue, reconcile, seen, whole};
use crate::Client;

/// A few documents may have been cleared and reopened between a scan and the read by key.
const MOST_OVERLOOKED: u64 = 3;

/// Reads the raw types that have an `odata` table.
pub struct ODataSource {
    /// A host that loads what another has fetched has none.
    pub client: Option<Arc<Client>>,
    pub selection: Arc<Selection>,
    pub archive: PageArchive,
}

impl ODataSource {
    fn phase(&self, read: &Read, place: &Place) -> Option<Phase> {
        phases(read, self.selection.sap.start_date.is_some()).get(place.phase).copied()
    }

    /// The reply to the fetch at this cursor, as yet without its rows.
    fn reply(&self, read: &Read, cursor: &Cursor) -> Result<Pages, Error> {
        let place = Place::of(read, cursor)?;
        let Some(Phase::Fetch(fetch)) = self.phase(read, &place) else { return Err(Error::damaged()) };
        Ok(Pages { selection: self.selection.clone(), fetch, place, parts: Vec::new(), next: Position::End })
    }
}

/// Where a phase stands once it has done what it can without SAP, or `None` if it must fetch.
fn advance(
    read: &Read,
    selection: &Selection,
    phase: Phase,
    place: &mut Place,
    records: &mut WriteBatch,
) -> Result<Option<Position>, Error> {
    let pool = &read.run.pool;
    match phase {
        Phase::Prepare
            if place.full_read.is_some() || (read.run.mode == Mode::Delta && !reads_whole(read)) => {}
        Phase::Prepare => {
            seen::forget(read, records)?;
            // Deletes land after the position, so the read goes on only when it has found them done.
            if !records.is_empty() {
                return Ok(Some(Position::Start));
            }
            if read.run.mode == Mode::Full && read.raw().read_whole() != ReadWhole::Always {
                let stored =
                    read.raw().snapshots().next().map(|(home, _)| pool.scan(home, None, 1)).transpose()?;
                let detects_deletes = stored.is_some_and(|items| !items.is_empty());
                let is_first = foreign::is_first_read(read, selection)?;
                place.full_read =
                    Some(FullReadPlace { position: Position::Start, detects_deletes, is_first });
            }
        }
        Phase::Fetch(Fetch::Metadata) if optional::must_ask(read, place) => return Ok(None),
        Phase::Fetch(Fetch::Gone) if place.census.gone > 0 && !place.census.is_held(read) => return Ok(None),
        Phase::Fetch(Fetch::Gone) if reads_debtor_whole(read) => return Ok(None),
        Phase::Fetch(Fetch::Thin) if !Screen::new(pool, read.raw())?.is_idle() => return Ok(None),
        Phase::Fetch(Fetch::Reopened) if changes::shows_resets(read.raw(), place.lacking()) => {
            return Ok(None);
        }
        Phase::Fetch(Fetch::Metadata | Fetch::Gone | Fetch::Thin | Fetch::Reopened) => {}
        Phase::ForgetStrangers => return screen::forget_strangers(read, &place.position, records).map(Some),
        Phase::Fetch(fetch) => match (queue::keyspace(read.raw(), fetch), &place.full_read) {
            (Some(queue), _) if pool.store().scan(&queue, "", place.position.key(), 1)?.is_empty() => {}
            (None, Some(full)) if full.position == Position::End => {}
            (None, Some(full)) => {
                place.position = full.position.clone();
                return Ok(None);
            }
            _ => return Ok(None),
        },
        Phase::Publish => {}
        Phase::QueueMissing => return lookups::queue_missing(read, &place.position, records).map(Some),
        Phase::DetectDeletes if place.full_read.is_some() && !place.detects_deletes() => {}
        Phase::DetectDeletes => {
            return reconcile::detect_deletes(read, selection, &place.position, records).map(Some);
        }
        Phase::DetectGone => return whole::detect_gone(read, selection, place, records).map(Some),
        Phase::QueueDebtor(fetch) => lookups::queue_debtor(read, selection, fetch, records)?,
    }
    Ok(Some(Position::End))
}

impl Source for ODataSource {
    fn serves(&self, raw: &RawType) -> bool {
        raw.odata.is_some()
    }

    fn next(&self, read: &Read, cursor: &Cursor) -> Result<Step, Error> {
        let mut place = Place::of(read, cursor)?;
        while let Some(phase) = self.phase(read, &place) {
            let mut records = WriteBatch::default();
            let Some(position) = advance(read, &self.selection, phase, &mut place, &mut records)? else {
                return Ok(Step::Fetch(Cursor::of(&place)));
            };
            let is_worth_storing = !records.is_empty()
                || position != Position::End
                || matches!(phase, Phase::DetectDeletes | Phase::DetectGone);
            place = place.moved(phase, position);
            if phase == Phase::Publish {
                return Ok(Step::Publish(Cursor::of(&place)));
            } else if is_worth_storing {
                return Ok(Step::Advance(Cursor::of(&place), records));
            }
        }
        Ok(Step::Done)
    }

    fn fetch(&self, read: &Read, cursor: &Cursor) -> Result<Box<dyn Reply>, Error> {
        let client = self
            .client
            .as_deref()
            .ok_or_else(|| Error::Source("this host has no connection to SAP".to_owned()))?;
        let mut reply = self.reply(read, cursor)?;
        let screen = || Screen::new(&read.run.pool, read.raw());
        match reply.fetch {
            Fetch::Metadata => {
                let metadata = client.metadata(&entity_query(read.raw(), Fetch::Rows, &[]))?;
                client.note_progress();
                reply.place.lacking = Some(optional::lacking(read.raw(), &metadata));
            }
            Fetch::Gone => reply.next = whole::after_chunk(read, &reply.place.position)?,
            Fetch::Thin => {
                let last = screen()?.thin_pages(&self.archive, reply.place.position.key())?;
                reply.next = last.map_or(Position::End, Position::After);
            }
            kind => {
                (reply.parts, reply.next) = fetch::chunk(client, read, &self.selection, kind, &reply.place)?;
                reply.place.is_split =
                    client.habits().of(&entity_query(read.raw(), kind, &[])).refuses_mixed_or;
            }
        }
        if let Fetch::Rows | Fetch::ByKey = reply.fetch {
            let screen = screen()?;
            for (part, rows) in reply.parts.iter_mut().enumerate() {
                if let Some(known) = screen.without_strangers(rows)? {
                    *rows = known;
                }
                // The load drops an erased debtor's rows itself, and learns from them which documents have moved.
                self.archive.put(read, part, screen.without_erased(rows)?.as_ref().unwrap_or(rows))?;
            }
        }
        Ok(Box::new(reply))
    }

    fn restore(&self, read: &Read, cursor: &Cursor, bytes: Vec<u8>) -> Result<Box<dyn Reply>, Error> {
        let mut reply = self.reply(read, cursor)?;
        reply.restore(&bytes, &entity_query(read.raw(), reply.fetch, &optional::names(read.raw())).fields)?;
        Ok(Box::new(reply))
    }

    fn gaps(&self, read: &Read, cursor: &Cursor) -> Result<Gaps, Error> {
        let place = Place::of(read, cursor)?;
        let raw = read.raw();
        // Until `$metadata` has answered, what an earlier run learnt is only hearsay.
        let lacking = place.lacking.clone().filter(|_| place.phase > 0 || !optional::must_ask(read, &place));
        let unreliable = lacking.as_ref().and_then(|lacking| optional::complaint(raw, lacking));
        Ok(Gaps {
            lacking,
            unreliable: unreliable.or_else(|| place.census.complaint(raw)),
            incomplete: (place.overlooked >= MOST_OVERLOOKED || (place.overlooked > 0 && seen::is_empty(read)?)).then(|| {
                format!(
                    "SAP's list of the open rows of `{}` lacks {} documents that it shows as open when asked by key. Those \
                     are up to date, but the list may lack others too. Have the service's filter and paging looked at",
                    raw.name, place.overlooked
                )
            }),
            held: if place.census.is_held(read) { place.census.gone } else { 0 },
        })
    }

    fn outdated(&self, read: &Read, after: Option<&str>) -> Result<Outdated, Error> {
        reconcile::outdated(read, after)
    }

    fn keyspaces(&self, raw: &RawType) -> Vec<String> {
        vec![
            queue::by_key(raw),
            queue::by_field(raw),
            seen::keyspace_of(raw),
            whole::gone_keyspace(raw),
            whole::refresh_keyspace(raw),
        ]
    }
}
