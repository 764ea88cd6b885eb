//! `[blocking.*]`: the reasons that block a row. Several row types can share them, so they are compiled for each,
//! in its own scope.

use super::section::Section;
use crate::error::Checked;
use crate::expr::Scope;
use crate::model::Rule;
use crate::tree::Node;
use crate::{Blocking, Type};

const SETTINGS: [&str; 6] = ["flag", "reasons", "always", "only_if", "let", "when"];
/// The names by which a row's fields get the result.
const IS_BLOCKED: &str = "is_blocked";
const BLOCK_REASONS: &str = "block_reasons";
/// The reason that a variant's own expression for the flag gives.
const CUSTOM: &str = "custom";

/// Compiles the rules that `name` picks from `all`, and brings their result into the scope. `fields` are the row's.
pub(super) fn compile(
    name: &Node,
    all: Option<&Node>,
    fields: &Node,
    scope: &mut Scope<'_>,
) -> Checked<Blocking> {
    let known = all.map(Node::named).transpose()?.unwrap_or_default();
    let (_, node) = known[name.pick("blocking", known.iter().map(|(name, _)| *name))?];
    let section = node.section(&SETTINGS)?;
    let flag = section.required("flag")?;
    let flag_field = fields.at(&[flag.text()?]).ok_or_else(|| {
        name.span.fault(format!(
            "these rows have no field `{}` to say that they are blocked; add it, or give `flag` the name of yours",
            flag.text().unwrap_or_default()
        ))
    })?;
    let mut origins = Vec::new();
    let mut always = rules(&section, "always", scope, &mut origins)?;
    // Taken as it stands, the variant's expression would switch every other reason off.
    if flag_field.text()?.trim() != IS_BLOCKED {
        always.push((CUSTOM.to_owned(), flag_field.expression(scope, &Type::Boolean)?.expr));
    }
    let only_if = section.condition("only_if", scope)?;
    let lets = section.lets(scope)?;
    let rules = rules(&section, "when", scope, &mut origins)?;
    lets.iter().for_each(|_| scope.pop());
    scope.push(IS_BLOCKED, Type::Boolean, origins.clone());
    scope.push(BLOCK_REASONS, Type::list(Type::Text), origins);
    let reasons = section.read("reasons", Node::text)?.filter(|field| fields.at(&[field]).is_some());
    Ok(Blocking {
        flag: flag.text()?.to_owned(),
        reasons: reasons.map(str::to_owned),
        always,
        only_if,
        lets,
        rules,
    })
}

/// `origins` gains the source's fields that the rules read.
fn rules(
    section: &Section<'_>,
    key: &str,
    scope: &mut Scope<'_>,
    origins: &mut Vec<String>,
) -> Checked<Vec<Rule>> {
    let compile = |(reason, node): (&str, &Node)| {
        let condition = node.expression(scope, &Type::Boolean)?;
        origins.extend(condition.origins);
        Ok((reason.to_owned(), condition.expr))
    };
    section.named(key)?.into_iter().map(compile).collect()
}
