//! The rows that `status` and `history` are asked about: by id, by debtor, or by a reference such as an invoice number.

use std::collections::BTreeSet;

use duebridge_engine::store::Chunks;
use duebridge_engine::{CHUNK, Debtor, Family, JournalEntry, RowState, Search};
use duebridge_model::{KEY_SEPARATOR, MAX_KEY_BYTES, RowTypeId, unpad};
use jiff::civil::Date;
use memchr::memmem;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::debtor::{parse_debtor, require_debtors};
use super::view::{View, row_type};
use crate::RunError;

const REFERENCE: &str = "reference";

#[derive(Debug, Clone, Default, Serialize, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[command(group = clap::ArgGroup::new("rows").args(["id", "debtor", "reference"]))]
pub struct RowQuery {
    /// The object, such as open_items
    #[arg(requires = "rows")]
    object: Option<String>,
    /// The row's id, with or without leading zeros
    id: Option<String>,
    /// All rows of the business partner with this number
    #[arg(long, value_name = "ID")]
    #[serde(skip_serializing_if = "Option::is_none")]
    debtor: Option<String>,
    /// The rows with this reference, such as an invoice number
    #[arg(long, value_name = "TEXT")]
    #[serde(skip_serializing_if = "Option::is_none")]
    reference: Option<String>,
}

pub(super) enum Wanted {
    Id(String),
    Debtor(Debtor),
    Reference(Reference),
}

/// A query, bound to a state.
pub(super) struct BoundQuery<'a> {
    view: &'a View,
    only: Option<RowTypeId>,
    pub wanted: Wanted,
}

/// A row, with its type and the key of its item.
pub(super) type Found = (RowTypeId, String, RowState);

impl RowQuery {
    pub(super) fn is_empty(&self) -> bool {
        self.id.is_none() && self.debtor.is_none() && self.reference.is_none()
    }

    pub(super) fn not_found(&self) -> RunError {
        let which = match (&self.id, &self.debtor, &self.reference) {
            (Some(id), ..) => format!("with the id {id:?}"),
            (_, Some(debtor), _) => format!("of the debtor {debtor:?}"),
            (.., reference) => format!("with the reference {:?}", reference.as_deref().unwrap_or_default()),
        };
        RunError::Failed(format!(
            "no row {}{which} has been sent or held back. If SAP has it, `refresh --debtor` reads it now",
            self.object.as_ref().map(|object| format!("of {object} ")).unwrap_or_default()
        ))
    }

    pub(super) fn bind<'a>(&self, view: &'a View) -> Result<BoundQuery<'a>, RunError> {
        let wanted = match (&self.id, &self.debtor, self.reference.as_deref().map(Reference::new)) {
            (Some(id), ..) => Wanted::Id(id.trim().to_owned()),
            (_, Some(debtor), _) => {
                require_debtors(&view.model).and(parse_debtor(debtor)).map(Wanted::Debtor)?
            }
            (.., Some(Some(reference))) => Wanted::Reference(reference),
            _ => {
                let remedy =
                    "give an object and an id, as in `open_items 4711-0-1`, or --debtor, or --reference";
                return Err(RunError::Config(remedy.to_owned()));
            }
        };
        let only = self.object.as_deref().map(|object| row_type(&view.model, object)).transpose()?;
        Ok(BoundQuery { view, only, wanted })
    }
}

/// A reference as a caller reads it out, which is without leading zeros and in either case.
pub(super) struct Reference {
    text: String,
    spellings: Vec<memmem::Finder<'static>>,
}

impl Reference {
    fn new(text: &str) -> Option<Self> {
        let text = Some(unpad(text.trim())).filter(|text| !text.is_empty())?;
        let spellings = BTreeSet::from([text.to_owned(), text.to_uppercase(), text.to_lowercase()]);
        let spellings = spellings.iter().map(|it| memmem::Finder::new(it).into_owned()).collect();
        Some(Self { text: text.to_lowercase(), spellings })
    }

    fn may_be_in(&self, bytes: &[u8]) -> bool {
        self.spellings.iter().any(|spelling| spelling.find(bytes).is_some())
    }

    /// Whether a row's JSON has it in that field, or without one in any.
    fn is_in(&self, json: &[u8], field: Option<&str>) -> bool {
        let is_it = |(name, value): (&String, &Value)| {
            field.map_or(name != "id", |field| name == field)
                && value.as_str().is_some_and(|text| unpad(text.trim()).to_lowercase() == self.text)
        };
        self.may_be_in(json)
            && serde_json::from_slice::<Map<_, _>>(json).is_ok_and(|row| row.iter().any(is_it))
    }
}

impl BoundQuery<'_> {
    fn row_types(&self) -> impl Iterator<Item = RowTypeId> {
        self.view.model.rows.ids().filter(|&row_type| self.only.is_none_or(|only| only == row_type))
    }

    /// The row types to search for a reference, and its field. A variant may have given that field another name.
    fn with_references(&self) -> (Vec<RowTypeId>, Option<&'static str>) {
        let has_field = |&row_type: &RowTypeId| {
            self.view.model.rows[row_type].columns().any(|(name, _)| name == REFERENCE)
        };
        match self.view.model.rows.ids().any(|row_type| has_field(&row_type)) {
            true => (self.row_types().filter(has_field).collect(), Some(REFERENCE)),
            false => (self.row_types().collect(), None),
        }
    }

    /// The rows as they are now, in the order of their objects.
    pub(super) fn rows(&self, today: Date) -> Result<Vec<Found>, RunError> {
        match &self.wanted {
            Wanted::Id(id) => {
                self.row_types().filter_map(|row_type| self.by_id(row_type, id).transpose()).collect()
            }
            Wanted::Debtor(debtor) => self.of_debtor(debtor, today),
            Wanted::Reference(reference) => self.by_reference(reference, today),
        }
    }

    fn by_id(&self, row_type: RowTypeId, id: &str) -> Result<Option<Found>, RunError> {
        let View { model, ledgers, .. } = self.view;
        let key_length = model.items[model.rows[row_type].item].key_length();
        // Most ids start with their item's key, which saves the scan.
        for id in [id.to_owned(), id.split('-').map(unpad).collect::<Vec<_>>().join("-")] {
            let key = id
                .split('-')
                .take(key_length)
                .collect::<Vec<_>>()
                .join(KEY_SEPARATOR.encode_utf8(&mut [0; 4]));
            if (1..=MAX_KEY_BYTES).contains(&key.len())
                && !key.contains('\0')
                && let Some(row) = ledgers.rows(row_type, &key)?.into_iter().find(|row| row.id == id)
            {
                return Ok(Some((row_type, key, row)));
            }
        }
        let mut found = None;
        ledgers.for_each(row_type, |key, row| {
            if row.id == id || (found.is_none() && row.has_id(id)) {
                found = Some((row_type, key.to_owned(), row.clone()));
            }
        })?;
        Ok(found)
    }

    fn of_debtor(&self, debtor: &Debtor, today: Date) -> Result<Vec<Found>, RunError> {
        let View { model, ledgers, pool } = self.view;
        let (mut family, mut found) = (Family::of(pool, debtor, today, &Search::default())?, Vec::new());
        for row_type in model.rows.ids() {
            // A row that has never been sent does not say whose it is, but its item does.
            let has_errors = !ledgers.rejects(row_type, None, 1)?.is_empty();
            let items = if has_errors {
                debtor.items(pool, model.rows[row_type].item, &Search::default())?
            } else {
                Vec::new()
            };
            ledgers.for_each(row_type, |key, row| {
                let is_theirs = family.includes_version(row_type, key, row)
                    || (!row.at_target() && items.binary_search_by(|item| item.0.as_str().cmp(key)).is_ok());
                if is_theirs && self.only.is_none_or(|only| only == row_type) {
                    found.push((row_type, key.to_owned(), row.clone()));
                }
            })?;
        }
        Ok(found)
    }

    fn by_reference(&self, reference: &Reference, today: Date) -> Result<Vec<Found>, RunError> {
        let View { model, ledgers, pool } = self.view;
        let ((row_types, field), mut found) = (self.with_references(), Vec::new());
        for row_type in row_types {
            let items = pool.space(model.rows[row_type].item);
            for chunk in Chunks::new(CHUNK, |after, limit| pool.store().scan(&items, "", after, limit)) {
                for (key, _) in chunk?.into_iter().filter(|(_, item)| reference.may_be_in(item)) {
                    for row in ledgers.rows(row_type, &key)? {
                        // A row that cannot be mapped has no fields, so it is listed in case it is the one.
                        let json = ledgers.render(row_type, &key, &row.id, today)?;
                        if json.map_or(row.error.is_some(), |json| reference.is_in(&json, field)) {
                            found.push((row_type, key.clone(), row));
                        }
                    }
                }
            }
        }
        Ok(found)
    }

    /// Every version that the journal has, oldest first.
    pub(super) fn versions(&self, today: Date) -> Result<Vec<(RowTypeId, JournalEntry)>, RunError> {
        let View { model, ledgers, pool } = self.view;
        let mut all = Vec::new();
        let mut add =
            |row_type, entries: Vec<JournalEntry>| all.extend(entries.into_iter().map(|it| (row_type, it)));
        match &self.wanted {
            Wanted::Id(id) => {
                for row_type in self.row_types() {
                    let mut entries = ledgers.journal(row_type).entries(&mut |_, row| row.has_id(id))?;
                    let is_exact = entries.iter().any(|entry| entry.id == *id);
                    entries.retain(|entry| !is_exact || entry.id == *id);
                    add(row_type, entries);
                }
            }
            Wanted::Debtor(debtor) => {
                let mut family = Family::of(pool, debtor, today, &Search::default())?;
                for row_type in model.rows.ids() {
                    let mut is_theirs =
                        |key: &str, row: &RowState| family.includes_version(row_type, key, row);
                    add(row_type, ledgers.journal(row_type).entries(&mut is_theirs)?);
                }
            }
            Wanted::Reference(reference) => {
                let (row_types, field) = self.with_references();
                for row_type in row_types {
                    let journal = ledgers.journal(row_type);
                    let ids = journal.ids_where(&|json| reference.is_in(json, field))?;
                    add(row_type, journal.entries(&mut |_, row| ids.contains(row.id.as_str()))?);
                }
            }
        }
        all.retain(|(row_type, _)| self.only.is_none_or(|only| only == *row_type));
        all.sort_by_key(|(_, entry)| entry.sequence);
        Ok(all)
    }
}
