use super::edmx::{Edmx, MetadataError};
use super::problems::{Problem, check_fields, check_key};
use super::schema::{EntitySet, EntityType};
use crate::{EntityQuery, Error, Filter, Version};

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    pub version: Version,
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
        Ok(Self { version: edmx.version(), sets: edmx.sets(), types: edmx.types() })
    }

    pub fn set(&self, name: &str) -> Option<&EntitySet> {
        self.sets.iter().find(|set| set.name == name)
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
        let name = match filter {
            Filter::Eq(name, _)
            | Filter::Ne(name, _)
            | Filter::Ge(name, _)
            | Filter::Gt(name, _)
            | Filter::Le(name, _)
            | Filter::Lt(name, _) => name,
            Filter::And(filters) | Filter::Or(filters) => {
                let mut found: Vec<_> =
                    filters.iter().flat_map(|inner| self.filter_problems(source, inner)).collect();
                found.sort_by(|a, b| a.path.cmp(&b.path));
                found.dedup();
                return found;
            }
        };
        let Some((set, entity)) = self.set_and_type(source) else { return Vec::new() };
        let path = format!("{}/{name}", source.set);
        match entity.property(name) {
            Some(property) if set.can_filter(property) => Vec::new(),
            Some(_) => vec![Problem::new(&path, "cannot be filtered by", "Use another field in the variant")],
            None => {
                vec![Problem::unknown(&path, name, entity.properties.iter().map(|property| &property.name))]
            }
        }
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
