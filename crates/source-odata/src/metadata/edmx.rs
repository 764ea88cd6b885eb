use std::collections::HashMap;

use super::xml::Element;
use super::{EntitySet, EntityType, Metadata, Navigation, Property};
use crate::Version;

const MAX_BASE_TYPES: usize = 16;

/// The schemas of one document.
pub(super) struct Edmx<'a> {
    /// From an alias to its namespace.
    aliases: HashMap<&'a str, &'a str>,
    /// Types, associations and containers by their full names.
    named: HashMap<String, &'a Element>,
    /// The `Annotations` elements by the full name of their target.
    annotations: HashMap<String, Vec<&'a Element>>,
}

impl<'a> Edmx<'a> {
    pub(super) fn read(root: &'a Element) -> Metadata {
        let schemas = || root.all("DataServices").flat_map(|services| services.all("Schema"));
        let members = || {
            schemas().flat_map(|schema| {
                let name = |member: &Element| {
                    format!("{}.{}", schema.attribute("Namespace"), member.attribute("Name"))
                };
                schema.children.iter().map(move |member| (name(member), member))
            })
        };
        let mut edmx = Self {
            aliases: schemas()
                .map(|schema| (schema.attribute("Alias"), schema.attribute("Namespace")))
                .collect(),
            named: members().collect(),
            annotations: HashMap::new(),
        };
        for block in schemas().flat_map(|schema| schema.all("Annotations")) {
            let target = edmx.full_name(block.attribute("Target"));
            edmx.annotations.entry(target).or_default().push(block);
        }
        let version = if root.attribute("Version").starts_with('4') { Version::V4 } else { Version::V2 };
        let mut metadata = Metadata { version, sets: Vec::new(), types: Vec::new() };
        for (name, member) in members() {
            match member.name.as_str() {
                "EntityType" | "ComplexType" => metadata.types.push(edmx.entity_type(name, member)),
                "EntityContainer" => {
                    metadata.sets.extend(member.all("EntitySet").map(|set| edmx.set(&name, set)))
                }
                _ => {}
            }
        }
        metadata
    }

    fn full_name(&self, name: &str) -> String {
        match name.split_once('.').and_then(|(alias, rest)| Some((self.aliases.get(alias)?, rest))) {
            Some((namespace, rest)) => format!("{namespace}.{rest}"),
            None => name.to_owned(),
        }
    }

    fn find(&self, name: &str) -> Option<&'a Element> {
        self.named.get(&self.full_name(name)).copied()
    }

    fn entity_type(&self, name: String, element: &'a Element) -> EntityType {
        let lineage =
            std::iter::successors(Some(element), |derived| self.find(derived.attribute("BaseType")));
        let lineage: Vec<_> = lineage.take(MAX_BASE_TYPES).collect();
        let all = |name: &'static str| lineage.iter().rev().flat_map(move |element| element.all(name));
        let key = all("Key").flat_map(|key| key.all("PropertyRef"));
        EntityType {
            name,
            key: key.map(|field| field.attribute("Name").to_owned()).collect(),
            properties: all("Property").map(|property| self.property(property)).collect(),
            navigations: all("NavigationProperty").map(|navigation| self.navigation(navigation)).collect(),
        }
    }

    fn property(&self, element: &Element) -> Property {
        let declared = element.attribute("Type");
        let edm_type = match self.find(declared) {
            Some(definition) if definition.name == "TypeDefinition" => definition.attribute("UnderlyingType"),
            _ => declared,
        };
        Property {
            name: element.attribute("Name").to_owned(),
            edm_type: edm_type.to_owned(),
            label: element.attribute("label").to_owned(),
            date_only: edm_type == "Edm.Date" || element.attribute("display-format") == "Date",
            sortable: element.attribute("sortable") != "false",
            filterable: element.attribute("filterable") != "false",
        }
    }

    fn navigation(&self, element: &Element) -> Navigation {
        let association = self.find(element.attribute("Relationship"));
        let is_far_end = |end: &&Element| end.attribute("Role") == element.attribute("ToRole");
        let (target, many) = match association.and_then(|association| association.all("End").find(is_far_end))
        {
            Some(end) => (end.attribute("Type"), end.attribute("Multiplicity") == "*"),
            None => match element.attribute("Type").strip_prefix("Collection(") {
                Some(inner) => (inner.trim_end_matches(')'), true),
                None => (element.attribute("Type"), false),
            },
        };
        Navigation { name: element.attribute("Name").to_owned(), target: self.full_name(target), many }
    }

    fn set(&self, container: &str, element: &Element) -> EntitySet {
        let name = element.attribute("Name");
        let entity_type = self.full_name(element.attribute("EntityType"));
        let blocks = self.annotations.get(&format!("{container}/{name}")).into_iter().flatten().copied();
        let annotations: Vec<_> = blocks.chain([element]).flat_map(|block| block.all("Annotation")).collect();
        // The vocabulary's alias differs between services, its terms do not.
        let term = |term: &'static str| {
            annotations
                .iter()
                .copied()
                .filter(move |it| it.attribute("Term").rsplit('.').next() == Some(term))
        };
        let values = |name: &'static str, property: &'static str| {
            let values =
                term(name).flat_map(|it| it.all("Record")).flat_map(|record| record.all("PropertyValue"));
            values.filter(move |value| value.attribute("Property") == property)
        };
        let paths = |name: &'static str, property: &'static str| {
            let lists = values(name, property).flat_map(|value| value.all("Collection"));
            lists.flat_map(|list| &list.children).map(|path| path.text.clone()).collect()
        };
        let is_false =
            |it: &Element| it.attribute("Bool") == "false" || it.all("Bool").any(|it| it.text == "false");
        EntitySet {
            name: name.to_owned(),
            entity_type,
            sortable: !values("SortRestrictions", "Sortable").any(is_false),
            filterable: !values("FilterRestrictions", "Filterable").any(is_false),
            pageable: element.attribute("pageable") != "false"
                && !term("TopSupported").chain(term("SkipSupported")).any(is_false),
            not_sortable: paths("SortRestrictions", "NonSortableProperties"),
            not_filterable: paths("FilterRestrictions", "NonFilterableProperties"),
        }
    }
}
