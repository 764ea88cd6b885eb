//! Types an expression's operators, and resolves its names to slots.

use std::sync::Arc;

use super::compiled::{Among, Is};
use super::operators::{Arithmetic, Comparison};
use super::parser::{Form, Syntax};
use super::{COPY_STEPS, Expr, Scope};
use crate::error::{Checked, Span};
use crate::types::Member;
use crate::{RecordType, Type, Value};

pub(super) fn unify(a: &Type, b: &Type, span: Span) -> Checked<Type> {
    a.unify(b).ok_or_else(|| {
        span.fault(format!(
            "{a} and {b} do not go together; convert one with text(), int(), decimal() or date()"
        ))
    })
}

impl Scope<'_> {
    pub(super) fn check_as(&mut self, syntax: &Syntax<'_>, wanted: &Type) -> Checked<Expr> {
        let (expr, kind) = self.check(syntax)?;
        if !kind.fits(wanted) {
            return Err(syntax.span.fault(format!("this is {kind}, but {wanted} is needed here")));
        }
        Ok(expr)
    }

    pub(super) fn check(&mut self, syntax: &Syntax<'_>) -> Checked<(Expr, Type)> {
        let (expr, kind) = self.check_form(syntax)?;
        self.admit(&kind, syntax.span)?;
        Ok((expr, kind))
    }

    fn check_form(&mut self, syntax: &Syntax<'_>) -> Checked<(Expr, Type)> {
        let parts = &syntax.parts;
        match &syntax.form {
            Form::Literal(value) => Ok((Expr::Constant(value.clone()), literal_type(value))),
            Form::Name(name) => self.resolve(name, syntax.span),
            Form::Member(name, span) => self.check_member(&parts[0], name, *span),
            Form::Call(name, span) => self.check_call(name, *span, parts),
            Form::Unary("!") => {
                Ok((Expr::Not(self.check_as(&parts[0], &Type::Boolean)?.into()), Type::Boolean))
            }
            Form::Unary(_) => {
                let (operand, kind) = self.check(&parts[0])?;
                if !kind.fits(&Type::Decimal) {
                    return Err(syntax.span.fault(format!("{kind} has no negative")));
                }
                Ok((
                    Expr::Arithmetic(
                        Arithmetic::Subtract,
                        [Expr::Constant(Value::Integer(0)), operand].into(),
                    ),
                    kind,
                ))
            }
            Form::Binary(operator) => self.check_binary(operator, syntax),
            Form::Conditional => {
                let condition = self.check_as(&parts[0], &Type::Boolean)?;
                let ((then, a), (otherwise, b)) = (self.check(&parts[1])?, self.check(&parts[2])?);
                Ok((Expr::Conditional([condition, then, otherwise].into()), unify(&a, &b, parts[2].span)?))
            }
            Form::List => {
                let (elements, kind) = self.check_alike(parts)?;
                let constant =
                    |it: &Expr| if let Expr::Constant(value) = it { Some(value.clone()) } else { None };
                let values: Option<Arc<[Value]>> = elements.iter().map(constant).collect();
                Ok((
                    values.map_or(Expr::List(elements), |it| Expr::Constant(Value::List(it))),
                    Type::list(kind),
                ))
            }
            Form::Record(names) => {
                let (mut record, mut fields) = (RecordType::default(), Vec::new());
                for (slot, (name, part)) in names.iter().zip(parts).enumerate() {
                    let (expr, kind) = self.check(part)?;
                    record.members.push(Member { name: (*name).to_owned(), slot, kind, origins: Vec::new() });
                    fields.push(expr);
                }
                Ok((Expr::Record(fields), Type::Record(Arc::new(record))))
            }
        }
    }

    pub(super) fn check_alike(&mut self, parts: &[Syntax<'_>]) -> Checked<(Vec<Expr>, Type)> {
        let (mut exprs, mut common) = (Vec::new(), Type::Any);
        for part in parts {
            let (expr, kind) = self.check(part)?;
            common = unify(&common, &kind, part.span)?;
            exprs.push(expr);
        }
        Ok((exprs, common))
    }

    fn check_member(&mut self, owner: &Syntax<'_>, name: &str, span: Span) -> Checked<(Expr, Type)> {
        let (owner, kind) = self.check(owner)?;
        let Type::Record(record) = &kind else {
            let hint = if kind.is_scalar() {
                "a function needs `()`"
            } else {
                "use `.first()` or `.map(x, x.name)`"
            };
            return Err(span.fault(format!("{kind} has no fields; {hint}")));
        };
        let member = record.member(name).ok_or_else(|| span.unknown("field", name, record.names()))?;
        if member.kind.is_scalar() {
            self.globals.spend(member.origins.len() * COPY_STEPS, span)?;
            self.origins.extend_from_slice(&member.origins);
        }
        let expr = match owner {
            Expr::Slot(slot) => Expr::Field(slot, member.slot),
            owner => Expr::Member(owner.into(), member.slot),
        };
        Ok((expr, member.kind.clone()))
    }

    fn check_binary(&mut self, operator: &str, syntax: &Syntax<'_>) -> Checked<(Expr, Type)> {
        let (left, right, span) = (&syntax.parts[0], &syntax.parts[1], syntax.span);
        if let "&&" | "||" = operator {
            let both = [self.check_as(left, &Type::Boolean)?, self.check_as(right, &Type::Boolean)?].into();
            return Ok((Expr::Logic { stop_at: operator == "||", operands: both }, Type::Boolean));
        }
        let ((left, a), (right, b)) = (self.check(left)?, self.check(right)?);
        let operands = Box::new([left, right]);
        if operator == "in" {
            let Type::List(element) = &b else {
                return Err(span.fault("`in` needs a list, such as ['01', '02']"));
            };
            unify(&a, element, span)?;
            return Ok((among(*operands), Type::Boolean));
        }
        let kind = unify(&a, &b, span)?;
        let comparison = match operator {
            "==" => Comparison::Equal,
            "!=" => Comparison::NotEqual,
            "<" => Comparison::Less,
            "<=" => Comparison::LessOrEqual,
            ">" => Comparison::Greater,
            ">=" => Comparison::GreaterOrEqual,
            _ => {
                let arithmetic = match operator {
                    "+" => Arithmetic::Add,
                    "-" => Arithmetic::Subtract,
                    _ => Arithmetic::Multiply,
                };
                if !(kind.fits(&Type::Decimal) || (operator == "+" && kind == Type::Text)) {
                    let hint = if kind == Type::Date { "; use add_days() or days_between()" } else { "" };
                    return Err(span.fault(format!("`{operator}` does not work on {kind}{hint}")));
                }
                return Ok((Expr::Arithmetic(arithmetic, operands), kind));
            }
        };
        Ok((compare(comparison, operands), Type::Boolean))
    }
}

/// A test against a few fixed codes has a form of its own, and `unpad` then makes no new text.
fn among(operands: [Expr; 2]) -> Expr {
    let is_code = |value: &Value| matches!(value, Value::Text(text) if text.len() <= 16);
    match operands {
        [wanted, Expr::Constant(Value::List(codes))] if codes.len() <= 16 && codes.iter().all(is_code) => {
            let codes = codes.iter().map(|code| code.as_str().into()).collect();
            Expr::Among(Box::new(match wanted {
                Expr::Unpad(wanted) => Among { wanted: *wanted, unpads: true, codes },
                wanted => Among { wanted, unpads: false, codes },
            }))
        }
        operands => Expr::In(operands.into()),
    }
}

/// Testing a field for a short code, such as a status, has a form of its own, which is faster to evaluate.
fn compare(comparison: Comparison, operands: Box<[Expr; 2]>) -> Expr {
    match (comparison, &*operands) {
        (
            Comparison::Equal | Comparison::NotEqual,
            &[Expr::Field(slot, index), Expr::Constant(Value::Text(ref text))],
        ) if text.len() <= 16 => {
            let equal = matches!(comparison, Comparison::Equal);
            Expr::Is(Is { slot, index, text: text.as_str().into(), equal }.into())
        }
        (_, [Expr::Today, _] | [_, Expr::Today]) => compare_with_today(comparison, *operands),
        _ => Expr::Compare(comparison, operands),
    }
}

/// `today() < date` changes on that date, and `today() <= date` on the day after it.
fn compare_with_today(comparison: Comparison, [left, right]: [Expr; 2]) -> Expr {
    let (on_the_day, day_after) = match comparison {
        Comparison::Equal | Comparison::NotEqual => (true, true),
        Comparison::Less | Comparison::GreaterOrEqual => (true, false),
        Comparison::LessOrEqual | Comparison::Greater => (false, true),
    };
    let operands = match left {
        Expr::Today => [Expr::ComparedToday, right.into_edge(on_the_day, day_after)],
        _ => [left.into_edge(day_after, on_the_day), Expr::ComparedToday],
    };
    Expr::Compare(comparison, operands.into())
}

fn literal_type(value: &Value) -> Type {
    match value {
        Value::Boolean(_) => Type::Boolean,
        Value::Integer(_) => Type::Integer,
        Value::Decimal(_) => Type::Decimal,
        Value::Text(_) => Type::Text,
        _ => Type::Any,
    }
}
