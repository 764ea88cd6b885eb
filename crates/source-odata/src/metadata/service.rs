use super::edmx::{Edmx, MetadataError};
use super::problems::{Problem, check_fields, check_key, complex_type};
use super::schema::{EntitySet, EntityType, Property};
use crate::{EntityQuery, Error, Field, Filter, Kind, Version};

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    pub version: Version,
    /// The service's path at SAP, if the document tells it.
    pub service: Option<String>,
    pub sets: Vec<EntitySet>,
    /// Entity types and complex types.
    pub types: Vec<EntityType>,
}

impl Metadata {
    /// Reads V2 or V4 EDMX, in any usual encoding.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        Ok(Self::read(bytes)?)
    }

    pub(crate) fn read(bytes: &[u8]) -> Result<Self, MetadataError> {
        let text = duebridge_text::decode(bytes, None).or(Err(MetadataError::Encoding))?;
        // Copying the page from a browser brings the browser's own sentence along.
        let copied = text.trim_start().starts_with("This XML file");
        let start = text.find('<').filter(|_| copied).unwrap_or(0);
        let edmx = Edmx::parse(&text[start..])?;
        Ok(Self { version: edmx.version(), service: edmx.service(), sets: edmx.sets(), types: edmx.types() })
    }

    pub fn set(&self, name: &str) -> Option<&EntitySet> {
        self.sets.iter().find(|set| set.name == name)
    }

    /// The type of a property that is a record, or a list of records.
    pub fn complex_type(&self, property: &Property) -> Option<&EntityType> {
        complex_type(&self.types, property)
    }

    /// The type that a set or a navigation property names.
    pub fn entity_type(&self, name: &str) -> Option<&EntityType> {
        self.types.iter().find(|entity| entity.name == name)
    }

    pub fn problems(&self, source: &EntityQuery) -> Vec<Problem> {
        let mut found = Vec::new();
        if self.version != source.version {
            let cause = format!("is in an OData {:?} service", self.version);
            found.push(Problem::new(&source.set, cause, "Set the source's version to that"));
        }
        match self.set_and_type(source) {
            Some((set, entity)) => {
                check_fields(&self.types, &source.set, entity, &source.fields, &mut found);
                check_key(source, set, entity, &mut found);
            }
            None => {
                found.push(Problem::unknown(&source.set, &source.set, self.sets.iter().map(|set| &set.name)))
            }
        }
        found
    }

    /// The fields of `filter` that the set lacks or cannot be filtered by.
    pub fn filter_problems(&self, source: &EntityQuery, filter: &Filter) -> Vec<Problem> {
        let Some((set, entity)) = self.set_and_type(source) else { return Vec::new() };
        let mut names = filter.fields();
        names.sort_unstable();
        names.dedup();
        let problem = |name: &str| {
            let path = format!("{}/{name}", source.set);
            match entity.property(name) {
                Some(property) if set.can_filter(property) => None,
                Some(_) => {
                    Some(Problem::new(&path, "cannot be filtered by", "Use another field in the variant"))
                }
                None => Some(Problem::unknown(&path, name, entity.properties.iter().map(|it| &it.name))),
            }
        };
        names.into_iter().filter_map(problem).collect()
    }

    /// The paths, such as `/to_Partner/Address`, of the source's nested fields that are of a complex type.
    pub(crate) fn records(&self, source: &EntityQuery) -> Vec<String> {
        let (mut found, mut open) = (Vec::new(), Vec::new());
        open.extend(self.set_and_type(source).map(|(_, entity)| (String::new(), entity, &source.fields)));
        while let Some((parent, entity, fields)) = open.pop() {
            for Field { name, kind } in fields {
                let Kind::Nested(inner) = kind else { continue };
                let path = format!("{parent}/{name}");
                match entity.navigation(name) {
                    Some(link) => {
                        open.extend(self.entity_type(&link.target).map(|target| (path, target, inner)))
                    }
                    None => found.extend(entity.property(name).map(|_| path)),
                }
            }
        }
        found
    }

    /// Whether the set has a property or a navigation property of this name. A set that is missing has none.
    pub fn has_field(&self, set: &str, name: &str) -> bool {
        let entity = self.set(set).and_then(|set| self.entity_type(&set.entity_type));
        entity.is_some_and(|entity| entity.property(name).is_some() || entity.navigation(name).is_some())
    }

    fn set_and_type(&self, source: &EntityQuery) -> Option<(&EntitySet, &EntityType)> {
        let set = self.set(&source.set)?;
        Some((set, self.entity_type(&set.entity_type)?))
    }
}
