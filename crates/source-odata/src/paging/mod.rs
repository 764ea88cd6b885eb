//! Getting every row once, from a result that changes while it is read.

mod by_key;
mod by_position;
mod cursor;
mod groups;

use std::cmp::Ordering;
use std::collections::HashSet;

use twox_hash::XxHash3_64;

pub use self::cursor::Cursor;
use crate::client::Reply;
use crate::query::{Ask, Condition, key_literal};
use crate::{Client, Error, ErrorKind, Kind, Paging, Row, Rows, Source};

/// Servers that check authorizations after paging send empty pages with a link.
const MAX_EMPTY_PAGES: usize = 10_000;

#[derive(Debug, Default)]
pub struct Page {
    /// None of them is empty, but there may be none, also before the end.
    pub parts: Vec<Rows>,
    /// `None` at the end.
    pub next: Option<Cursor>,
}

impl Page {
    fn new(mut parts: Vec<Rows>, next: Option<Cursor>) -> Self {
        parts.retain(|part| !part.is_empty());
        Self { parts, next }
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.parts.iter().flatten()
    }
}

/// One read. Its *unit*, which no page may cut or repeat, is a group or else a row.
pub(crate) struct Reader<'a> {
    client: &'a Client,
    source: &'a Source,
    condition: Condition,
    grouped: bool,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(client: &'a Client, source: &'a Source, condition: Condition) -> Result<Self, Error> {
        let Source { fields, key, group, .. } = source;
        let is_value =
            |&at: &usize| fields.get(at).is_some_and(|field| !matches!(field.kind, Kind::Nested(_)));
        if key.is_empty() || !key.iter().all(is_value) || *group > key.len() {
            let message = "the source's key must list some of its plain fields, and its group a start of that key. \
                           Correct the variant";
            return Err(Error::new(ErrorKind::Configuration, message));
        }
        // A group of the whole key is one row, which no page can cut.
        Ok(Self { client, source, condition, grouped: (1..key.len()).contains(group) })
    }

    pub(crate) fn page(&self, cursor: &Cursor) -> Result<Page, Error> {
        cursor.check(self.source)?;
        match (self.source.paging, self.grouped) {
            _ if self.condition == Condition::Never => Ok(Page::default()),
            (Paging::Key, true) => self.groups_by_key(cursor),
            (_, true) => self.groups_by_position(cursor),
            (_, false) => {
                let (reply, next) = self.step(cursor)?;
                Ok(Page::new(vec![reply.rows], next))
            }
        }
    }

    /// One reply's new rows, with no regard to where a group ends.
    fn step(&self, cursor: &Cursor) -> Result<(Reply, Option<Cursor>), Error> {
        match self.source.paging {
            Paging::Key => self.step_by_key(cursor),
            Paging::Skip | Paging::Link => self.step_by_position(cursor),
        }
    }

    /// A reply without rows means that there are none.
    fn fetch(&self, ask: Ask<'_>) -> Result<Reply, Error> {
        let mut reply = self.client.rows(self.source, ask)?;
        let mut followed = HashSet::new();
        while let Some(link) = reply.rows.link().filter(|_| reply.rows.is_empty()) {
            if followed.len() == MAX_EMPTY_PAGES
                || !followed.insert(XxHash3_64::oneshot_with_seed(0, link.as_bytes()))
            {
                return Err(self.misled("its next links lead from one empty page to another without end"));
            }
            reply = self.client.rows(self.source, Ask::Link(link))?;
        }
        Ok(reply)
    }

    fn unit(&self) -> &'a [usize] {
        if self.grouped { &self.source.key[..self.source.group] } else { &self.source.key }
    }

    fn literals(&self, row: Row<'_>, fields: &[usize]) -> Result<Vec<String>, Error> {
        let literal = |&field: &usize| {
            key_literal(self.source, row, field).ok_or_else(|| {
                let name = &self.source.fields[field].name;
                let message = format!(
                    "a row's key field `{name}` is null or not of its type. Correct the source's key in the variant"
                );
                Error::new(ErrorKind::Reply, message)
            })
        };
        fields.iter().map(literal).collect()
    }

    fn misled(&self, cause: &str) -> Error {
        let (needs, others) = match self.source.paging {
            Paging::Key => ("$orderby and $filter on its key", "\"skip\" or \"link\""),
            Paging::Skip => ("$orderby and $skip", "\"key\" or \"link\""),
            Paging::Link => ("its own next links", "\"key\" or \"skip\""),
        };
        let message = format!(
            "paging does not work: {cause}. The service seems to ignore {needs}; check the source's key in the \
             variant, or set its paging to {others}"
        );
        Error::new(ErrorKind::Paging, message)
    }

    fn repeated(&self) -> Error {
        self.misled("a row that was already read came again")
    }
}

/// Stands for these fields' values in a cursor. It is the same in every process and version.
#[inline]
fn mark(row: Row<'_>, fields: &[usize]) -> u64 {
    fields.iter().fold(0, |seed, &field| {
        XxHash3_64::oneshot_with_seed(seed, row.text(field).unwrap_or_default().as_bytes())
    })
}

/// By bytes, which need not be the server's order.
#[inline]
fn compare(a: Row<'_>, b: Row<'_>, fields: &[usize]) -> Ordering {
    let mut orders = fields.iter().map(|&field| a.text(field).cmp(&b.text(field)));
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}
