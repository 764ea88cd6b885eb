use std::fmt;
use std::sync::Arc;

#[derive(Debug, Clone, PartialEq)]
pub enum Type {
    /// Of `null` and `absent`, which fit every type.
    Any,
    Text,
    Integer,
    Decimal,
    Date,
    Timestamp,
    Boolean,
    List(Arc<Type>),
    /// Values by text keys. It is held as a list of pairs, and written as a JSON object.
    Map(Arc<Type>),
    Record(Arc<RecordType>),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct RecordType {
    /// Where the [`Layout`](crate::Layout) keeps its slots; `None` for a record written in an expression.
    pub(crate) path: Option<String>,
    pub(crate) members: Vec<Member>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Member {
    pub name: String,
    pub slot: usize,
    pub kind: Type,
    /// The source's fields that it is computed from.
    pub origins: Vec<String>,
}

const SCALARS: [(&str, Type); 6] = [
    ("text", Type::Text),
    ("integer", Type::Integer),
    ("decimal", Type::Decimal),
    ("date", Type::Date),
    ("timestamp", Type::Timestamp),
    ("boolean", Type::Boolean),
];

impl Type {
    pub(crate) fn scalar_names() -> impl Iterator<Item = &'static str> {
        SCALARS.into_iter().map(|(name, _)| name)
    }

    pub(crate) fn scalar(name: &str) -> Option<Self> {
        SCALARS.into_iter().find(|(known, _)| *known == name).map(|(_, kind)| kind)
    }

    pub(crate) fn list(element: Self) -> Self {
        Self::List(Arc::new(element))
    }

    pub(crate) fn is_scalar(&self) -> bool {
        !matches!(self, Self::List(_) | Self::Map(_) | Self::Record(_))
    }

    /// How many types it is made of, and how deep they lie.
    pub(crate) fn extent(&self) -> (usize, usize) {
        let (size, depth) = match self {
            Self::List(element) | Self::Map(element) => element.extent(),
            Self::Record(record) => {
                let members = record.members.iter().map(|member| member.kind.extent());
                members.fold((0, 0), |all, one| (all.0 + one.0, all.1.max(one.1)))
            }
            _ => (0, 0),
        };
        (size + 1, depth + 1)
    }

    /// The type that values of both fit.
    pub(crate) fn unify(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::Any, kind) | (kind, Self::Any) => Some(kind.clone()),
            (Self::Integer, Self::Decimal) | (Self::Decimal, Self::Integer) => Some(Self::Decimal),
            (Self::List(a), Self::List(b)) => a.unify(b).map(Self::list),
            (Self::Record(a), Self::Record(b)) => {
                let alike = |(a, b): (&Member, &Member)| a.name == b.name && a.kind == b.kind;
                let same = a.members.len() == b.members.len() && a.members.iter().zip(&b.members).all(alike);
                (a.path == b.path && same).then(|| self.clone())
            }
            _ => (self == other).then(|| self.clone()),
        }
    }

    pub(crate) fn fits(&self, wanted: &Self) -> bool {
        *wanted == Self::Any || self.unify(wanted).as_ref() == Some(wanted)
    }

    /// The record type of a list of records.
    pub(crate) fn element_record(&self) -> Option<&Arc<RecordType>> {
        match self {
            Self::List(element) => match &**element {
                Self::Record(record) => Some(record),
                _ => None,
            },
            _ => None,
        }
    }

    /// What stored values of this type are filed under, or `None` if they cannot be stored.
    pub(crate) fn signature(&self) -> Option<String> {
        match self {
            Self::Any => None,
            Self::List(element) => element.signature().map(|inner| format!("[{inner}]")),
            Self::Map(value) => value.signature().map(|inner| format!("{{{inner}}}")),
            Self::Record(record) => record.path.clone(),
            scalar => Some(scalar.to_string()),
        }
    }
}

impl RecordType {
    pub(crate) fn member(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.name == name)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.members.iter().map(|member| member.name.as_str())
    }

    /// Each field's name, slot and type.
    pub fn fields(&self) -> impl Iterator<Item = (&str, usize, &Type)> {
        self.members.iter().map(|member| (member.name.as_str(), member.slot, &member.kind))
    }

    pub fn slot(&self, name: &str) -> Option<usize> {
        self.member(name).map(|member| member.slot)
    }

    /// How many slots a new record needs.
    pub fn width(&self) -> usize {
        self.members.iter().map(|member| member.slot + 1).max().unwrap_or(0)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::List(element) => write!(f, "list of {element}"),
            Self::Map(value) => write!(f, "map of {value}"),
            Self::Record(_) => f.write_str("record"),
            scalar => f.write_str(
                SCALARS.into_iter().find(|(_, kind)| kind == scalar).map_or("null", |(name, _)| name),
            ),
        }
    }
}
