use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::Flaw;

const MAX_DEPTH: usize = 64;
const MAX_ELEMENTS: usize = 1_000_000;

/// An element, with the prefixes taken off all names.
#[derive(Default)]
pub(super) struct Element {
    pub(super) name: String,
    attributes: Vec<(String, String)>,
    pub(super) children: Vec<Element>,
    pub(super) text: String,
}

impl Element {
    /// The tree under the root `Edmx`.
    pub(super) fn parse(text: &str) -> Result<Self, Flaw> {
        if !text.trim_start().starts_with('<') && !text.trim().is_empty() {
            return Err(Flaw::Foreign);
        }
        let mut reader = Reader::from_str(text);
        let mut open: Vec<Self> = Vec::new();
        let mut elements = 0;
        loop {
            let broken = Flaw::Broken { at: reader.buffer_position() };
            let event = reader.read_event().or(Err(broken))?;
            if let Event::Start(start) | Event::Empty(start) = &event {
                if open.is_empty() && start.local_name().as_ref() != "Edmx" {
                    return Err(Flaw::Foreign);
                }
                elements += 1;
                if open.len() == MAX_DEPTH || elements > MAX_ELEMENTS {
                    return Err(Flaw::TooLarge);
                }
                open.push(Self::opened(start).ok_or(broken)?);
            }
            match event {
                Event::End(_) | Event::Empty(_) => {
                    let closed = open.pop().ok_or(broken)?;
                    match open.last_mut() {
                        Some(parent) => parent.children.push(closed),
                        None => return Ok(closed),
                    }
                }
                Event::Text(text) => {
                    if let Some(element) = open.last_mut() {
                        element.text += text.trim();
                    }
                }
                Event::DocType(name) if name.to_ascii_lowercase().starts_with("html") => {
                    return Err(Flaw::Foreign);
                }
                Event::DocType(_) => return Err(Flaw::DocumentType),
                Event::Eof => return Err(broken),
                _ => {}
            }
        }
    }

    fn opened(start: &BytesStart<'_>) -> Option<Self> {
        let mut element = Self { name: start.local_name().as_ref().to_owned(), ..Self::default() };
        for attribute in start.attributes().with_checks(false) {
            let attribute = attribute.ok()?;
            let value = attribute.normalized_value(XmlVersion::Implicit1_0).ok()?;
            element.attributes.push((attribute.key.local_name().as_ref().to_owned(), value.into_owned()));
        }
        Some(element)
    }

    /// Empty if there is none.
    pub(super) fn attribute(&self, name: &str) -> &str {
        self.attributes.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    pub(super) fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.name == name)
    }
}
