use std::cell::Cell;
use std::cmp::Ordering;
use std::collections::HashSet;

use twox_hash::XxHash3_64;

use super::EarlyPages;
use crate::connection::{Connection, Patience, Reply};
use crate::query::{Amount, Ask, Condition, key_literal};
use crate::{EntityQuery, Error, ErrorKind, Kind, Paging, Row, Rows};

/// Servers that check authorizations after paging send empty pages with a link.
const MAX_EMPTY_PAGES: usize = 10_000;

/// One read. Its *unit*, which no page may cut or repeat, is a group or else a row.
pub(crate) struct PagedRead<'a> {
    pub(super) connection: &'a Connection,
    pub(super) source: &'a EntityQuery,
    pub(super) condition: Condition,
    pub(super) grouped: bool,
    pub(super) early: Option<&'a EarlyPages>,
    /// The next request is to ask SAP for its count.
    pub(super) counting: Cell<bool>,
    /// What SAP has answered to that.
    pub(super) count: Cell<Option<u64>>,
}

impl<'a> PagedRead<'a> {
    pub(crate) fn new(
        connection: &'a Connection,
        source: &'a EntityQuery,
        condition: Condition,
    ) -> Result<Self, Error> {
        let EntityQuery { fields, key, group, .. } = source;
        let is_value =
            |&at: &usize| fields.get(at).is_some_and(|field| !matches!(field.kind, Kind::Nested(_)));
        if key.is_empty() || !key.iter().all(is_value) || *group > key.len() {
            let message = "the source's key must list some of its plain fields, and its group a start of that key. \
                           Correct the variant";
            return Err(Error::new(ErrorKind::Configuration, message));
        }
        // A group of the whole key is one row, which no page can cut.
        Ok(Self {
            connection,
            source,
            condition,
            grouped: (1..key.len()).contains(group),
            early: None,
            counting: Cell::new(false),
            count: Cell::new(None),
        })
    }

    /// A reply without rows means that there are none.
    pub(super) fn fetch(&self, ask: Ask<'_>) -> Result<Reply, Error> {
        let mut reply = self.connection.rows(self.source, ask, self.counting.get(), Patience::Retries)?;
        if self.counting.take() {
            // Some services count only the page, so a count says nothing if it is that of a full one.
            let least = reply.rows.len() as u64 + u64::from(reply.full && !reply.rows.is_empty());
            self.count.set(reply.rows.count().filter(|&count| count >= least));
        }
        let mut followed = HashSet::new();
        while let Some(link) = reply.rows.link().filter(|_| reply.rows.is_empty()) {
            if followed.len() == MAX_EMPTY_PAGES
                || !followed.insert(XxHash3_64::oneshot_with_seed(0, link.as_bytes()))
            {
                return Err(self.misled("its next links lead from one empty page to another without end"));
            }
            reply = self.connection.rows(self.source, Ask::Link(link), false, Patience::Retries)?;
        }
        Ok(reply)
    }

    /// Whether SAP's count shows that this reply, the first, holds the whole read.
    pub(super) fn is_all(&self, reply: &Reply) -> bool {
        !reply.full && self.count.get() == Some(reply.rows.len() as u64)
    }

    /// Up to `top` rows from position `skip`, for checking a read and not as a part of it.
    pub(super) fn sample(&self, skip: u64, top: usize, patience: Patience) -> Result<Rows, Error> {
        let ask = Ask::Rows { condition: &self.condition, sorted: true, skip, top: true };
        Ok(self.connection.request(self.source, ask, Amount { page_size: top, count: false }, patience)?.0)
    }

    pub(super) fn same_unit(&self, a: Row<'_>, b: Row<'_>) -> bool {
        compare(a, b, self.unit()).is_eq()
    }

    /// This read without its groups, narrowed by `condition`.
    pub(super) fn row_by_row(&self, condition: &Condition) -> Self {
        Self {
            condition: self.condition.and(condition),
            grouped: false,
            early: None,
            counting: Cell::new(false),
            count: Cell::new(None),
            ..*self
        }
    }

    pub(super) fn unit(&self) -> &'a [usize] {
        if self.grouped { &self.source.key[..self.source.group] } else { &self.source.key }
    }

    pub(super) fn literals(&self, row: Row<'_>, fields: &[usize]) -> Result<Vec<String>, Error> {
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

    pub(super) fn misled(&self, cause: &str) -> Error {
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

    pub(super) fn repeated(&self) -> Error {
        self.misled("a row that was already read came again")
    }
}

/// Stands for these fields' values in a cursor. It is the same in every process and version.
pub(super) fn mark(row: Row<'_>, fields: &[usize]) -> u64 {
    fields.iter().fold(0, |seed, &field| {
        XxHash3_64::oneshot_with_seed(seed, row.text(field).unwrap_or_default().as_bytes())
    })
}

/// By bytes, which need not be the server's order.
pub(super) fn compare(a: Row<'_>, b: Row<'_>, fields: &[usize]) -> Ordering {
    let mut orders = fields.iter().map(|&field| a.text(field).cmp(&b.text(field)));
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}
