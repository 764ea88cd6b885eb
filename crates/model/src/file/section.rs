//! Reads settings, names and expressions out of the tree.

use indexmap::IndexMap;

use crate::error::{Checked, Span};
use crate::expr::{Expr, Scope, Typed, free_names};
use crate::tree::{Content, Node};
use crate::{Need, RawField, RawKind, Type, TypeId, TypeList};

const MAX_NAME_BYTES: usize = 64;
const MAX_NAMES: usize = 1000;

/// A table whose keys have been checked.
pub(super) struct Section<'a>(&'a Node);

impl Node {
    pub(super) fn section(&self, known: &[&str]) -> Checked<Section<'_>> {
        match self.table()?.iter().find(|(key, _)| !known.contains(&key.as_str())) {
            Some((key, node)) => Err(node.key_span.unknown("setting", key, known.iter().copied())),
            None => Ok(Section(self)),
        }
    }

    /// A table whose keys are names of the author's choosing.
    pub(super) fn named(&self) -> Checked<Vec<(&str, &Self)>> {
        self.without_leftovers(self.names()?)
    }

    /// As [`named`](Self::named), for the fields of a target's rows. The target chooses their names, such as `Customer No.`.
    pub(super) fn labelled(&self) -> Checked<Vec<(&str, &Self)>> {
        self.without_leftovers(self.entries(|name, span| {
            let fits = (1..=2 * MAX_NAME_BYTES).contains(&name.len()) && !name.chars().any(char::is_control);
            if fits { Ok(name) } else { Err(span.fault("a field's name is 1 to 128 bytes on one line")) }
        })?)
    }

    fn without_leftovers<'a>(&self, entries: Vec<(&'a str, &'a Self)>) -> Checked<Vec<(&'a str, &'a Self)>> {
        // `extends` has used up each `false` that took an entry out, so one that is left has matched none.
        match entries.iter().find(|(_, node)| matches!(node.content, Content::Boolean(false))) {
            Some((name, node)) if node.key_span.file != self.key_span.file => {
                let others = entries.iter().map(|entry| entry.0).filter(|other| other != name);
                Err(node.key_span.unknown("entry to take out named", name, others))
            }
            _ => Ok(entries),
        }
    }

    /// Like [`named`](Self::named), where `false` is a value like any other.
    pub(super) fn names(&self) -> Checked<Vec<(&str, &Self)>> {
        self.entries(check_name)
    }

    fn entries(&self, check_name: fn(&str, Span) -> Checked<&str>) -> Checked<Vec<(&str, &Self)>> {
        let entries = self.table()?;
        if let Some((_, node)) = entries.get_index(MAX_NAMES) {
            return Err(node
                .key_span
                .fault("a table may have 1,000 names; leave out those that are not used"));
        }
        entries.iter().map(|(name, node)| Ok((check_name(name, node.key_span)?, node))).collect()
    }

    /// The index of the name that this text gives.
    pub(super) fn pick<'a>(
        &self,
        what: &str,
        names: impl Iterator<Item = &'a str> + Clone,
    ) -> Checked<usize> {
        index_of(self.text()?, self.span, what, names)
    }

    pub(super) fn expression(&self, scope: &mut Scope<'_>, wanted: &Type) -> Checked<Typed> {
        let Content::Text(text, offset) = &self.content else {
            return Err(self.span.fault("an expression goes in quotes, as in \"true\" or \"'EUR'\""));
        };
        let locate = |start, end| {
            offset.map_or(self.span, |at| Span { start: at + start, end: at + end, ..self.span })
        };
        let typed = scope.compile(text, &locate)?;
        if !typed.kind.fits(wanted) {
            return Err(self.span.fault(format!("this is {}, but {wanted} is needed here", typed.kind)));
        }
        Ok(typed)
    }

    pub(super) fn scalar(&self, scope: &mut Scope<'_>) -> Checked<Typed> {
        let typed = self.expression(scope, &Type::Any)?;
        if !typed.kind.is_scalar() {
            return Err(self
                .span
                .fault(format!("this is a {}, but a single value is needed here", typed.kind)));
        }
        Ok(typed)
    }
}

pub(super) fn check_name(name: &str, span: Span) -> Checked<&str> {
    let letters = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if letters && name.len() <= MAX_NAME_BYTES && name.starts_with(|first: char| !first.is_ascii_digit()) {
        return Ok(name);
    }
    Err(span.fault(format!(
        "a name is up to {MAX_NAME_BYTES} letters, digits and `_`, and starts with no digit; \
         `from` can give a source's own spelling"
    )))
}

pub(super) fn index_of<'a>(
    name: &str,
    span: Span,
    what: &str,
    names: impl Iterator<Item = &'a str> + Clone,
) -> Checked<usize> {
    names.clone().position(|known| known == name).ok_or_else(|| span.unknown(what, name, names))
}

/// The id of the type with that name. `name_of` gives a type's name.
pub(super) fn id_of<I: TypeId, T>(
    name: &str,
    span: Span,
    what: &str,
    types: &TypeList<I, T>,
    name_of: fn(&T) -> &str,
) -> Checked<I> {
    index_of(name, span, what, types.iter().map(name_of)).map(I::at)
}

impl<'a> Section<'a> {
    pub(super) fn get(&self, key: &str) -> Option<&'a Node> {
        self.0.at(&[key])
    }

    pub(super) fn required(&self, key: &str) -> Checked<&'a Node> {
        self.get(key).ok_or_else(|| self.0.key_span.fault(format!("`{key}` is missing here; add it")))
    }

    pub(super) fn read<T>(&self, key: &str, read: impl FnOnce(&'a Node) -> Checked<T>) -> Checked<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub(super) fn flag(&self, key: &str) -> Checked<bool> {
        Ok(self.read(key, Node::boolean)?.unwrap_or(false))
    }

    pub(super) fn list(&self, key: &str) -> &'a [Node] {
        self.get(key).map_or(&[], Node::list)
    }

    pub(super) fn named(&self, key: &str) -> Checked<Vec<(&'a str, &'a Node)>> {
        Ok(self.read(key, Node::named)?.unwrap_or_default())
    }

    pub(super) fn condition(&self, key: &str, scope: &mut Scope<'_>) -> Checked<Option<Expr>> {
        self.read(key, |node| Ok(node.expression(scope, &Type::Boolean)?.expr))
    }

    pub(super) fn named_conditions(&self, key: &str, scope: &mut Scope<'_>) -> Checked<Vec<(String, Expr)>> {
        let compile =
            |(name, node): (&str, &Node)| Ok((name.to_owned(), node.expression(scope, &Type::Boolean)?.expr));
        self.named(key)?.into_iter().map(compile).collect()
    }

    /// Compiles `let` into the scope. Its entries may stand in any order, since a variant's come last.
    /// Within an entry, its own name means the field that it hides.
    pub(super) fn lets(&self, scope: &mut Scope<'_>) -> Checked<Vec<Expr>> {
        let lets: IndexMap<&str, &Node> = self.named("let")?.into_iter().collect();
        let uses = |(own, node): (&&str, &&Node)| {
            let names = free_names(node.text().unwrap_or_default()).into_iter().filter(|name| name != own);
            names.filter_map(|name| lets.get_index_of(name)).collect()
        };
        let mut uses: Vec<Vec<usize>> = lets.iter().map(uses).collect();
        let (mut done, mut compiled) = (vec![false; lets.len()], Vec::new());
        for first in 0..lets.len() {
            let mut path = vec![first];
            while let Some((&index, (name, node))) =
                path.last().and_then(|last| Some((last, lets.get_index(*last)?)))
            {
                match uses[index].pop() {
                    Some(used) if done[used] => {}
                    Some(used) if path.contains(&used) => {
                        let other = lets.keys()[used];
                        return Err(node.key_span.fault(format!(
                            "`{name}` and `{other}` are computed from each other; change one of them"
                        )));
                    }
                    Some(used) => path.push(used),
                    None => {
                        if !std::mem::replace(&mut done[index], true) {
                            let typed = node.expression(scope, &Type::Any)?;
                            scope.push(name, typed.kind, typed.origins);
                            compiled.push(typed.expr);
                        }
                        path.pop();
                    }
                }
            }
        }
        Ok(compiled)
    }
}

/// The index of the field that `node` names, which must have one of the `allowed` types.
pub(super) fn field_of(node: &Node, fields: &[RawField], allowed: &[Type]) -> Checked<usize> {
    let index = optional_field_of(node, fields, allowed)?;
    if fields[index].need != Need::Required {
        return Err(node.span.fault("the source is read by this field, so it cannot be optional or unused"));
    }
    Ok(index)
}

/// As [`field_of`], for a field that the service may lack.
pub(super) fn optional_field_of(node: &Node, fields: &[RawField], allowed: &[Type]) -> Checked<usize> {
    let index = node.pick("field", fields.iter().map(|field| &*field.name))?;
    match &fields[index].kind {
        RawKind::Scalar(kind) if allowed.contains(kind) => Ok(index),
        _ => Err(node.span.fault(format!("this must be a field of the type {}", allowed[0]))),
    }
}
