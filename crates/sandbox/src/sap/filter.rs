//! `$filter`: comparisons, `and`, `or` and `not`, and nothing else.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use super::SapOptions;
use super::gateway::Refusal;
use super::literal::Literal;
use super::options::Paging;
use super::query::Scope;
use super::schema::{Property, Row};

const DEEPEST_NESTING: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    Eq,
    Ne,
    Gt,
    Ge,
    Lt,
    Le,
}

pub(super) enum Filter {
    Compare(&'static Property, Operator, Literal),
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Not(Box<Filter>),
}

impl Filter {
    pub fn parse(text: &str, scope: Scope<'_>) -> Result<Self, Refusal> {
        let mut parser = Parser { rest: text, scope };
        let filter = parser.any(0)?;
        match parser.next() {
            "" => Ok(filter),
            token => Err(unexpected(token, "`and`, `or` or the end")),
        }
    }

    fn fields(&self) -> BTreeSet<&'static str> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::fields).collect(),
            Self::Not(part) => part.fields(),
            Self::Compare(property, ..) => [property.name].into(),
        }
    }

    pub fn holds(&self, row: Row<'_>, options: &SapOptions) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.holds(row, options)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(row, options)),
            Self::Not(part) => !part.holds(row, options),
            Self::Compare(property, operator, literal) => {
                let order = literal.order_of((property.read)(row, options), property.kind);
                match operator {
                    Operator::Eq => order == Some(Ordering::Equal),
                    Operator::Ne => order != Some(Ordering::Equal),
                    Operator::Gt => order.is_some_and(Ordering::is_gt),
                    Operator::Ge => order.is_some_and(Ordering::is_ge),
                    Operator::Lt => order.is_some_and(Ordering::is_lt),
                    Operator::Le => order.is_some_and(Ordering::is_le),
                }
            }
        }
    }
}

fn unexpected(token: &str, wanted: &str) -> Refusal {
    let found = if token.is_empty() { "the end".to_owned() } else { format!("`{token}`") };
    Refusal::bad(format!("Invalid $filter: expected {wanted}, found {found}"))
}

struct Parser<'a> {
    rest: &'a str,
    scope: Scope<'a>,
}

impl<'a> Parser<'a> {
    /// A bracket, or everything up to the next space or bracket outside quotes. Empty at the end.
    fn peek(&mut self) -> &'a str {
        self.rest = self.rest.trim_start_matches(' ');
        let mut quoted = false;
        let end = self.rest.find(|c| {
            quoted ^= c == '\'';
            !quoted && matches!(c, ' ' | '(' | ')')
        });
        &self.rest[..end.map_or(self.rest.len(), |end| end.max(1))]
    }

    fn next(&mut self) -> &'a str {
        let token = self.peek();
        self.rest = &self.rest[token.len()..];
        token
    }

    fn take(&mut self, token: &str) -> bool {
        self.peek() == token && !self.next().is_empty()
    }

    fn any(&mut self, depth: usize) -> Result<Filter, Refusal> {
        let mut parts = vec![self.all(depth)?];
        while self.take("or") {
            parts.push(self.all(depth)?);
        }
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        let any = Filter::Any(parts);
        if self.scope.quirks().refuses_or_across_fields && any.fields().len() > 1 {
            return Err(Refusal::bad("Invalid $filter: `or` must join conditions on one property"));
        }
        Ok(any)
    }

    fn all(&mut self, depth: usize) -> Result<Filter, Refusal> {
        let mut parts = vec![self.term(depth)?];
        while self.take("and") {
            parts.push(self.term(depth)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Filter::All(parts) })
    }

    fn term(&mut self, depth: usize) -> Result<Filter, Refusal> {
        if depth > DEEPEST_NESTING {
            return Err(Refusal::bad(format!("Invalid $filter: nested more than {DEEPEST_NESTING} deep")));
        }
        if self.take("not") {
            // `not` binds tighter than a comparison, so `not a eq b` would negate the field.
            return match self.peek() {
                "(" => Ok(Filter::Not(Box::new(self.term(depth + 1)?))),
                token => Err(unexpected(token, "`(` after `not`")),
            };
        }
        if !self.take("(") {
            return self.comparison();
        }
        let inner = self.any(depth + 1)?;
        match self.next() {
            ")" => Ok(inner),
            token => Err(unexpected(token, "`)`")),
        }
    }

    fn comparison(&mut self) -> Result<Filter, Refusal> {
        let name = self.next();
        if self.rest.starts_with('(') {
            return Err(Refusal::bad(format!("Invalid $filter: the function `{name}` is not supported")));
        }
        let property = self.scope.property(name)?;
        let operator = match self.next() {
            "eq" => Operator::Eq,
            "ne" => Operator::Ne,
            "gt" => Operator::Gt,
            "ge" => Operator::Ge,
            "lt" => Operator::Lt,
            "le" => Operator::Le,
            token => return Err(unexpected(token, "eq, ne, gt, ge, lt or le")),
        };
        let orders = !matches!(operator, Operator::Eq | Operator::Ne);
        let is_key = self.scope.entity.key().iter().any(|key| key.name == property.name);
        if orders && is_key && self.scope.options.paging == Paging::NoKeyset {
            return Err(Refusal::bad(format!("Property {name} can only be filtered by single values")));
        }
        match Literal::parse(self.next(), name, property.kind, self.scope.version)? {
            Literal::Null if orders => Err(Refusal::bad("Invalid $filter: null goes with eq and ne only")),
            _ if property.name.ends_with("CompanyCode") && self.scope.quirks().ignores_company_code => {
                Ok(Filter::All(Vec::new()))
            }
            literal => Ok(Filter::Compare(property, operator, literal)),
        }
    }
}
