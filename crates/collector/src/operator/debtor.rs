//! What in the state is one debtor's. There is no index for it, since keeping one would slow every run.

use duebridge_engine::CHUNK;
use duebridge_engine::store::Chunks;
use duebridge_model::{Item, ItemTypeId, MAX_KEY_BYTES, Model, RowTypeId, Type, Value, field, unpad};

use super::errand::go_on;
use crate::RunError;
use crate::error::Halt;
use crate::session::Session;

/// A debtor's id as rows and the list of the erased have it: without leading zeros.
pub(super) struct Debtor(pub String);

impl Debtor {
    pub(super) fn parse(text: &str) -> Result<Self, RunError> {
        let id = unpad(text.trim());
        if id.is_empty() || id.len() > MAX_KEY_BYTES || id.chars().any(|letter| letter.is_control()) {
            return Err(RunError::Config(
                "--debtor takes a business partner's number, such as 1000042".to_owned(),
            ));
        }
        Ok(Self(id.to_owned()))
    }

    pub(super) fn is(&self, value: &Value) -> bool {
        unpad(value.as_str().trim()) == self.0
    }

    /// The stored items of a type that hold something of this debtor, in key order.
    pub(super) fn items(
        &self,
        session: &Session<'_>,
        item_type: ItemTypeId,
    ) -> Result<Vec<(String, Item)>, Halt> {
        let (places, mut found) = (Places::of(&session.model, item_type), Vec::new());
        if places.key {
            let items = session.pool.items(item_type, &[&self.0])?;
            return Ok(items.into_iter().filter(Item::is_live).map(|item| (self.0.clone(), item)).collect());
        }
        if places.attributes.is_empty() && places.elements.is_empty() {
            return Ok(found);
        }
        for chunk in Chunks::new(CHUNK, |after, limit| session.pool.scan(item_type, after, limit)) {
            go_on(session)?;
            found.extend(chunk?.into_iter().filter(|(_, item)| {
                let in_element =
                    |&(slot, at): &(usize, usize)| item.elements(slot).any(|row| self.is(field(row, at)));
                self.owns(&places, item) || places.elements.iter().any(in_element)
            }));
        }
        Ok(found)
    }

    fn owns(&self, places: &Places, item: &Item) -> bool {
        places.key || places.attributes.iter().any(|&slot| self.is(&item.value(slot)))
    }

    /// What is left of one of their items without them: other partners' parts of a shared document.
    pub(super) fn take_out(&self, model: &Model, item_type: ItemTypeId, mut item: Item) -> Option<Item> {
        let places = Places::of(model, item_type);
        for &(slot, at) in &places.elements {
            item.forget_elements(slot, |row| self.is(field(row, at)));
        }
        let shared = places.elements.iter().any(|&(slot, _)| item.elements(slot).next().is_some())
            || !places.attributes.iter().all(|&slot| item.value(slot).is_empty());
        (shared && !self.owns(&places, &item)).then_some(item)
    }
}

/// The row type of the debtors themselves: its source's key is the debtor, and nothing else.
pub(super) fn own_row_type(model: &Model) -> Option<RowTypeId> {
    model.rows.find(|row| {
        let source = row.source.map(|raw| &model.raws[raw]).filter(|_| row.each.is_none());
        source.is_some_and(|raw| {
            raw.odata.as_ref().zip(raw.debtor).is_some_and(|(odata, debtor)| odata.key == [debtor])
        })
    })
}

pub(super) fn require_debtors(model: &Model) -> Result<(), RunError> {
    if model.raws.iter().any(|raw| raw.debtor.is_some()) {
        return Ok(());
    }
    Err(RunError::Config(
        "the variant does not say whose rows are whose; set `debtor` on its raw types".to_owned(),
    ))
}

/// Where an item type names its debtor, under the name that a source's `debtor` field has.
#[derive(Default)]
struct Places {
    key: bool,
    attributes: Vec<usize>,
    /// The slot of a collection, and that of the field in its elements.
    elements: Vec<(usize, usize)>,
}

impl Places {
    fn of(model: &Model, item_type: ItemTypeId) -> Self {
        let key = own_row_type(model).is_some_and(|row_type| model.rows[row_type].item == item_type);
        let (fields, mut places) = (&model.items[item_type].fields, Self { key, ..Self::default() });
        let feeding = model.raws.iter().filter(|raw| raw.items().any(|fed| fed == item_type));
        for name in feeding.filter_map(|raw| Some(&raw.fields[raw.debtor?].name)) {
            places.attributes.extend(fields.slot(name));
            places.elements.extend(fields.fields().filter_map(|(_, slot, kind)| {
                let Type::List(element) = kind else { return None };
                let Type::Record(element) = &**element else { return None };
                Some((slot, element.slot(name)?))
            }));
        }
        places
    }
}
