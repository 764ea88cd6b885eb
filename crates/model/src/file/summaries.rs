//! `[summaries.*]`: sums that `preview` shows.

use super::rows::subject;
use super::section::Section;
use crate::error::Checked;
use crate::expr::{Globals, Scope};
use crate::tree::Node;
use crate::{ItemType, ItemTypeId, Summary, Type, TypeList};

pub(super) fn compile(
    top: &Section<'_>,
    items: &TypeList<ItemTypeId, ItemType>,
    globals: &Globals,
) -> Checked<Vec<Summary>> {
    let compile_one = |(name, node): (&str, &Node)| {
        let section = node.section(&["from", "each", "where", "by", "amount"])?;
        let (item, each, record) = subject(&section, items)?;
        let mut scope = Scope::new(globals, &items[item].fields);
        scope.push_fields(record);
        let by = section
            .named("by")?
            .into_iter()
            .map(|(name, node)| Ok((name.to_owned(), node.scalar(&mut scope)?.expr)));
        Ok(Summary {
            name: name.to_owned(),
            by: by.collect::<Checked<_>>()?,
            filter: section.condition("where", &mut scope)?,
            amount: section.required("amount")?.expression(&mut scope, &Type::Decimal)?.expr,
            item,
            each,
        })
    };
    top.named("summaries")?.into_iter().map(compile_one).collect()
}
