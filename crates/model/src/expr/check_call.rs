//! Types calls: functions, list methods, look-up tables and look-ups of other items.

use super::check_reshape::{RESHAPES, check_reshape};
use super::compiled::{LOOPS, Loop};
use super::functions::{FUNCTIONS, Function};
use super::parser::{Form, Syntax};
use super::{Expr, Scope};
use crate::error::{Checked, Span};
use crate::{RawTypeId, Type, Value};

/// Calls whose types no plain signature can say.
const GENERIC: [&str; 14] = [
    "has", "given", "coalesce", "join", "size", "first", "last", "between", "today", "lookup", "text", "try",
    "readable", "used",
];

impl Scope<'_> {
    pub(super) fn check_call(
        &mut self,
        name: &str,
        span: Span,
        parts: &[Syntax<'_>],
    ) -> Checked<(Expr, Type)> {
        // The model's own names come first, so that a function added later cannot change what a model means.
        if let Some(table) = self.globals.tables.get(name) {
            let [key] = parts else { return Err(span.fault(format!("write `{name}(key)`"))) };
            return Ok((
                Expr::Table(table.clone(), self.check_as(key, &Type::Text)?.into()),
                table.kind.clone(),
            ));
        }
        if let Some((_, method)) = LOOPS.iter().find(|(known, _)| *known == name) {
            return self.check_loop(name, *method, span, parts);
        }
        if let Some(reshape) = RESHAPES.into_iter().find(|(known, _)| *known == name) {
            return check_reshape(self, reshape, span, parts);
        }
        if GENERIC.contains(&name) {
            return self.check_generic(name, span, parts);
        }
        let (arguments, kinds): (Vec<Expr>, Vec<Type>) =
            parts.iter().map(|part| self.check(part)).collect::<Checked<Vec<_>>>()?.into_iter().unzip();
        let mut usages = Vec::new();
        for function in FUNCTIONS.iter().filter(|function| function.name == name) {
            let takes = function.takes;
            if takes.len() == kinds.len() && kinds.iter().zip(takes).all(|(kind, wanted)| kind.fits(wanted)) {
                return Ok((call(function, arguments), function.gives.clone()));
            }
            usages.push(format!("{name}({})", listed(takes)));
        }
        if !usages.is_empty() {
            return Err(span.fault(format!(
                "this gives {name}({}); write {}",
                listed(&kinds),
                usages.join(" or ")
            )));
        }
        let known = FUNCTIONS
            .iter()
            .map(|function| function.name)
            .chain(LOOPS.map(|(name, _)| name))
            .chain(GENERIC)
            .chain(RESHAPES.map(|(name, _)| name));
        Err(span.unknown(
            "function or table",
            name,
            known.chain(self.globals.tables.keys().map(String::as_str)),
        ))
    }

    fn check_list(&mut self, syntax: &Syntax<'_>) -> Checked<(Expr, Type)> {
        match self.check(syntax)? {
            (list, Type::List(element)) => Ok((list, (*element).clone())),
            (_, kind) => Err(syntax.span.fault(format!("this is {kind}, but a list is needed here"))),
        }
    }

    fn check_loop(
        &mut self,
        name: &str,
        method: Loop,
        span: Span,
        parts: &[Syntax<'_>],
    ) -> Checked<(Expr, Type)> {
        let [list, Syntax { form: Form::Name(variable), .. }, body] = parts else {
            return Err(span.fault(format!("write `list.{name}(x, ...)`, where x names each element")));
        };
        let (list, element) = self.check_list(list)?;
        self.push(variable, element.clone(), Vec::new());
        let (body_expr, kind) = match (method, &body.form) {
            (Loop::Filter | Loop::Find | Loop::Exists | Loop::All | Loop::Count, _) => {
                (self.check_as(body, &Type::Boolean)?, Type::Boolean)
            }
            // A key of several parts may mix types.
            (Loop::SortBy | Loop::GroupBy, Form::List) => {
                let keys = body.parts.iter().map(|part| self.check_as(part, &Type::Any));
                (Expr::List(keys.collect::<Checked<_>>()?), Type::Any)
            }
            _ => self.check(body)?,
        };
        self.pop();
        let gives = match method {
            Loop::Filter | Loop::SortBy => Type::list(element),
            Loop::GroupBy => Type::list(Type::list(element)),
            Loop::Map => Type::list(kind),
            Loop::Find => element,
            Loop::Count => Type::Integer,
            Loop::Sum if !kind.fits(&Type::Decimal) => {
                return Err(body.span.fault(format!("this is {kind}, but only numbers can be summed")));
            }
            Loop::Exists | Loop::All | Loop::Sum | Loop::Min | Loop::Max => kind,
        };
        Ok((Expr::Loop(method, [list, body_expr].into()), gives))
    }

    /// Single values, or also lists of them.
    fn check_scalars(&mut self, parts: &[Syntax<'_>], or_lists: bool) -> Checked<Vec<Expr>> {
        let scalar = |part| match self.check(part)? {
            (expr, Type::List(element)) if or_lists && element.is_scalar() => Ok(expr),
            (expr, kind) if kind.is_scalar() => Ok(expr),
            (_, kind) => Err(part.span.fault(format!("this is a {kind}, but a single value is needed here"))),
        };
        parts.iter().map(scalar).collect()
    }

    fn check_generic(&mut self, name: &str, span: Span, parts: &[Syntax<'_>]) -> Checked<(Expr, Type)> {
        Ok(match (name, parts) {
            ("today", []) => (Expr::Today, Type::Date),
            ("has", [value]) => (Expr::Has(self.check(value)?.0.into()), Type::Boolean),
            ("given", [value]) => (Expr::Given(self.check(value)?.0.into()), Type::Boolean),
            ("size", [list]) => (Expr::Size(self.check_list(list)?.0.into()), Type::Integer),
            ("first" | "last", [list]) => {
                let (list, element) = self.check_list(list)?;
                (Expr::End { last: name == "last", list: list.into() }, element)
            }
            ("coalesce", [_, _, ..]) => {
                let (choices, kind) = self.check_alike(parts)?;
                (Expr::Coalesce(choices), kind)
            }
            ("between", [_, _, _]) => (between(self.check_alike(parts)?.0), Type::Boolean),
            ("try", [_, _]) => {
                let (mut choices, kind) = self.check_alike(parts)?;
                (Expr::Try([choices.remove(0), choices.remove(0)].into()), kind)
            }
            ("readable", [_, ..]) => {
                let mut sources =
                    parts.iter().map(|part| self.check_source(part)).collect::<Checked<Vec<_>>>()?;
                sources.retain(|&source| matches!(self.globals.raws[source], (_, false)));
                self.asks_readable = true;
                (Expr::Readable(sources), Type::Boolean)
            }
            ("used", [source]) => {
                let (_, unused) = self.globals.raws[self.check_source(source)?];
                (Expr::Constant(Value::Boolean(!unused)), Type::Boolean)
            }
            ("text", [_]) => (
                Expr::Join(Expr::Constant(Value::Null).into(), self.check_scalars(parts, false)?),
                Type::Text,
            ),
            ("join", [separator, rest @ ..]) if !rest.is_empty() => (
                Expr::Join(self.check_as(separator, &Type::Text)?.into(), self.check_scalars(rest, true)?),
                Type::Text,
            ),
            ("lookup", [item, key, pool @ ..]) if pool.len() <= 1 => {
                self.check_lookup(item, key, pool.first())?
            }
            _ => {
                let arguments = match name {
                    "today" => "",
                    "size" | "first" | "last" => "list",
                    "coalesce" => "value, fallback, ...",
                    "try" => "value, fallback",
                    "readable" | "used" => "'raw type'",
                    "between" => "value, from, to",
                    "join" => "separator, value, ...",
                    "lookup" => "'item type', key",
                    _ => "value",
                };
                return Err(span.fault(format!("write `{name}({arguments})`")));
            }
        })
    }

    fn check_source(&self, syntax: &Syntax<'_>) -> Checked<RawTypeId> {
        let (raws, name) = (&self.globals.raws, quoted(syntax)?);
        if raws.is_empty() {
            return Err(syntax.span.fault("this works only under `rows` and `blocking`; move it there"));
        }
        raws.find(|(known, _)| *known == name)
            .ok_or_else(|| syntax.span.unknown("raw type", &name, raws.iter().map(|raw| &*raw.0)))
    }

    fn check_lookup(
        &mut self,
        item: &Syntax<'_>,
        key: &Syntax<'_>,
        pool: Option<&Syntax<'_>>,
    ) -> Checked<(Expr, Type)> {
        let items = &self.globals.items;
        if items.is_empty() {
            return Err(item.span.fault("`lookup` works only under `rows`; move it there"));
        }
        let (name, pool) = (quoted(item)?, pool.map(quoted).transpose()?);
        let index = items.find(|(known, ..)| *known == name);
        let index =
            index.ok_or_else(|| item.span.unknown("item type", &name, items.iter().map(|item| &*item.0)))?;
        let (_, record, key_length) = &items[index];
        let key_parts = if let Form::List = key.form { &key.parts[..] } else { std::slice::from_ref(key) };
        if key_parts.len() != *key_length {
            return Err(key
                .span
                .fault(format!("the key of `{name}` has {key_length} parts; give them as a list")));
        }
        self.lookups.push((pool.clone(), index));
        Ok((
            Expr::Lookup { pool, item: index, key: self.check_scalars(key_parts, false)? },
            Type::Record(record.clone()),
        ))
    }
}

/// The most frequent functions have forms of their own, without which a first run takes 13% more instructions.
fn call(function: &'static Function, mut arguments: Vec<Expr>) -> Expr {
    match (function.name, &arguments[..]) {
        ("unpad", _) => Expr::Unpad(arguments.swap_remove(0).into()),
        ("pad", &[_, Expr::Constant(Value::Integer(width @ 0..=100))]) => {
            Expr::Pad(arguments.swap_remove(0).into(), width as usize)
        }
        ("money", _) => Expr::Money([arguments.remove(0), arguments.remove(0)].into()),
        _ => Expr::Call(function, arguments),
    }
}

fn listed(kinds: &[Type]) -> String {
    kinds.iter().map(Type::to_string).collect::<Vec<_>>().join(", ")
}

fn quoted(syntax: &Syntax<'_>) -> Checked<String> {
    match &syntax.form {
        Form::Literal(Value::Text(name)) => Ok(name.to_string()),
        _ => Err(syntax.span.fault("this must be a name in quotes")),
    }
}

/// `between(today(), from, to)` changes on `from`, and on the day after `to`.
fn between(mut parts: Vec<Expr>) -> Expr {
    if let Expr::Today = parts[0] {
        let to = parts.remove(2).into_edge(false, true);
        let from = parts.remove(1).into_edge(true, false);
        parts = vec![Expr::ComparedToday, from, to];
    }
    Expr::Between(parts)
}
