//! What in the state is one debtor's. There is no index for it, since keeping one would slow every run.

use duebridge_model::{Item, ItemTypeId, MAX_KEY_BYTES, Model, RowTypeId, Type, Value, field, unpad};

use crate::{CHUNK, Error, Pool, Search};

/// A debtor's id as rows and the list of the erased have it: without leading zeros.
#[derive(Debug, Clone)]
pub struct Debtor(pub String);

impl Debtor {
    /// `None` if the text cannot be an id.
    pub fn parse(text: &str) -> Option<Self> {
        let id = unpad(text.trim());
        let is_id = (1..=MAX_KEY_BYTES).contains(&id.len()) && !id.chars().any(char::is_control);
        is_id.then(|| Self(id.to_owned()))
    }

    pub fn is(&self, value: &Value) -> bool {
        unpad(value.as_str().trim()) == self.0
    }

    /// The stored items of a type that hold something of this debtor, in key order.
    pub fn items(
        &self,
        pool: &Pool,
        item_type: ItemTypeId,
        search: &Search,
    ) -> Result<Vec<(String, Item)>, Error> {
        let (places, mut found) = (Places::of(pool.model(), item_type), Vec::new());
        if places.key {
            let items = pool.items(item_type, &[&self.0])?;
            return Ok(items.into_iter().filter(Item::is_live).map(|item| (self.0.clone(), item)).collect());
        }
        if places.attributes.is_empty() && places.elements.is_empty() {
            return Ok(found);
        }
        search.records(pool.store(), &pool.space(item_type), CHUNK, |key, bytes| {
            let item = Item::decode(bytes)?;
            let in_element =
                |&(slot, at): &(usize, usize)| item.elements(slot).any(|row| self.is(field(row, at)));
            let is_theirs = self.owns(&places, &item) || places.elements.iter().any(in_element);
            found.extend(is_theirs.then(|| (key.to_owned(), item)));
            Ok(is_theirs)
        })?;
        Ok(found)
    }

    fn owns(&self, places: &Places, item: &Item) -> bool {
        places.key || places.attributes.iter().any(|&slot| self.is(&item.value(slot)))
    }

    /// What is left of one of their items without them: other partners' parts of a shared document.
    pub(crate) fn take_out(&self, model: &Model, item_type: ItemTypeId, mut item: Item) -> Option<Item> {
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
pub(crate) fn own_row_type(model: &Model) -> Option<RowTypeId> {
    model.rows.find(|row| {
        let source = row.source.map(|raw| &model.raws[raw]).filter(|_| row.each.is_none());
        source.is_some_and(|raw| raw.debtor.is_some_and(|debtor| raw.key_fields() == [debtor]))
    })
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
