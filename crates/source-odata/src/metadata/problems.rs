use std::fmt;

use duebridge_config::nearest;

use super::schema::{EntitySet, EntityType, Property};
use crate::{EntityQuery, Field, Kind, Paging};

/// Where a source does not fit its service.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The set, or a field's path from it, such as `A_BusinessPartner/to_BusinessPartnerAddress/CityName`.
    pub path: String,
    /// Continues the path as a sentence.
    pub cause: String,
    pub remedy: String,
}

impl Problem {
    pub(super) fn new(path: &str, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { path: path.to_owned(), cause: cause.into(), remedy: remedy.into() }
    }

    pub(super) fn unknown<'a>(path: &str, name: &str, known: impl IntoIterator<Item = &'a String>) -> Self {
        let remedy = match nearest(name, known.into_iter().map(String::as_str)) {
            Some(near) => format!("Did you mean `{near}`? Correct the variant"),
            None => "Correct the variant, or have the service expose it".into(),
        };
        Self::new(path, "is not in the service's $metadata", remedy)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}. {}", self.path, self.cause, self.remedy)
    }
}

pub(super) fn check_fields(
    types: &[EntityType],
    parent: &str,
    entity: &EntityType,
    fields: &[Field],
    found: &mut Vec<Problem>,
) {
    for Field { name, kind } in fields.iter().filter(|field| field.kind != Kind::Omitted) {
        let path = format!("{parent}/{name}");
        match (kind, entity.property(name), entity.navigation(name)) {
            (Kind::Nested(inner), _, Some(navigation)) => {
                // A type from another document cannot be checked.
                if let Some(target) = types.iter().find(|it| it.name == navigation.target) {
                    check_fields(types, &path, target, inner, found);
                }
            }
            (Kind::Nested(inner), Some(property), _) if let Some(record) = complex_type(types, property) => {
                check_fields(types, &path, record, inner, found);
            }
            (_, Some(property), _) if is_readable(property, kind) => {}
            (_, Some(property), _) => {
                let cause = format!("is {}, which cannot be read as {}", property.edm_type, word(kind));
                let remedy = match property.kind() {
                    Some(fitting) => format!("Declare it as {} in the variant", word(&fitting)),
                    None if complex_type(types, property).is_some() => {
                        "Declare it as nested in the variant".into()
                    }
                    None => "Take it out of the variant".into(),
                };
                found.push(Problem::new(&path, cause, remedy));
            }
            (_, None, Some(_)) => {
                found.push(Problem::new(
                    &path,
                    "is a navigation property",
                    "Declare it as nested in the variant",
                ));
            }
            (_, None, None) => {
                let properties = entity.properties.iter().map(|property| &property.name);
                let navigations = entity.navigations.iter().map(|navigation| &navigation.name);
                found.push(Problem::unknown(&path, name, properties.chain(navigations)));
            }
        }
    }
}

pub(super) fn check_key(
    source: &EntityQuery,
    set: &EntitySet,
    entity: &EntityType,
    found: &mut Vec<Problem>,
) {
    let key: Vec<&Field> = source.key.iter().filter_map(|&at| source.fields.get(at)).collect();
    for name in entity.key.iter().filter(|name| !key.iter().any(|field| field.name == **name)) {
        let cause = "is part of the service's key but not of the source's, so rows could be lost";
        found.push(Problem::new(&format!("{}/{name}", set.name), cause, "Add it to the source's key"));
    }
    if !set.pageable && source.paging != Paging::Link {
        found.push(Problem::new(&set.name, "takes no $top or $skip", "Set the source's paging to \"link\""));
    }
    let by_key = source.paging == Paging::Key;
    for (at, field) in key.iter().enumerate() {
        let Some(property) = entity.property(&field.name) else { continue };
        let (path, in_group) = (format!("{}/{}", set.name, field.name), at < source.group);
        let remedy = |needed_for_groups: bool| match needed_for_groups {
            true => "Reading whole groups needs that: have the service allow it",
            false => "Set the source's paging to \"skip\" or \"link\"",
        };
        if by_key && !set.can_sort(property) {
            found.push(Problem::new(&path, "is a key field that cannot be sorted by", remedy(false)));
        }
        if (by_key || in_group) && !set.can_filter(property) {
            found.push(Problem::new(&path, "is a key field that cannot be filtered by", remedy(in_group)));
        }
        // Replies spell these as text, so their literals cannot be told from a row.
        let opaque = ["Edm.Guid", "Edm.Int64", "Edm.Time", "Edm.TimeOfDay", "Edm.Duration"];
        if (by_key || in_group) && opaque.contains(&property.edm_type.as_str()) {
            let cause =
                format!("is a key field of type {}, which paging cannot filter by", property.edm_type);
            found.push(Problem::new(
                &path,
                cause,
                "Set the source's paging to \"skip\" or \"link\", with no group",
            ));
        }
    }
}

pub(super) fn complex_type<'a>(types: &'a [EntityType], property: &Property) -> Option<&'a EntityType> {
    let name = property.edm_type.trim_start_matches("Collection(").trim_end_matches(')');
    types.iter().find(|it| it.name == name)
}

fn is_readable(property: &Property, kind: &Kind) -> bool {
    match (property.kind(), kind) {
        // SAP keeps counts as digits in text (NUMC), and flags as "X".
        (Some(Kind::Text), Kind::Integer | Kind::Boolean) => property.edm_type == "Edm.String",
        (Some(Kind::Integer), Kind::Decimal | Kind::Text)
        | (Some(Kind::Timestamp), Kind::Date)
        | (Some(Kind::Date), Kind::Timestamp) => true,
        (natural, _) => natural.as_ref() == Some(kind),
    }
}

fn word(kind: &Kind) -> &'static str {
    kind.scalar_name().unwrap_or("nested rows")
}
