use serde::{Deserialize, Serialize};

use crate::{EntityQuery, Error, ErrorKind};

const FORMAT: u32 = 2;

/// Where a read goes on, also in another process. The default is the start.
///
/// A *unit* is a group, or else a row. Its *mark* is a hash of its key, by which it is known if it comes again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cursor {
    format: u32,
    pub(super) pages: u64,
    /// How many rows have come. A cursor of format 1 does not know.
    #[serde(default)]
    pub(super) rows: Option<u64>,
    /// How many rows SAP counted at the start.
    pub(super) count: Option<u64>,
    /// Where the service refuses `or` across fields: which of the filter's alternatives is being read.
    pub(super) alternative: Option<usize>,
    /// By key: the last unit's key, as literals.
    pub(super) after: Vec<String>,
    /// By position: the rows passed, and how many of them to ask for again.
    pub(super) passed: u64,
    pub(super) overlap: u64,
    pub(super) link: Option<String>,
    /// The service has refused `$orderby`.
    pub(super) unsorted: bool,
    /// Unsorted: the mark of the last row's group, if there was a row.
    #[serde(with = "hexadecimal")]
    pub(super) last_group: Vec<u64>,
    /// Marks of units just read.
    #[serde(with = "hexadecimal")]
    pub(super) recent: Vec<u64>,
    /// Marks of the first unit, and of one that moves up ever more rarely: any loop meets one of them.
    #[serde(with = "hexadecimal")]
    pub(super) landmarks: Vec<u64>,
    /// The mark of the last row, once for each reply in succession that ended with it.
    #[serde(with = "hexadecimal")]
    pub(super) endings: Vec<u64>,
}

impl Default for Cursor {
    fn default() -> Self {
        Self::start(false)
    }
}

impl Cursor {
    pub(super) fn start(unsorted: bool) -> Self {
        Self {
            format: FORMAT,
            pages: 0,
            rows: Some(0),
            count: None,
            alternative: None,
            after: Vec::new(),
            passed: 0,
            overlap: 0,
            link: None,
            unsorted,
            last_group: Vec::new(),
            recent: Vec::new(),
            landmarks: Vec::new(),
            endings: Vec::new(),
        }
    }

    pub(super) fn check(&self, source: &EntityQuery) -> Result<(), Error> {
        let problem = if self.format > FORMAT {
            "was written by a newer Duebridge. Run that version"
        } else if self.after.len() > source.key.len() {
            "belongs to a source with another key. Start the read afresh"
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Configuration, format!("the saved position of this read {problem}")))
    }

    /// The cursor one page on, where `first` marks that page's first unit.
    pub(super) fn advanced(&self, first: Option<u64>) -> Self {
        let mut next = Self { format: FORMAT, pages: self.pages + 1, ..self.clone() };
        if let Some(first) = first.filter(|_| next.landmarks.is_empty() || next.pages.is_power_of_two()) {
            next.landmarks.truncate(1);
            next.landmarks.push(first);
        }
        next
    }
}

/// A cursor may pass through JSON tools that round large numbers.
mod hexadecimal {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(marks: &[u64], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(marks.iter().map(|mark| format!("{mark:x}")))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u64>, D::Error> {
        let texts = Vec::<String>::deserialize(deserializer)?;
        texts.iter().map(|text| u64::from_str_radix(text, 16).map_err(D::Error::custom)).collect()
    }
}
