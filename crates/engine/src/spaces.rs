//! Where each kind of record lives in the store.

/// Ends an item's key, or a link's subject, inside a longer key. It sorts before all that a key can hold.
pub(crate) const END: char = '\u{1}';

/// The format version and the layout, under [`FORMAT_KEY`].
pub(crate) const ENGINE: &str = "engine";
pub(crate) const FORMAT_KEY: &str = "format";
/// Each publisher's outbox and counts, by `pool/target`.
pub(crate) const PUBLISHERS: &str = "publishers";

pub(crate) fn items(pool: &str, item_type: &str) -> String {
    format!("items/{pool}/{item_type}")
}

/// The spaces of one pool and target.
#[derive(Debug, Clone)]
pub(crate) struct Spaces(String);

impl Spaces {
    pub(crate) fn new(pool: &str, target: &str) -> Self {
        Self(format!("{pool}/{target}"))
    }

    pub(crate) fn name(&self) -> &str {
        &self.0
    }

    /// The state of an item's rows, by the item's key.
    pub(crate) fn ledger(&self, object: &str) -> String {
        format!("ledger/{}/{object}", self.0)
    }

    /// Items to publish, by key and cause. With a mark for each cause, clearing one never loses another.
    pub(crate) fn pending(&self, object: &str) -> String {
        format!("pending/{}/{object}", self.0)
    }

    /// Items with a row that is held, rejected or cannot be mapped.
    pub(crate) fn troubled(&self, object: &str) -> String {
        format!("troubled/{}/{object}", self.0)
    }

    /// Items with a row to delete.
    pub(crate) fn removing(&self, object: &str) -> String {
        format!("removing/{}/{object}", self.0)
    }

    /// The ids that the target has, of an object that other items' rows name as their parent.
    pub(crate) fn accepted(&self, object: &str) -> String {
        format!("accepted/{}/{object}", self.0)
    }

    /// Links from an id to the items whose rows wait for it.
    pub(crate) fn waiting(&self, object: &str) -> String {
        format!("waiting/{}/{object}", self.0)
    }

    /// Links from a [`looked_up`] item to the items whose rows read it.
    pub(crate) fn readers(&self) -> String {
        format!("readers/{}", self.0)
    }

    /// Marks of the [`looked_up`] items that have changed.
    pub(crate) fn changed(&self) -> String {
        format!("changed/{}", self.0)
    }

    /// The prefix of its batches in the archive.
    pub(crate) fn outbox(&self) -> String {
        format!("outbox/{}/", self.0)
    }
}

pub(crate) fn looked_up(pool: &str, item_type: &str, key: &str) -> String {
    format!("{pool}/{item_type}/{key}")
}

pub(crate) fn mark(key: &str, cause: impl std::fmt::Display) -> String {
    format!("{key}{END}{cause}")
}

pub(crate) fn marked_key(mark: &str) -> &str {
    mark.split_once(END).map_or(mark, |(key, _)| key)
}
