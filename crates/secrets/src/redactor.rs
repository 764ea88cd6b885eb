use std::borrow::Cow;
use std::fmt::Write;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::memmem::Finder;

const MARK: &str = "[redacted]";
/// A shorter value turns up by chance inside other words, so it counts only where it stands alone.
const DISTINCTIVE: usize = 8;

/// Takes secrets out of what a server said, in the spellings in which servers echo them.
#[derive(Clone, Default)]
pub struct Redactor {
    spellings: Vec<Spelling>,
}

#[derive(Clone)]
struct Spelling {
    finder: Finder<'static>,
    /// It is also taken out of pages of data, and not only out of messages.
    in_data: bool,
}

impl Redactor {
    pub fn add(&mut self, value: &str) {
        self.add_spellings(value, true);
    }

    pub(crate) fn add_logon(&mut self, user: &str, password: &str) {
        // First, so that it counts as a password even if it is also the user name.
        self.add(password);
        // A short user name such as `1000` is no secret by itself, and may well be a value in a row.
        self.add_spellings(user, user.len() >= DISTINCTIVE);
        self.add(basic_credentials(user, password).trim_end_matches('='));
    }

    fn add_spellings(&mut self, value: &str, in_data: bool) {
        for spelling in spellings(value) {
            let known = self.spellings.iter().any(|known| known.finder.needle() == spelling.as_bytes());
            if !known && !spelling.is_empty() {
                self.spellings.push(Spelling { finder: Finder::new(&spelling).into_owned(), in_data });
            }
        }
    }

    pub fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&replace(text.as_bytes(), self.spellings.iter())).into_owned()
    }

    /// For a page of data. It is copied only if it holds a secret.
    pub fn bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        replace(bytes, self.spellings.iter().filter(|spelling| spelling.in_data))
    }

    /// A server's words as one line of at most `limit` characters. Cutting comes last, since it could
    /// leave half a secret that no longer matches.
    pub fn excerpt(&self, text: &str, limit: usize) -> String {
        let text = self.text(text);
        let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
        let mut line = words.collect::<Vec<_>>().join(" ");
        if let Some((end, _)) = line.char_indices().nth(limit) {
            line.replace_range(end.., "...");
        }
        line
    }
}

fn replace<'a, 's>(bytes: &'a [u8], spellings: impl Iterator<Item = &'s Spelling>) -> Cow<'a, [u8]> {
    let is_word = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_alphanumeric);
    let mut found: Vec<Range<usize>> = Vec::new();
    for Spelling { finder, .. } in spellings {
        let length = finder.needle().len();
        let counts =
            |&at: &usize| length >= DISTINCTIVE || !(is_word(at.wrapping_sub(1)) || is_word(at + length));
        found.extend(finder.find_iter(bytes).filter(counts).map(|at| at..at + length));
    }
    if found.is_empty() {
        return Cow::Borrowed(bytes);
    }
    found.sort_by_key(|range| range.start);
    let (mut out, mut done) = (Vec::with_capacity(bytes.len()), 0);
    for range in found {
        if range.start >= done {
            out.extend_from_slice(&bytes[done..range.start]);
            out.extend_from_slice(MARK.as_bytes());
        }
        done = done.max(range.end);
    }
    out.extend_from_slice(&bytes[done..]);
    Cow::Owned(out)
}

fn spellings(value: &str) -> Vec<String> {
    let quoted = serde_json::Value::from(value).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let mut all = vec![value.to_owned(), json.to_owned(), json.replace('/', "\\/")];
    for upper in [false, true] {
        let hex = |out: &mut String, prefix: &str, code: u16, width: usize| {
            let _ = match upper {
                true => write!(out, "{prefix}{code:0width$X}"),
                false => write!(out, "{prefix}{code:0width$x}"),
            };
        };
        // Some JSON writers also escape what is special in HTML.
        for special in ["", "<>&", "<>&'+", "<>&'="] {
            let mut out = String::new();
            for c in json.chars() {
                match c.is_ascii() && !special.contains(c) {
                    true => out.push(c),
                    false => {
                        c.encode_utf16(&mut [0; 2]).iter().for_each(|&unit| hex(&mut out, "\\u", unit, 4))
                    }
                }
            }
            all.push(out);
        }
        for plain in ["-._~", "-._*", "-._~/", "-._~!*'()"] {
            let mut out = String::new();
            for byte in value.bytes() {
                match byte.is_ascii_alphanumeric() || plain.as_bytes().contains(&byte) {
                    true => out.push(char::from(byte)),
                    false => hex(&mut out, "%", byte.into(), 2),
                }
            }
            all.extend([out.replace("%20", "+"), out]);
        }
    }
    all.push(value.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;"));
    all
}

/// What follows `Basic ` in an `Authorization` header.
pub fn basic_credentials(user: &str, password: &str) -> String {
    BASE64_STANDARD.encode(format!("{user}:{password}"))
}
