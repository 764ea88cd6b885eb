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
    /// An expanded navigation property, or a property of a complex type. A single row is read as a list of at
    /// most one.
    Nested(Vec<Field>),
    /// It is not asked for, and only keeps its place among the fields.
    Omitted,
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
            Self::Nested(_) | Self::Omitted => return None,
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
    Integer(i64),
    Decimal(rust_decimal::Decimal),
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

impl Filter {
    /// The field and the value of a comparison.
    pub(crate) fn comparison(&self) -> Option<(&str, &Literal)> {
        match self {
            Self::Eq(name, value)
            | Self::Ne(name, value)
            | Self::Ge(name, value)
            | Self::Gt(name, value)
            | Self::Le(name, value)
            | Self::Lt(name, value) => Some((name, value)),
            Self::And(_) | Self::Or(_) => None,
        }
    }

    /// The fields that it compares, with repetitions.
    pub(crate) fn fields(&self) -> Vec<&str> {
        match self {
            Self::And(parts) | Self::Or(parts) => parts.iter().flat_map(Self::fields).collect(),
            _ => self.comparison().map(|(name, _)| name).into_iter().collect(),
        }
    }

    /// Filters that together match the same rows, none of them with an `or` across fields.
    pub(crate) fn alternatives(&self) -> Vec<Self> {
        match self {
            Self::Or(parts) if self.fields().windows(2).any(|pair| pair[0] != pair[1]) => {
                parts.iter().flat_map(Self::alternatives).collect()
            }
            Self::And(parts) => {
                let mut all = vec![Vec::new()];
                for choices in parts.iter().map(Self::alternatives) {
                    let with = |start: &Vec<Self>, choice: &Self| {
                        [&start[..], std::slice::from_ref(choice)].concat()
                    };
                    all = all
                        .iter()
                        .flat_map(|start| choices.iter().map(move |choice| with(start, choice)))
                        .collect();
                }
                all.into_iter().map(Self::And).collect()
            }
            _ => vec![self.clone()],
        }
    }
}
