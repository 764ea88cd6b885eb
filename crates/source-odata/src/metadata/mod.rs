//! What a service says about itself in `$metadata`.

mod edmx;
mod problems;
mod xml;

pub use self::problems::Problem;
use crate::{Error, ErrorKind, Kind, Version};

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    pub version: Version,
    pub sets: Vec<EntitySet>,
    /// Entity types and complex types.
    pub types: Vec<EntityType>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct EntitySet {
    pub name: String,
    /// With its namespace.
    pub entity_type: String,
    /// Whether it takes `$top` and `$skip`.
    pub pageable: bool,
    sortable: bool,
    filterable: bool,
    not_sortable: Vec<String>,
    not_filterable: Vec<String>,
}

/// With all that it inherits.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct EntityType {
    /// With its namespace.
    pub name: String,
    pub key: Vec<String>,
    pub properties: Vec<Property>,
    pub navigations: Vec<Navigation>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Property {
    pub name: String,
    /// Such as `Edm.String`.
    pub edm_type: String,
    /// V2's `sap:label`, or empty.
    pub label: String,
    date_only: bool,
    sortable: bool,
    filterable: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Navigation {
    pub name: String,
    /// An entity type, with its namespace.
    pub target: String,
    pub many: bool,
}

#[derive(Debug, Clone, Copy, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("this is no OData metadata document. Take the XML that the service gives at /$metadata")]
    Foreign,
    #[error("the metadata is cut off or damaged near byte {at}. Fetch it again")]
    Broken { at: u64 },
    #[error(
        "the metadata has a DOCTYPE, which is not accepted. Take the XML that the service gives at /$metadata"
    )]
    DocumentType,
    #[error(
        "the metadata has over 1,000,000 elements or 64 levels. Expose the entity set in a smaller service"
    )]
    TooLarge,
}

impl From<Flaw> for Error {
    fn from(flaw: Flaw) -> Self {
        Self::new(ErrorKind::Reply, flaw.to_string())
    }
}

impl Metadata {
    /// Reads V2 or V4 EDMX, in any usual encoding.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        Ok(Self::read(bytes)?)
    }

    pub(crate) fn read(bytes: &[u8]) -> Result<Self, Flaw> {
        let text = duebridge_config::decode_text(bytes);
        // Copying the page from a browser brings the browser's own sentence along.
        let copied = text.trim_start().starts_with("This XML file");
        let start = text.find('<').filter(|_| copied).unwrap_or(0);
        Ok(edmx::Edmx::read(&xml::Element::parse(&text[start..])?))
    }

    pub fn set(&self, name: &str) -> Option<&EntitySet> {
        self.sets.iter().find(|set| set.name == name)
    }

    /// The type that a set or a navigation property names.
    pub fn entity_type(&self, name: &str) -> Option<&EntityType> {
        self.types.iter().find(|entity| entity.name == name)
    }
}

impl EntitySet {
    pub fn can_sort(&self, property: &Property) -> bool {
        self.sortable && property.sortable && !self.not_sortable.contains(&property.name)
    }

    pub fn can_filter(&self, property: &Property) -> bool {
        self.filterable && property.filterable && !self.not_filterable.contains(&property.name)
    }
}

impl EntityType {
    pub fn property(&self, name: &str) -> Option<&Property> {
        self.properties.iter().find(|property| property.name == name)
    }

    pub fn navigation(&self, name: &str) -> Option<&Navigation> {
        self.navigations.iter().find(|navigation| navigation.name == name)
    }
}

impl Property {
    /// The kind that a field for it would naturally have. Binary data, records and lists have none.
    pub fn kind(&self) -> Option<Kind> {
        Some(match self.edm_type.strip_prefix("Edm.")? {
            "String" | "Guid" | "Time" | "TimeOfDay" | "Duration" => Kind::Text,
            "Byte" | "SByte" | "Int16" | "Int32" | "Int64" => Kind::Integer,
            "Decimal" | "Double" | "Single" => Kind::Decimal,
            "Date" | "DateTime" if self.date_only => Kind::Date,
            "DateTime" | "DateTimeOffset" => Kind::Timestamp,
            "Boolean" => Kind::Boolean,
            _ => return None,
        })
    }
}
