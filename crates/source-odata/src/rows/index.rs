//! Where each wanted value stands in a reply.

use crate::{Error, ErrorKind};

#[derive(Clone, Default)]
pub(super) struct Index {
    /// The top-level rows, then one table for each nested field.
    pub(super) tables: Vec<Table>,
    /// The texts that had escapes, without them.
    pub(super) decoded: String,
    pub(super) link: Option<String>,
    /// How many rows match in all, if SAP says so.
    pub(super) count: Option<u64>,
}

#[derive(Clone)]
pub(super) struct Table {
    pub(super) width: usize,
    pub(super) rows: u32,
    pub(super) slots: Vec<Slot>,
}

/// A cell, with its start and end in the body, in `decoded`, or among another table's rows.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    Missing,
    Null,
    Boolean(bool),
    Number(u32, u32),
    Text(u32, u32),
    Decoded(u32, u32),
    Rows(u16, u32, u32),
}

/// Why a body holds no usable rows.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RowsError {
    #[error("the reply is cut off or damaged at byte {at}. Check the proxies between here and SAP")]
    Broken { at: usize },
    #[error(
        "the reply is no list of OData rows in JSON. Check `sap.base_url` and the source's service and set"
    )]
    Foreign,
    #[error("the reply is not UTF-8. See that no proxy changes its character set")]
    Encoding,
    #[error("the reply nests more than 64 levels deep. Check that the source names an entity set")]
    TooDeep,
    #[error(
        "no row has the field `{0}`. Run `duebridge check`, then correct the variant or have the service expose it"
    )]
    Missing(String),
    #[error("the field `{0}` holds a record or a list, not a value. Declare it as nested in the variant")]
    NoValue(String),
    #[error(
        "`{0}` was not expanded. Check that it is a navigation property and that the service allows $expand"
    )]
    NotExpanded(String),
    #[error("SAP sent only a part of the nested list `{0}`. Read that entity set as a source of its own")]
    Truncated(String),
}

impl From<RowsError> for Error {
    fn from(error: RowsError) -> Self {
        Self::new(ErrorKind::Reply, error.to_string())
    }
}
