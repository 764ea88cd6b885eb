//! The lists of what is to be read by key. They are in the store, so they are distinct and of any length.

use std::collections::HashSet;

use compact_str::CompactString;
use duebridge_engine::store::{Changes, Chunks, Group};
use duebridge_engine::{CHUNK, Commit, RowState, TroubleKind};
use duebridge_model::{
    ItemTypeId, KEY_SEPARATOR, RawField, RawType, RawTypeId, RowTypeId, Update, Value, unpad,
};
use duebridge_source_odata::{Filter, Rows};
use serde::{Deserialize, Serialize};

use super::query::{odata, one_of};
use crate::error::Halt;
use crate::itinerary::Read;
use crate::session::Session;
use crate::state::{Mode, Position};

/// How many ways to cut one id into key fields are tried.
const MAX_CUTS: usize = 20;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Wanted {
    /// SAP's names of fields, each with the ways in which its value may be written.
    pub fields: Vec<(String, Vec<String>)>,
    /// A scan that finished did not see it, so if it is not found it is gone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub missed: bool,
}

impl Wanted {
    pub(super) fn filter(&self) -> Filter {
        Filter::And(self.fields.iter().map(|(name, forms)| one_of(name, forms)).collect())
    }

    pub(crate) fn put(&self, key: &str, list: &mut Group) {
        // Writing into a vector cannot fail.
        list.put_with(key, |out| drop(serde_json::to_writer(out, self)));
    }
}

pub(crate) fn wanted_spaces(raw: &RawType) -> [String; 2] {
    [format!("wanted/{}", raw.name), format!("probes/{}", raw.name)]
}

/// The list that a read works through, if it is a read by key.
pub(crate) fn space(raw: &RawType, read: Read) -> Option<String> {
    let [wanted, probes] = wanted_spaces(raw);
    match read {
        Read::Wanted => Some(wanted),
        Read::Probe => Some(probes),
        _ => None,
    }
}

/// A value from elsewhere, padded and not, since services differ.
pub(crate) fn forms(field: &RawField, value: &str) -> (String, Vec<String>) {
    let mut forms = vec![value.to_owned()];
    if let Some(width) = field.pad.filter(|_| value.bytes().all(|byte| byte.is_ascii_digit())) {
        forms = vec![format!("{:0>width$}", unpad(value)), unpad(value).to_owned()];
        forms.dedup();
    }
    (field.from.clone(), forms)
}

/// The field that names a document.
pub(crate) fn number_field(raw: &RawType) -> &RawField {
    &raw.fields[odata(raw).key[0]]
}

/// The key under which a document is wanted, however a service pads it.
pub(crate) fn document_key(number: &str) -> String {
    format!("={}", unpad(number).escape_debug()).chars().take(200).collect()
}

/// Asks for a document by its number as its own service wrote it.
pub(crate) fn want_document(raw: &RawType, number: &str, missed: bool, list: &mut Group) {
    Wanted { fields: vec![(number_field(raw).from.clone(), vec![number.to_owned()])], missed }
        .put(&document_key(number), list);
}

/// The ways to cut `id` at hyphens into `parts` parts.
fn cuts(id: &str, parts: usize) -> Vec<Vec<&str>> {
    if parts <= 1 {
        return vec![vec![id]];
    }
    let cut_at = |(at, _)| {
        cuts(&id[at + 1..], parts - 1).into_iter().map(move |rest| [vec![&id[..at]], rest].concat())
    };
    id.match_indices('-').take(MAX_CUTS).flat_map(cut_at).take(MAX_CUTS).collect()
}

impl Session<'_> {
    /// The entries of a list that the unit from the current position to `next` has asked SAP for. They are
    /// taken off the list with the commit.
    pub(super) fn answered(
        &self,
        space: &str,
        next: &Position,
        commit: &mut Commit,
    ) -> Result<Vec<(String, Wanted)>, Halt> {
        let (mut answered, done) = (Vec::new(), commit.after.then(space));
        let chunks = Chunks::new(CHUNK, |after, limit| self.host.store.scan(space, "", after, limit));
        for chunk in chunks.after(self.run.position.key()) {
            for (key, bytes) in chunk? {
                if next.key().is_some_and(|last| *key > *last) {
                    return Ok(answered);
                }
                done.delete(&key);
                answered.push((key, serde_json::from_slice(&bytes)?));
            }
        }
        Ok(answered)
    }

    /// Asks for the documents of these rows, which hold just their keys.
    pub(super) fn ask_for_documents(
        &mut self,
        raw: RawTypeId,
        read: Read,
        parts: &[Rows],
        next: Position,
    ) -> Result<(), Halt> {
        let (raw, mut commit) = (&self.model.raws[raw], Commit::default());
        let list = commit.before.then(&wanted_spaces(raw)[0]);
        parts
            .iter()
            .flat_map(Rows::iter)
            .for_each(|row| want_document(raw, row.text(0).unwrap_or_default(), false, list));
        if let Some(space) = space(raw, read) {
            self.answered(&space, &next, &mut commit)?;
        }
        self.move_to(next);
        self.save(commit)
    }

    /// Asks for the documents that the model wants read again with these updates of `raw`.
    pub(super) fn ask_for_rereads(
        &self,
        raw: RawTypeId,
        updates: &[Update],
        recent: &HashSet<(ItemTypeId, CompactString)>,
        commit: &mut Commit,
    ) -> Result<(), Halt> {
        let bounded = self.host.config.sap.start_date.is_some();
        for (item_type, of) in self.model.items.entries() {
            let mut rereads: Vec<_> = of.rereads.iter().filter(|reread| reread.raw != raw).collect();
            rereads.retain(|reread| self.run.mode != Mode::Full || (bounded && reread.first_read));
            if rereads.is_empty() {
                continue;
            }
            let updates: Vec<_> = updates.iter().filter(|update| update.item_type == item_type).collect();
            let stored =
                self.pool.items(item_type, &updates.iter().map(|update| &*update.key).collect::<Vec<_>>())?;
            let mut records = Vec::new();
            for (update, old) in updates.into_iter().zip(stored) {
                let mut item = old.clone();
                item.merge(update.change.clone());
                // A deep reconciliation reads every header, and most are as they were.
                if self.run.mode != Mode::Deep
                    || !item.same_values(&old)
                    || recent.contains(&(item_type, update.key.clone()))
                {
                    records.push(of.record(&update.key, &item));
                }
            }
            for reread in rereads {
                let target = &self.model.raws[reread.raw];
                let (field, probe) = (&target.fields[reread.field], reread.field != odata(target).key[0]);
                let list = commit.before.then(&wanted_spaces(target)[usize::from(probe)]);
                for value in records.iter().flat_map(|record| reread.values(record, self.today)) {
                    let key = format!("{}{}", if probe { &*field.name } else { "" }, document_key(&value));
                    Wanted { fields: vec![forms(field, &value)], missed: false }.put(&key, list);
                }
            }
        }
        Ok(())
    }

    /// Asks for the rows of `raw` that no read has brought, although a held row waits for them: as its parent,
    /// or as its own header. Their ids are taken to be their key fields, joined by hyphens.
    pub(crate) fn want(&mut self, raw: RawTypeId) -> Result<Position, Halt> {
        let (model, source) = (self.model.clone(), &self.model.raws[raw]);
        for &wanted_type in self
            .rows
            .iter()
            .filter(|&&row| model.rows[row].source == Some(raw) && model.rows[row].each.is_none())
        {
            let wanted_row = &model.rows[wanted_type];
            let id_of = |row_type: RowTypeId, row: RowState| match row
                .trouble
                .filter(|trouble| trouble.kind == TroubleKind::Held)?
                .parent
            {
                Some((object, id)) => (object == wanted_row.name).then_some(id),
                None => (row_type == wanted_type && !row.removing).then(|| row.id.into()),
            };
            for &row_type in &self.rows {
                let ledgers = self.publisher.ledgers();
                for chunk in Chunks::new(CHUNK, |after, limit| ledgers.troubled(row_type, after, limit)) {
                    let rows = chunk?.into_iter().flat_map(|(_, rows)| rows);
                    let ids: Vec<String> = rows.filter_map(|row| id_of(row_type, row)).collect();
                    self.want_unknown(source, wanted_row.item, &ids)?;
                }
            }
        }
        Ok(Position::End)
    }

    fn want_unknown(&self, raw: &RawType, item_type: ItemTypeId, ids: &[String]) -> Result<(), Halt> {
        let fields: Vec<&RawField> = odata(raw).key.iter().map(|&index| &raw.fields[index]).collect();
        let keys: Vec<Vec<&str>> = ids.iter().flat_map(|id| cuts(id, fields.len())).collect();
        let joined: Vec<String> =
            keys.iter().map(|parts| parts.join(KEY_SEPARATOR.encode_utf8(&mut [0; 4]))).collect();
        let stored = self.pool.items(item_type, &joined.iter().map(String::as_str).collect::<Vec<_>>())?;
        // An item that has this field has been read from this source, and reading it again would not help.
        let witness = self.model.items[item_type].fields.slot(&fields[0].name);
        let mut changes = Changes::default();
        let list = changes.then(&wanted_spaces(raw)[0]);
        for ((parts, key), item) in keys.iter().zip(&joined).zip(stored) {
            if witness.is_none_or(|slot| item.value(slot) == Value::Absent) {
                Wanted {
                    fields: fields.iter().zip(parts).map(|(field, part)| forms(field, part)).collect(),
                    missed: false,
                }
                .put(key, list);
            }
        }
        if !changes.is_empty() {
            self.host.store.write(Some(&self.lease), &changes)?;
        }
        Ok(())
    }
}
