use jiff::Timestamp;
use jiff::civil::Date;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Version {
    V2,
    V4,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Field {
    pub name: String,
    pub kind: Kind,
}

impl Field {
    pub fn new(name: impl Into<String>, kind: Kind) -> Self {
        Self { name: name.into(), kind }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Kind {
    Text,
    Integer,
    Decimal,
    Date,
    Timestamp,
    Boolean,
    /// An expanded navigation property. One that leads to a single row is read as a list of at most one.
    Nested(Vec<Field>),
}

impl Kind {
    /// As a model file spells it. Nested rows have no such name.
    pub fn scalar_name(&self) -> Option<&'static str> {
        Some(match self {
            Self::Text => "text",
            Self::Integer => "integer",
            Self::Decimal => "decimal",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::Boolean => "boolean",
            Self::Nested(_) => return None,
        })
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Paging {
    /// Sorts by the key and filters past the last one seen. No change in SAP makes it lose a row.
    #[default]
    Key,
    /// `$top` and `$skip`.
    Skip,
    /// The server's next links.
    Link,
}

/// An entity set and what is read of it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct EntityQuery {
    /// The service's path below the base URL.
    pub service: String,
    pub version: Version,
    pub set: String,
    pub fields: Vec<Field>,
    /// Indexes into `fields`.
    pub key: Vec<usize>,
    pub paging: Paging,
    /// How many leading key fields name a group that must be read whole, or 0.
    pub group: usize,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Literal {
    Text(String),
    Date(Date),
    Timestamp(Timestamp),
    Boolean(bool),
    /// Only for `Eq` and `Ne`.
    Null,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Filter {
    Eq(String, Literal),
    Ne(String, Literal),
    Ge(String, Literal),
    Gt(String, Literal),
    Le(String, Literal),
    Lt(String, Literal),
    /// Of none, matches every row.
    And(Vec<Filter>),
    /// Of none, matches no row.
    Or(Vec<Filter>),
}
