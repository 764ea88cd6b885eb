use super::index::RowsError;

const MAX_DEPTH: usize = 64;

/// JSON's tokens, read in place.
pub(super) struct Scanner<'a> {
    pub(super) text: &'a str,
    pub(super) at: usize,
}

/// What stands between a string's quotes.
#[derive(Clone, Copy)]
pub(super) struct Quoted {
    pub(super) start: usize,
    pub(super) end: usize,
    pub(super) escaped: bool,
}

impl<'a> Scanner<'a> {
    #[cold]
    pub(super) fn broken(&self) -> RowsError {
        RowsError::Broken { at: self.at }
    }

    /// The next byte that is no white space, or 0 at the end.
    #[inline]
    pub(super) fn peek(&mut self) -> u8 {
        loop {
            match self.text.as_bytes().get(self.at) {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.at += 1,
                Some(&byte) => return byte,
                None => return 0,
            }
        }
    }

    #[inline]
    pub(super) fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        self.at += usize::from(found);
        found
    }

    #[inline]
    pub(super) fn expect(&mut self, byte: u8) -> Result<(), RowsError> {
        if self.eat(byte) { Ok(()) } else { Err(self.broken()) }
    }

    /// Steps to the next entry of a list or an object, or past its `close`.
    #[inline]
    pub(super) fn more(&mut self, first: bool, close: u8) -> Result<bool, RowsError> {
        if self.eat(close) {
            return Ok(false);
        }
        if !first {
            self.expect(b',')?;
        }
        Ok(true)
    }

    /// Steps to the value of an object's next member, and gives its name.
    pub(super) fn member(&mut self, first: bool) -> Result<Option<Quoted>, RowsError> {
        if !self.more(first, b'}')? {
            return Ok(None);
        }
        let name = self.string()?;
        self.expect(b':')?;
        Ok(Some(name))
    }

    #[inline]
    pub(super) fn string(&mut self) -> Result<Quoted, RowsError> {
        self.expect(b'"')?;
        let (bytes, start) = (self.text.as_bytes(), self.at);
        let mut escaped = false;
        loop {
            self.at += quote_or_backslash(&bytes[self.at..]).ok_or(RowsError::Broken { at: bytes.len() })?;
            self.at += match bytes[self.at..] {
                [b'"', ..] => break,
                [_, b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [_, b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => 6,
                _ => return Err(self.broken()),
            };
            escaped = true;
        }
        self.at += 1;
        Ok(Quoted { start, end: self.at - 1, escaped })
    }

    pub(super) fn number(&mut self) -> Result<(), RowsError> {
        self.one_of(b"-");
        if !self.one_of(b"0") {
            self.digits()?;
        }
        if self.one_of(b".") {
            self.digits()?;
        }
        if self.one_of(b"eE") {
            self.one_of(b"+-");
            self.digits()?;
        }
        Ok(())
    }

    #[inline]
    fn one_of(&mut self, bytes: &[u8]) -> bool {
        let found =
            self.text.as_bytes().get(self.at).is_some_and(|next| bytes.iter().any(|byte| byte == next));
        self.at += usize::from(found);
        found
    }

    fn digits(&mut self) -> Result<(), RowsError> {
        let count = self.text.as_bytes()[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count > 0 { Ok(()) } else { Err(self.broken()) }
    }

    #[inline]
    pub(super) fn word(&mut self, word: &str) -> Result<(), RowsError> {
        if !self.text.as_bytes()[self.at..].starts_with(word.as_bytes()) {
            return Err(self.broken());
        }
        self.at += word.len();
        Ok(())
    }

    pub(super) fn skip(&mut self, depth: usize) -> Result<(), RowsError> {
        match self.peek() {
            b'"' => self.string().map(drop),
            b't' => self.word("true"),
            b'f' => self.word("false"),
            b'n' => self.word("null"),
            b'{' | b'[' if depth >= MAX_DEPTH => Err(RowsError::TooDeep),
            open @ (b'{' | b'[') => {
                self.at += 1;
                let mut first = true;
                while if open == b'{' { self.member(first)?.is_some() } else { self.more(first, b']')? } {
                    self.skip(depth + 1)?;
                    first = false;
                }
                Ok(())
            }
            _ => self.number(),
        }
    }

    pub(super) fn decoded(&self, quoted: Quoted) -> std::borrow::Cow<'a, str> {
        if !quoted.escaped {
            return self.text[quoted.start..quoted.end].into();
        }
        let mut out = String::new();
        self.decode(quoted, &mut out);
        out.into()
    }

    /// Appends the text without its escapes, which `string` has checked.
    pub(super) fn decode(&self, quoted: Quoted, out: &mut String) {
        let mut rest = &self.text[quoted.start..quoted.end];
        while let Some(at) = quote_or_backslash(rest.as_bytes()) {
            out.push_str(&rest[..at]);
            rest = &rest[at..];
            if rest.starts_with("\\u") {
                let units = std::iter::from_fn(|| {
                    let unit = u16::from_str_radix(rest.strip_prefix("\\u")?.get(..4)?, 16).ok()?;
                    rest = &rest[6..];
                    Some(unit)
                });
                // ABAP cuts text at a field's length, also between the halves of an emoji.
                out.extend(char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)));
                continue;
            }
            out.push(match rest.as_bytes()[1] {
                b'b' => '\u{8}',
                b'f' => '\u{c}',
                b'n' => '\n',
                b'r' => '\r',
                b't' => '\t',
                other => char::from(other),
            });
            rest = &rest[2..];
        }
        out.push_str(rest);
    }
}

/// Most values end within a few bytes, sooner than a call of `memchr` pays off.
#[inline]
fn quote_or_backslash(bytes: &[u8]) -> Option<usize> {
    let short = &bytes[..bytes.len().min(32) / 8 * 8];
    short_quote_or_backslash(short)
        .or_else(|| memchr::memchr2(b'"', b'\\', &bytes[short.len()..]).map(|found| short.len() + found))
}

/// Tests eight bytes at a time, and leaves out the last if they are fewer.
#[inline(always)]
pub(super) fn short_quote_or_backslash(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let zero_bytes = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7);
    bytes.as_chunks().0.iter().enumerate().find_map(|(index, chunk)| {
        let word = u64::from_le_bytes(*chunk);
        let hits = zero_bytes(word ^ (ONES * u64::from(b'"'))) | zero_bytes(word ^ (ONES * u64::from(b'\\')));
        (hits != 0).then(|| index * 8 + hits.trailing_zeros() as usize / 8)
    })
}
