use crate::error::{Checked, Span};
use crate::{Value, money};

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Token<'a> {
    Name(&'a str),
    Literal(Value),
    Symbol(&'static str),
    End,
}

const MAX_TOKENS: usize = 10_000;

const SYMBOLS: [&str; 22] = [
    "==", "!=", "<=", ">=", "&&", "||", "<", ">", "!", "+", "-", "*", "?", ":", ".", ",", "(", ")", "[", "]",
    "{", "}",
];

/// `locate` turns a range of `text` into a place in the file.
pub(super) fn tokens<'a>(
    text: &'a str,
    locate: &dyn Fn(usize, usize) -> Span,
) -> Checked<Vec<(Token<'a>, Span)>> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let start = text.len() - rest.len();
        let fault = |length: usize, message: &str| locate(start, start + length).fault(message);
        let run = |allowed: fn(char) -> bool| rest.find(|c| !allowed(c)).unwrap_or(rest.len());
        let (token, length) = if first.is_ascii_alphabetic() || first == '_' {
            let length = run(|c| c.is_ascii_alphanumeric() || c == '_');
            (Token::Name(&rest[..length]), length)
        } else if first.is_ascii_digit() {
            let length = run(|c| c.is_ascii_digit() || c == '.');
            let number = number(&rest[..length])
                .ok_or_else(|| fault(length, "this is no number of up to 28 digits"))?;
            (Token::Literal(number), length)
        } else if first == '\'' || first == '"' {
            let (value, length) =
                quoted(rest, first).ok_or_else(|| fault(1, "this quote is never closed"))?;
            (Token::Literal(Value::text(&value)), length)
        } else if let Some(symbol) = SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol)) {
            (Token::Symbol(symbol), symbol.len())
        } else {
            let message = match first {
                '=' => "compare with `==`",
                '/' => "a quotient is rarely exact; write `divide(a, b, digits)`",
                '&' | '|' => "write `&&` for and, `||` for or",
                _ => "this character has no meaning here; text goes in straight quotes",
            };
            return Err(fault(first.len_utf8(), message));
        };
        if tokens.len() == MAX_TOKENS {
            return Err(fault(length, "an expression may have 10,000 parts; move long lists to `constants`"));
        }
        tokens.push((token, locate(start, start + length)));
        rest = rest[length..].trim_start();
    }
    tokens.push((Token::End, locate(text.len(), text.len())));
    Ok(tokens)
}

fn number(text: &str) -> Option<Value> {
    text.parse().ok().map(Value::Integer).or_else(|| money::parse(text).map(Value::Decimal))
}

/// The text between the quotes, and the length with them.
fn quoted(text: &str, quote: char) -> Option<(String, usize)> {
    let mut value = String::new();
    let mut characters = text.char_indices().skip(1);
    loop {
        match characters.next()? {
            (end, c) if c == quote => return Some((value, end + 1)),
            (_, '\\') => value.push(match characters.next()?.1 {
                'n' => '\n',
                't' => '\t',
                other => other,
            }),
            (_, c) => value.push(c),
        }
    }
}
