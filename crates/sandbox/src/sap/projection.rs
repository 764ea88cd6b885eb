//! `$select` and `$expand`: paths in V2, nested options in V4.

use super::gateway::Refusal;
use super::query::{Scope, split_outside_brackets};
use super::schema::{Entity, Property};

pub(super) struct Projection {
    pub entity: &'static Entity,
    pub properties: Vec<&'static Property>,
    /// `None` is a V2 navigation that is selected and not expanded, and so comes as a link.
    pub navigations: Vec<(&'static str, Option<Projection>)>,
}

fn list(text: Option<&str>) -> Vec<&str> {
    text.map(|text| split_outside_brackets(text, ',')).unwrap_or_default()
}

/// What follows `navigation/` in each of the paths.
fn below<'a>(paths: &[&'a str], navigation: &str) -> Vec<&'a str> {
    paths.iter().filter_map(|path| path.strip_prefix(navigation)?.strip_prefix('/')).collect()
}

impl Projection {
    pub fn v2(scope: Scope<'_>, select: Option<&str>, expand: Option<&str>) -> Result<Self, Refusal> {
        Self::from_paths(scope, &list(select.or(Some("*"))), &list(expand), select.is_none())
    }

    /// As in SAP Gateway, an expanded navigation that `$select` does not name is left out.
    fn from_paths(scope: Scope<'_>, select: &[&str], expand: &[&str], whole: bool) -> Result<Self, Refusal> {
        for path in expand {
            scope.navigation(path.split_once('/').map_or(path, |(first, _)| first))?;
        }
        let mut fields = Vec::new();
        for path in select {
            match path.split_once('/') {
                Some((first, _)) => drop(scope.navigation(first)?),
                None if scope.navigation(path).is_ok() => {}
                None => fields.push(*path),
            }
        }
        let mut navigations = Vec::new();
        for &(name, entity) in scope.entity.navigations {
            let (mut inner_select, inner_expand) = (below(select, name), below(expand, name));
            let expanded = expand.contains(&name) || !inner_expand.is_empty();
            if !expanded && !inner_select.is_empty() {
                return Err(Refusal::bad(format!("$select reaches into {name}, which is not in $expand")));
            }
            let inner_whole = whole || select.contains(&name);
            if inner_whole {
                inner_select.push("*");
            }
            let inner =
                Self::from_paths(Scope { entity, ..scope }, &inner_select, &inner_expand, inner_whole)?;
            if !inner_select.is_empty() {
                navigations.push((name, expanded.then_some(inner)));
            } else if select.contains(&"*") {
                navigations.push((name, None));
            }
        }
        Ok(Self { entity: scope.entity, properties: chosen(scope, &fields)?, navigations })
    }

    pub fn v4(scope: Scope<'_>, select: Option<&str>, expand: Option<&str>) -> Result<Self, Refusal> {
        let mut navigations = Vec::new();
        for item in list(expand) {
            let (name, options) =
                item.strip_suffix(')').and_then(|item| item.split_once('(')).unwrap_or((item, ""));
            let (name, entity) = scope.navigation(name)?;
            let (mut select, mut expand) = (None, None);
            for option in split_outside_brackets(options, ';').into_iter().filter(|option| !option.is_empty())
            {
                match option.split_once('=') {
                    Some(("$select", value)) if select.is_none() => select = Some(value),
                    Some(("$expand", value)) if expand.is_none() => expand = Some(value),
                    _ => return Err(Refusal::bad(format!("`{option}` is not supported inside $expand"))),
                }
            }
            if navigations.iter().any(|(known, _)| *known == name) {
                return Err(Refusal::bad(format!("{name} is expanded twice")));
            }
            navigations.push((name, Some(Self::v4(Scope { entity, ..scope }, select, expand)?)));
        }
        let mut fields = list(select.or(Some("*")));
        fields.retain(|field| scope.navigation(field).is_err());
        Ok(Self { entity: scope.entity, properties: chosen(scope, &fields)?, navigations })
    }
}

/// In the entity type's order, each once.
fn chosen(scope: Scope<'_>, fields: &[&str]) -> Result<Vec<&'static Property>, Refusal> {
    for field in fields.iter().filter(|field| **field != "*") {
        scope.property(field)?;
    }
    let wanted = |name: &str| fields.iter().any(|field| *field == "*" || *field == name);
    Ok(scope
        .options
        .properties(scope.entity)
        .filter(|property| wanted(scope.options.field_name(property)))
        .collect())
}
