//! Where each kind of record lives in the store.

/// Ends an item's key, or a link's subject, inside a longer key. It sorts before all that a key can hold.
pub(crate) const END: char = '\u{1}';

/// The format version and the layout, under [`FORMAT_KEY`].
pub(crate) const ENGINE: &str = "engine";
pub(crate) const FORMAT_KEY: &str = "format";
/// Each pipeline's state, by `pool/target`.
pub(crate) const PIPELINES: &str = "publishers";
/// The targets, by `pool/target`, that were not configured while their pool's items changed.
pub(crate) const MISSED: &str = "missed";
/// The ids of debtors whose rows must not come back.
pub const ERASED: &str = "erased";
/// Raw items that belong to no canonical item, by raw type and key.
pub const SET_ASIDE: &str = "set-aside";

pub(crate) fn items(pool: &str, item_type: &str) -> String {
    format!("items/{pool}/{item_type}")
}

/// The keyspaces of one pool and target.
#[derive(Debug, Clone)]
pub(crate) struct Keyspaces(String);

impl Keyspaces {
    pub(crate) fn new(pool: &str, target: &str) -> Self {
        Self(format!("{pool}/{target}"))
    }

    pub(crate) fn name(&self) -> &str {
        &self.0
    }

    pub(crate) fn target(&self) -> &str {
        self.0.split_once('/').map_or("", |(_, target)| target)
    }

    /// The state of an item's rows, by the item's key.
    pub(crate) fn ledger(&self, object: &str) -> String {
        format!("ledger/{}/{object}", self.0)
    }

    /// Items to publish, by key and cause. With a dirty flag for each cause, clearing one never loses another.
    pub(crate) fn pending(&self, object: &str) -> String {
        format!("pending/{}/{object}", self.0)
    }

    /// Items with a row that is held, rejected or cannot be mapped.
    pub(crate) fn failed(&self, object: &str) -> String {
        format!("troubled/{}/{object}", self.0)
    }

    /// Items with a row to delete.
    pub(crate) fn removing(&self, object: &str) -> String {
        format!("removing/{}/{object}", self.0)
    }

    /// Items with an open row of which the target has an outdated version that is not blocked as stale.
    pub(crate) fn outdated(&self, object: &str) -> String {
        format!("outdated/{}/{object}", self.0)
    }

    /// Items whose rows may change on a later day, by that day and their key.
    pub(crate) fn due(&self, object: &str) -> String {
        format!("due/{}/{object}", self.0)
    }

    /// The ids that the target has, of an object that other items' rows name as their parent.
    pub(crate) fn accepted(&self, object: &str) -> String {
        format!("accepted/{}/{object}", self.0)
    }

    /// The key of the item that owns a row id, for the ids that do not start with their item's key.
    pub(crate) fn owners(&self, object: &str) -> String {
        format!("owners/{}/{object}", self.0)
    }

    /// Every keyspace that says what the target has, or is to get, of an object.
    pub(crate) fn of_object(&self, object: &str) -> [String; 11] {
        let all = [
            Self::pending,
            Self::format_1_waiting,
            Self::accepted,
            Self::owners,
            Self::ledger,
            Self::failed,
            Self::removing,
            Self::outdated,
            Self::due,
            Self::links,
            Self::new_links,
        ];
        all.map(|keyspace| keyspace(self, object))
    }

    /// Where format 1 kept the links from an id to the items whose rows wait for it.
    pub(crate) fn format_1_waiting(&self, object: &str) -> String {
        format!("waiting/{}/{object}", self.0)
    }

    /// For each [`looked_up`] item or awaited id, the items whose rows of this object read it or wait for it.
    pub(crate) fn links(&self, object: &str) -> String {
        format!("links/{}/{object}", self.0)
    }

    /// The links that are not sorted in yet.
    pub(crate) fn new_links(&self, object: &str) -> String {
        format!("new-links/{}/{object}", self.0)
    }

    /// Where format 1 kept the links. A review makes them anew.
    pub(crate) fn format_1_links(&self) -> String {
        format!("readers/{}", self.0)
    }

    /// Dirty flags of the [`looked_up`] items that have changed.
    pub(crate) fn changed(&self) -> String {
        format!("changed/{}", self.0)
    }

    /// The journal's heads, lists and bodies. They outlast a move of the target.
    pub(crate) fn journal(&self, object: &str) -> [String; 3] {
        ["journal", "journal-lists", "journal-bodies"].map(|kind| format!("{kind}/{}/{object}", self.0))
    }

    /// The prefix of its batches in the archive.
    pub(crate) fn outbox(&self) -> String {
        format!("outbox/{}/", self.0)
    }
}

pub(crate) fn looked_up(pool: &str, item_type: &str, key: &str) -> String {
    format!("{pool}/{item_type}/{key}")
}

pub(crate) fn dirty_flag(key: &str, cause: impl std::fmt::Display) -> String {
    format!("{key}{END}{cause}")
}

pub(crate) fn flagged_key(flag: &str) -> &str {
    flag.split_once(END).map_or(flag, |(key, _)| key)
}

/// Whether a row's id is its item's key, with hyphens between the parts and perhaps more after another hyphen. No
/// two items can give the same id of that kind, so it needs no entry among the [owners](Keyspaces::owners).
pub(crate) fn starts_with_key(id: &str, key: &str) -> bool {
    let separator = duebridge_model::KEY_SEPARATOR as u8;
    let fits = |(of_id, of_key): (u8, u8)| if of_id == b'-' { of_key == separator } else { of_id == of_key };
    id.len() >= key.len()
        && id.bytes().zip(key.bytes()).all(fits)
        && matches!(id.as_bytes().get(key.len()), None | Some(b'-'))
}
