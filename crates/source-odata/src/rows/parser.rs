use std::ops::Range;

use super::index::{Index, RowsError, Slot, Table};
use super::scanner::{Scanner, short_quote_or_backslash};
use crate::{Field, Kind};

/// Rows wider than this are still read, only without prediction.
const MAX_PREDICTED: usize = 1024;

/// After this many rows, their size is known well enough to make room for the rest at once.
const SAMPLE: u32 = 32;

/// One pass over a reply that notes where each wanted value stands. With `serde_json` and borrowed values in its
/// place, a first run takes 46% more instructions.
pub(super) struct Parser<'a> {
    scanner: Scanner<'a>,
    index: Index,
    /// One for each of the index's tables.
    layouts: Vec<Layout<'a>>,
}

struct Layout<'a> {
    /// Such as `to_Address/`, for errors.
    path: String,
    fields: &'a [Field],
    /// For each field, the table of its rows if it is nested.
    children: Vec<Option<u16>>,
    /// The members of the row before, in their order. The next row nearly always has the same.
    members: Vec<Member<'a>>,
}

#[derive(Clone, Copy)]
struct Member<'a> {
    /// All between the value before and this one: `,"Name":`.
    lead: &'a [u8],
    role: Role,
}

#[derive(Clone, Copy)]
enum Role {
    Value(usize),
    Rows(usize, u16),
    NextLinkOf(usize),
    Unwanted,
}

impl<'a> Parser<'a> {
    pub(super) fn index(text: &'a str, fields: &'a [Field]) -> Result<Index, RowsError> {
        let mut parser =
            Self { scanner: Scanner { text, at: 0 }, index: Index::default(), layouts: Vec::new() };
        parser.lay_out(String::new(), fields);
        parser.envelope()?;
        for (layout, table) in parser.layouts.iter().zip(&parser.index.tables) {
            let absent = |&field: &usize| {
                layout.fields[field].kind != Kind::Omitted
                    && table
                        .slots
                        .iter()
                        .skip(field)
                        .step_by(table.width)
                        .all(|slot| matches!(slot, Slot::Missing))
            };
            if let Some(field) = (0..table.width).find(absent).filter(|_| table.rows > 0) {
                return Err(RowsError::Missing(layout.name(field)));
            }
        }
        Ok(parser.index)
    }

    fn lay_out(&mut self, path: String, fields: &'a [Field]) -> u16 {
        let table = self.layouts.len();
        self.index.tables.push(Table { width: fields.len(), rows: 0, slots: Vec::new() });
        self.layouts.push(Layout { path, fields, children: Vec::new(), members: Vec::new() });
        for (at, field) in fields.iter().enumerate() {
            let child = match &field.kind {
                Kind::Nested(inner) => Some(self.lay_out(self.layouts[table].name(at) + "/", inner)),
                _ => None,
            };
            self.layouts[table].children.push(child);
        }
        table as u16
    }

    fn envelope(&mut self) -> Result<(), RowsError> {
        match self.scanner.peek() {
            b'{' => self.scanner.at += 1,
            0 => return Err(self.scanner.broken()),
            _ => return Err(RowsError::Foreign),
        }
        let (mut first, mut lists) = (true, 0);
        while let Some(name) = self.scanner.member(std::mem::take(&mut first))? {
            match (&*self.scanner.decoded(name), self.scanner.peek()) {
                ("value" | "d", b'[') => {
                    self.list(0)?;
                    lists += 1;
                }
                ("d", b'{') => {
                    let (rows, link) = self.results(0)?;
                    self.index.link = link.or(self.index.link.take());
                    lists += usize::from(rows.is_some());
                }
                ("@odata.nextLink" | "@nextLink" | "odata.nextLink" | "__next", _) => {
                    self.index.link = self.link()?
                }
                ("@odata.count" | "@count" | "odata.count" | "__count", _) => self.count()?,
                // A server that fails while it streams may put its error after some rows.
                ("error" | "fault", b'{' | b'"') => return Err(RowsError::Foreign),
                _ => self.scanner.skip(0)?,
            }
        }
        self.scanner.peek();
        if self.scanner.at < self.scanner.text.len() {
            return Err(self.scanner.broken());
        }
        if lists == 1 { Ok(()) } else { Err(RowsError::Foreign) }
    }

    fn link(&mut self) -> Result<Option<String>, RowsError> {
        if self.scanner.peek() == b'n' {
            return self.scanner.word("null").map(|()| None);
        }
        if self.scanner.peek() != b'"' {
            self.scanner.skip(0)?;
            return Err(RowsError::Foreign);
        }
        let link = self.scanner.string()?;
        Ok(Some(self.scanner.decoded(link).into_owned()).filter(|link| !link.is_empty()))
    }

    /// A number, with or without quotes.
    fn count(&mut self) -> Result<(), RowsError> {
        let start = self.scanner.at;
        self.scanner.skip(0)?;
        self.index.count = self.scanner.text[start..self.scanner.at].trim().trim_matches('"').parse().ok();
        Ok(())
    }

    /// V2's `{"results": [...], "__next": "..."}`.
    fn results(&mut self, table: usize) -> Result<(Option<Range<u32>>, Option<String>), RowsError> {
        self.scanner.expect(b'{')?;
        let (mut first, mut rows, mut link) = (true, None, None);
        while let Some(name) = self.scanner.member(std::mem::take(&mut first))? {
            match (&*self.scanner.decoded(name), self.scanner.peek()) {
                ("results", b'[') if rows.is_some() => return Err(RowsError::Foreign),
                ("results", b'[') => rows = Some(self.list(table)?),
                ("__next", _) => link = self.link()?,
                ("__count", _) if table == 0 => self.count()?,
                _ => self.scanner.skip(0)?,
            }
        }
        Ok((rows, link))
    }

    fn list(&mut self, table: usize) -> Result<Range<u32>, RowsError> {
        self.scanner.expect(b'[')?;
        let start = self.index.tables[table].rows;
        while self.scanner.more(self.index.tables[table].rows == start, b']')? {
            self.row(table)?;
            if (table, self.index.tables[0].rows) == (0, SAMPLE) {
                let (slots, Scanner { text, at }) = (&mut self.index.tables[0].slots, &self.scanner);
                slots.reserve((slots.len() * (text.len() / at + 1) / 8 * 9).min(text.len() / 4));
            }
        }
        Ok(start..self.index.tables[table].rows)
    }

    fn row(&mut self, table: usize) -> Result<(), RowsError> {
        if !self.scanner.eat(b'{') {
            // Sound JSON in place of a row would come the same way again.
            self.scanner.skip(0)?;
            return Err(RowsError::Foreign);
        }
        let bytes = self.scanner.text.as_bytes();
        let Table { width, rows, slots } = &mut self.index.tables[table];
        let base = slots.len();
        // A real cell takes five bytes or more. Without this, `{},{},...` would take many times its size.
        if base > bytes.len() {
            return Err(RowsError::Foreign);
        }
        slots.resize(base + *width, Slot::Missing);
        *rows += 1;
        let mut next = 0;
        loop {
            let (members, slots) =
                (&self.layouts[table].members, &mut self.index.tables[table].slots[base..]);
            let position = next
                + as_expected(members.get(next..).unwrap_or_default(), bytes, &mut self.scanner.at, slots);
            next = position + 1;
            let role = match members.get(position) {
                Some(member) if bytes[self.scanner.at..].starts_with(member.lead) => {
                    self.scanner.at += member.lead.len();
                    member.role
                }
                _ if self.scanner.eat(b'}') => break,
                _ => self.learn(table, position)?,
            };
            let (field, slot) = match role {
                Role::Value(field) => (field, self.value(table, field)?),
                Role::Rows(field, child) => (field, self.nested(table, field, child)?),
                Role::NextLinkOf(field) => match self.link()? {
                    Some(_) => return Err(RowsError::Truncated(self.layouts[table].name(field))),
                    None => continue,
                },
                Role::Unwanted => {
                    self.scanner.skip(0)?;
                    continue;
                }
            };
            self.index.tables[table].slots[base + field] = slot;
        }
        Ok(())
    }

    #[cold]
    fn learn(&mut self, table: usize, position: usize) -> Result<Role, RowsError> {
        let start = self.scanner.at;
        let name = self.scanner.member(position == 0)?.ok_or_else(|| self.scanner.broken())?;
        let layout = &mut self.layouts[table];
        let role = layout.role(&self.scanner.decoded(name));
        let member = Member { lead: &self.scanner.text.as_bytes()[start..self.scanner.at], role };
        match layout.members.get_mut(position) {
            Some(known) => *known = member,
            None if position < MAX_PREDICTED => layout.members.push(member),
            None => {}
        }
        Ok(role)
    }

    #[inline]
    fn value(&mut self, table: usize, field: usize) -> Result<Slot, RowsError> {
        let scanner = &mut self.scanner;
        match scanner.peek() {
            b'"' => {
                let quoted = scanner.string()?;
                if !quoted.escaped {
                    return Ok(Slot::Text(quoted.start as u32, quoted.end as u32));
                }
                let start = self.index.decoded.len();
                scanner.decode(quoted, &mut self.index.decoded);
                Ok(Slot::Decoded(start as u32, self.index.decoded.len() as u32))
            }
            b'n' => scanner.word("null").map(|()| Slot::Null),
            b't' => scanner.word("true").map(|()| Slot::Boolean(true)),
            b'f' => scanner.word("false").map(|()| Slot::Boolean(false)),
            b'{' | b'[' => Err(RowsError::NoValue(self.layouts[table].name(field))),
            _ => {
                let start = scanner.at;
                scanner.number().map(|()| Slot::Number(start as u32, scanner.at as u32))
            }
        }
    }

    fn nested(&mut self, table: usize, field: usize, child: u16) -> Result<Slot, RowsError> {
        let inner = usize::from(child);
        let start = self.index.tables[inner].rows;
        match self.scanner.peek() {
            b'[' => _ = self.list(inner)?,
            b'n' => self.scanner.word("null")?,
            b'{' if !self.is_wrapper(inner)? => self.row(inner)?,
            b'{' => match self.results(inner)? {
                (_, Some(_)) => return Err(RowsError::Truncated(self.layouts[table].name(field))),
                (None, _) => return Err(RowsError::NotExpanded(self.layouts[table].name(field))),
                (Some(_), None) => {}
            },
            0 => return Err(self.scanner.broken()),
            _ => return Err(RowsError::NotExpanded(self.layouts[table].name(field))),
        }
        Ok(Slot::Rows(child, start, self.index.tables[inner].rows))
    }

    /// Whether the object ahead stands for a list, rather than being a row.
    fn is_wrapper(&self, table: usize) -> Result<bool, RowsError> {
        let mut ahead = Scanner { text: self.scanner.text, at: self.scanner.at + 1 };
        let Some(name) = ahead.member(true)? else { return Ok(false) };
        let name = ahead.decoded(name);
        Ok(matches!(&*name, "results" | "__count" | "__next" | "__deferred")
            && matches!(self.layouts[table].role(&name), Role::Unwanted))
    }
}

/// Reads on for as long as the members are those of the row before, and their values are short and plain. Says how
/// many it read. This is nearly all of a reply, and without it a first run takes 12% more instructions.
#[inline(never)]
fn as_expected(members: &[Member<'_>], bytes: &[u8], position: &mut usize, slots: &mut [Slot]) -> usize {
    let (mut at, mut read) = (*position, 0);
    for Member { lead, role } in members {
        let window = bytes.get(at..).and_then(<[u8]>::first_chunk);
        let (Some(value), Role::Value(field)) = (window.and_then(|window| after(lead, window)), role) else {
            break;
        };
        let (start, place) = (at + lead.len(), &mut slots[*field]);
        at = match value {
            [b'"', b'"', ..] => {
                *place = Slot::Text(start as u32, start as u32);
                start + 2
            }
            [b'"', text @ ..] => {
                let Some(length) = short_quote_or_backslash(text).filter(|&end| text[end] == b'"') else {
                    break;
                };
                *place = Slot::Text(start as u32 + 1, (start + 1 + length) as u32);
                start + length + 2
            }
            [b'n', b'u', b'l', b'l', ..] => {
                *place = Slot::Null;
                start + 4
            }
            [b'f', b'a', b'l', b's', b'e', ..] => {
                *place = Slot::Boolean(false);
                start + 5
            }
            _ => break,
        };
        read += 1;
    }
    *position = at;
    read
}

/// The first bytes after `lead`, if the window starts with it and it has a usual length. Pieces of a fixed length
/// are compared without a call.
#[inline(always)]
fn after<'w>(lead: &[u8], window: &'w [u8; 48 + 33]) -> Option<&'w [u8; 33]> {
    let (found, value) = window.split_at_checked(lead.len())?;
    let is_same = match lead.len() {
        8..16 => lead[..8] == found[..8] && lead.last_chunk::<8>() == found.last_chunk(),
        16..=32 => lead[..16] == found[..16] && lead.last_chunk::<16>() == found.last_chunk(),
        33..=48 => lead[..32] == found[..32] && lead.last_chunk::<16>() == found.last_chunk(),
        _ => false,
    };
    if is_same { value.first_chunk() } else { None }
}

impl Layout<'_> {
    fn name(&self, field: usize) -> String {
        format!("{}{}", self.path, self.fields[field].name)
    }

    fn role(&self, name: &str) -> Role {
        let find = |name: &str| self.fields.iter().position(|field| field.name == name);
        if let Some(field) = find(name) {
            return self.children[field].map_or(Role::Value(field), |child| Role::Rows(field, child));
        }
        let linked = name.strip_suffix("@odata.nextLink").or_else(|| name.strip_suffix("@nextLink"));
        linked.and_then(find).map_or(Role::Unwanted, Role::NextLinkOf)
    }
}
