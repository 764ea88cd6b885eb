//! TOML in which every value knows its file and place, so that errors stay exact across `extends`.

use indexmap::IndexMap;
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use toml_parser::lexer::TokenKind;

use crate::error::{Checked, Mistake, Span};

const MAX_DEPTH: usize = 32;

#[derive(Debug, Clone)]
pub(crate) struct Node {
    pub span: Span,
    /// Of the key that it stands under.
    pub key_span: Span,
    pub content: Content,
}

#[derive(Debug, Clone)]
pub(crate) enum Content {
    /// With where it starts in the file, unless escapes make the two differ.
    Text(String, Option<usize>),
    Integer(i64),
    /// As written, so that it never passes through a float.
    Decimal(String),
    Boolean(bool),
    Date(String),
    List(Vec<Node>),
    Table(IndexMap<String, Node>),
}

/// The parser limits brackets and dotted keys each by itself, and their product overflows the stack.
fn check_depth(file: usize, text: &str) -> Checked<()> {
    let (mut outer, mut depth) = (Vec::new(), 0);
    for token in toml_parser::Source::new(text).lex() {
        match token.kind() {
            TokenKind::Dot => depth += 1,
            TokenKind::LeftCurlyBracket | TokenKind::LeftSquareBracket => {
                depth += 1;
                outer.push(depth);
            }
            TokenKind::RightCurlyBracket | TokenKind::RightSquareBracket => {
                depth = outer.pop().map_or(0, |inner| inner - 1);
            }
            TokenKind::Comma | TokenKind::Newline => depth = outer.last().copied().unwrap_or(0),
            _ => {}
        }
        if depth > MAX_DEPTH {
            let span = Span { file, start: token.span().start(), end: token.span().end() };
            return Err(span.fault(format!(
                "keys and brackets may be nested {MAX_DEPTH} deep; is a bracket left open?"
            )));
        }
    }
    Ok(())
}

impl Node {
    pub(crate) fn parse(file: usize, text: &str) -> Checked<Self> {
        check_depth(file, text)?;
        let table = DeTable::parse(text).map_err(|error| {
            let place = error.span().unwrap_or(0..0);
            // Text copied from a web page or a mail brings these along, and they cannot be seen.
            let near = text.get(place.start..).and_then(|rest| rest.lines().next()).unwrap_or_default();
            let cause = match near.contains('\u{a0}') {
                true => "the line has a no-break space; type a plain one",
                false => error.message(),
            };
            Span { file, start: place.start, end: place.end }.fault(format!("this is not TOML: {cause}"))
        })?;
        Self::from_toml(file, text, &Spanned::new(0..0, DeValue::Table(table.into_inner())))
    }

    fn from_toml(file: usize, source: &str, value: &Spanned<DeValue<'_>>) -> Checked<Self> {
        let span = Span { file, start: value.span().start, end: value.span().end };
        let content = match value.get_ref() {
            DeValue::String(text) => {
                let offset = source.get(value.span()).and_then(|written| written.find(&**text));
                Content::Text(text.to_string(), offset.map(|offset| span.start + offset))
            }
            DeValue::Integer(number) => Content::Integer(
                i64::from_str_radix(number.as_str(), number.radix())
                    .map_err(|_| span.fault("this number is too large"))?,
            ),
            DeValue::Float(number) => Content::Decimal(number.as_str().to_owned()),
            DeValue::Boolean(value) => Content::Boolean(*value),
            DeValue::Datetime(date) => Content::Date(date.to_string()),
            DeValue::Array(list) => Content::List(
                list.iter().map(|value| Self::from_toml(file, source, value)).collect::<Checked<_>>()?,
            ),
            DeValue::Table(table) => {
                let mut entries = IndexMap::new();
                for (key, value) in table {
                    let key_span = Span { file, start: key.span().start, end: key.span().end };
                    entries.insert(
                        key.get_ref().to_string(),
                        Self { key_span, ..Self::from_toml(file, source, value)? },
                    );
                }
                entries.sort_by(|_, a, _, b| a.key_span.start.cmp(&b.key_span.start));
                Content::Table(entries)
            }
        };
        Ok(Self { span, key_span: span, content })
    }

    pub(crate) fn at(&self, path: &[&str]) -> Option<&Self> {
        path.iter().try_fold(self, |node, key| node.table().ok()?.get(*key))
    }

    pub(crate) fn remove(&mut self, key: &str) -> Option<Self> {
        if let Content::Table(entries) = &mut self.content { entries.shift_remove(key) } else { None }
    }

    /// Tables merge key by key, `false` takes an entry out, and anything else replaces it.
    pub(crate) fn overlay(&mut self, mut over: Self) {
        match (&mut self.content, &mut over.content) {
            (Content::Table(base), Content::Table(entries)) => {
                for (key, node) in std::mem::take(entries) {
                    match (base.get_mut(&key), &node.content) {
                        (Some(old), Content::Boolean(false))
                            if !matches!(old.content, Content::Boolean(_)) =>
                        {
                            base.shift_remove(&key);
                        }
                        (Some(old), _) => old.overlay(node),
                        (None, _) => drop(base.insert(key, node)),
                    }
                }
            }
            // `Field = "text"` is short for `Field = { type = "text" }`.
            (Content::Text(..), Content::Table(entries)) if !entries.contains_key("fields") => {
                entries.entry("type".to_owned()).or_insert_with(|| self.clone());
                *self = over;
            }
            _ => *self = over,
        }
    }

    fn expected(&self, what: &str) -> Mistake {
        self.span.fault(format!("this must be {what}"))
    }

    pub(crate) fn text(&self) -> Checked<&str> {
        if let Content::Text(text, _) = &self.content {
            Ok(text)
        } else {
            Err(self.expected("text in quotes"))
        }
    }

    pub(crate) fn integer(&self) -> Checked<i64> {
        if let Content::Integer(number) = self.content {
            Ok(number)
        } else {
            Err(self.expected("a whole number"))
        }
    }

    pub(crate) fn integer_within(&self, least: i64, most: i64) -> Checked<i64> {
        let number = Some(self.integer()?).filter(|number| (least..=most).contains(number));
        number.ok_or_else(|| self.expected(&format!("from {least} to {most}")))
    }

    pub(crate) fn boolean(&self) -> Checked<bool> {
        if let Content::Boolean(value) = self.content {
            Ok(value)
        } else {
            Err(self.expected("true or false"))
        }
    }

    /// A list's elements; anything else is a list of itself.
    pub(crate) fn list(&self) -> &[Self] {
        if let Content::List(list) = &self.content { list } else { std::slice::from_ref(self) }
    }

    pub(crate) fn table(&self) -> Checked<&IndexMap<String, Self>> {
        if let Content::Table(entries) = &self.content { Ok(entries) } else { Err(self.expected("a table")) }
    }
}
