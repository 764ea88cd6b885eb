//! Finds the `IDOC` elements of a document, and holds one at a time as a tree. No entity is resolved.

use std::io::{self, BufRead, Read};
use std::ops::Range;

use quick_xml::events::{BytesRef, Event};
use quick_xml::{Reader, escape};

use crate::cells::trim;
use crate::error::{Cause, InputError, MAX_DEPTH, MAX_ITEM_BYTES};
use crate::text::{Text, TextReader, count_lines};

/// Keeps a tree of empty tags from taking ten times the memory of its text.
const MAX_ELEMENTS: usize = 1_000_000;
/// The hub holds the numbers of a body's IDocs in memory.
const MAX_IDOCS: usize = 200_000;

/// Elements in document order.
#[derive(Default)]
struct Tree {
    nodes: Vec<Node>,
    names: String,
    texts: String,
}

struct Node {
    name: Range<usize>,
    text: Range<usize>,
    /// The first node after its descendants.
    next: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Element<'a> {
    tree: &'a Tree,
    index: usize,
}

impl<'a> Element<'a> {
    /// Without its namespace.
    pub(super) fn name(self) -> &'a str {
        &self.tree.names[self.tree.nodes[self.index].name.clone()]
    }

    pub(super) fn text(self) -> &'a str {
        &self.tree.texts[self.tree.nodes[self.index].text.clone()]
    }

    pub(super) fn children(self) -> impl Iterator<Item = Self> {
        let Self { tree, index } = self;
        let inside = move |child: usize| Some(child).filter(|&child| child < tree.nodes[index].next);
        std::iter::successors(inside(index + 1), move |&child| inside(tree.nodes[child].next))
            .map(move |index| Self { tree, index })
    }
}

impl Tree {
    fn open(&mut self, name: &str) -> usize {
        let start = self.names.len();
        // SAP writes `/` so, since XML allows none in a name.
        match name.contains('-') {
            true => self.names.push_str(&name.replace("_-", "/")),
            false => self.names.push_str(name),
        }
        let text = self.texts.len()..self.texts.len();
        self.nodes.push(Node { name: start..self.names.len(), text, next: 0 });
        self.nodes.len() - 1
    }

    fn close(&mut self, index: usize) {
        (self.nodes[index].text.end, self.nodes[index].next) = (self.texts.len(), self.nodes.len());
    }

    fn clear(&mut self) {
        self.nodes.clear();
        self.names.clear();
        self.texts.clear();
    }
}

/// One `IDOC` element.
pub(super) struct Found<'a> {
    pub line: u64,
    pub start: u64,
    pub source: &'a str,
    /// The name of the element around it.
    pub parent: &'a str,
    pub element: Element<'a>,
}

pub(super) fn each_idoc<E: From<InputError>>(
    text: &mut Text,
    mut each: impl FnMut(Found<'_>) -> Result<(), E>,
) -> Result<(), E> {
    if text.opening()?[0] != b'<' {
        let cause = "this is not XML; send CSV and JSON to the feed's `items` route";
        return Err(Cause::Malformed.at(1, cause).into());
    }
    let inner = text.reader().map_err(InputError::from)?;
    let mut reader = Reader::from_reader(Recorder { inner, line: 1, passed: Vec::new() });
    reader.config_mut().expand_empty_elements = true;
    let (mut buffer, mut tree) = (Vec::new(), Tree::default());
    // The open elements outside of an IDoc, and those inside.
    let (mut outside, mut inside) = (Vec::<String>::new(), Vec::<usize>::new());
    let mut any_root = false;
    let mut idocs = 0;
    loop {
        if inside.is_empty() {
            reader.get_mut().forget();
        }
        buffer.clear();
        let event = reader.read_event_into(&mut buffer);
        let recorder = reader.get_mut();
        let malformed = |cause: &str| Err(Cause::Malformed.at(recorder.last_line(), cause).into());
        if recorder.passed.len() > MAX_ITEM_BYTES || tree.nodes.len() > MAX_ELEMENTS {
            return Err(InputError::item_too_large(recorder.line, "an IDoc").into());
        }
        match event {
            Err(quick_xml::Error::Io(error)) => return Err(InputError::from(io::Error::other(error)).into()),
            Err(error) => {
                return malformed(&format!("this is not well-formed XML: {:.200}", error.to_string()));
            }
            Ok(Event::DocType(_)) => {
                let cause = "a DOCTYPE and entity declarations are not accepted; send the IDoc without them";
                return Err(Cause::Malformed.at(recorder.line, cause).into());
            }
            Ok(Event::Start(_)) if outside.len() + inside.len() >= MAX_DEPTH => {
                return Err(InputError::too_deep(recorder.last_line()).into());
            }
            Ok(Event::Start(tag)) => {
                let name = tag.local_name().into_inner();
                if outside.is_empty() && inside.is_empty() && std::mem::replace(&mut any_root, true) {
                    return malformed("a second root element starts here; send one document a request");
                } else if !inside.is_empty() || name.eq_ignore_ascii_case("IDOC") {
                    inside.push(tree.open(name));
                } else {
                    outside.push(name[..name.floor_char_boundary(100)].replace("_-", "/"));
                }
            }
            Ok(Event::End(_)) => match inside.pop() {
                None => drop(outside.pop()),
                Some(index) => {
                    tree.close(index);
                    if inside.is_empty() {
                        each(Found {
                            line: recorder.line,
                            start: recorder.inner.item_start(),
                            source: str::from_utf8(&recorder.passed).unwrap_or_default(),
                            parent: outside.last().map_or("", String::as_str),
                            element: Element { tree: &tree, index },
                        })?;
                        tree.clear();
                        idocs += 1;
                        if idocs > MAX_IDOCS {
                            let cause = "the body has more than 200,000 IDocs; send them in smaller packets";
                            return Err(Cause::TooLarge.at(recorder.line, cause).into());
                        }
                    }
                }
            },
            Ok(Event::GeneralRef(reference)) => match character(&reference) {
                Some(character) if !inside.is_empty() => tree.texts.push(character),
                Some(_) => {}
                None => {
                    return malformed("an entity that XML does not define stands here; write `&` as `&amp;`");
                }
            },
            Ok(text @ (Event::Text(_) | Event::CData(_))) if !inside.is_empty() => tree.texts.push_str(&text),
            Ok(Event::Text(text)) if outside.is_empty() && !trim(&text).is_empty() => {
                return malformed("text stands outside of the root element; take it out");
            }
            Ok(Event::Eof) if !outside.is_empty() || !inside.is_empty() => {
                return malformed("the document ends inside an element, so it is cut off; send it again");
            }
            Ok(Event::Eof) if idocs > 0 => return Ok(()),
            Ok(Event::Eof) => {
                return Err(Cause::Unrecognized
                    .at(1, "the document has no `IDOC` element; send IDoc XML")
                    .into());
            }
            Ok(_) => {}
        }
    }
}

fn character(reference: &BytesRef<'_>) -> Option<char> {
    let named = || escape::resolve_xml_entity(reference)?.chars().next();
    reference.resolve_char_ref().ok()?.or_else(named)
}

/// Keeps what the parser has read since it was last told to forget, and ends the input when that is too much.
struct Recorder<'a> {
    inner: TextReader<'a>,
    /// Of the start of `passed`.
    line: u64,
    passed: Vec<u8>,
}

impl Recorder<'_> {
    fn last_line(&self) -> u64 {
        self.line + count_lines(&self.passed)
    }

    fn forget(&mut self) {
        self.line = self.last_line();
        self.passed.clear();
        self.inner.start_item();
    }
}

impl Read for Recorder<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(out)?;
        self.consume(length);
        Ok(length)
    }
}

impl BufRead for Recorder<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.passed.len() > MAX_ITEM_BYTES { Ok(&[]) } else { self.inner.fill_buf() }
    }

    fn consume(&mut self, length: usize) {
        self.passed.extend_from_slice(&self.inner.buffer()[..length]);
        self.inner.consume(length);
    }
}
