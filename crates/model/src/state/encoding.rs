//! An item's stored form. Each version is written as its difference from the one before it.

use std::sync::Arc;

use super::{Cell, Collection, Element, Item, Version};
use crate::codec::{Damaged, Reader, put_number, put_signed, put_text, put_value, put_values};

const NONE: u8 = 0;
const SAME: u8 = 1;
const SAME_LOAD: u8 = 2;
const WHOLE: u8 = 3;
const NEXT_PART: u8 = 4;
const PREVIOUS_PART: u8 = 5;

const EMPTY: u8 = 0;
const ATTRIBUTE: u8 = 1;
const COLLECTION: u8 = 2;

struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    last: Option<&'a Version>,
}

impl<'a> Encoder<'a> {
    #[inline(always)]
    fn version(&mut self, version: Option<&'a Version>) {
        match version {
            None => self.out.push(NONE),
            Some(version) => self.some_version(version),
        }
    }

    fn some_version(&mut self, version: &'a Version) {
        let same_load = |last: &&Version| {
            last.time == version.time && last.load == version.load && last.counter == version.counter
        };
        if let Some(last) = self.last.replace(version).filter(same_load) {
            match (last.position == version.position, version.part.wrapping_sub(last.part)) {
                (true, 0) => return self.out.push(SAME),
                (true, 1) => return self.out.push(NEXT_PART),
                (true, u32::MAX) => return self.out.push(PREVIOUS_PART),
                _ => self.out.push(SAME_LOAD),
            }
        } else {
            self.out.push(WHOLE);
            put_signed(version.time, self.out);
            put_text(version.counter.as_ref().map_or("", |counter| counter), self.out);
            put_number(version.load, self.out);
        }
        put_number(version.position.into(), self.out);
        put_number(version.part.into(), self.out);
    }

    fn collection(&mut self, collection: &'a Collection) {
        self.version(collection.snapshot.as_ref());
        put_number(collection.elements.len() as u64, self.out);
        for element in &collection.elements {
            put_text(&element.key, self.out);
            self.version(element.deleted.as_ref());
            self.version(element.touched.as_ref());
            put_values(&element.values, self.out);
            put_number(element.older.len() as u64, self.out);
            for (slot, version) in &element.older {
                put_number(*slot as u64, self.out);
                self.version(Some(version));
            }
        }
    }
}

struct Decoder<'a> {
    reader: Reader<'a>,
    last: Version,
}

impl Decoder<'_> {
    fn version(&mut self) -> Result<Option<Version>, Damaged> {
        let tag = self.reader.byte()?;
        match tag {
            NONE => return Ok(None),
            SAME | SAME_LOAD => {}
            NEXT_PART => self.last.part = self.last.part.wrapping_add(1),
            PREVIOUS_PART => self.last.part = self.last.part.wrapping_sub(1),
            WHOLE => {
                self.last.time = self.reader.signed()?;
                let counter = Some(self.reader.text()?).filter(|counter| !counter.is_empty());
                self.last.counter = counter.map(|counter| Arc::new(counter.into()));
                self.last.load = self.reader.number()?;
            }
            _ => return Err(Damaged),
        }
        if let SAME_LOAD | WHOLE = tag {
            self.last.position = self.reader.number()? as u32;
            self.last.part = self.reader.number()? as u32;
        }
        Ok(Some(self.last.clone()))
    }

    fn collection(&mut self) -> Result<Collection, Damaged> {
        let (snapshot, count) = (self.version()?, self.reader.count()?);
        let mut elements = Vec::with_capacity(count);
        for _ in 0..count {
            let (key, deleted, touched) = (self.reader.text()?.into(), self.version()?, self.version()?);
            let (values, mut older) = (self.reader.values()?, Vec::new());
            for _ in 0..self.reader.count()? {
                let slot = Some(self.reader.number()? as usize).filter(|&slot| slot < values.len());
                older.push((slot.ok_or(Damaged)?, self.version()?.ok_or(Damaged)?));
            }
            elements.push(Element { key, deleted, touched, values, older });
        }
        Ok(Collection { snapshot, elements })
    }
}

impl Item {
    pub fn encode(&self, out: &mut Vec<u8>) {
        let mut encoder = Encoder { out, last: None };
        encoder.version(self.deleted.as_ref());
        encoder.version(self.touched.as_ref());
        put_number(self.cells.len() as u64, encoder.out);
        for cell in &self.cells {
            match cell {
                Cell::Empty => encoder.out.push(EMPTY),
                Cell::Attribute(version, value) => {
                    encoder.out.push(ATTRIBUTE);
                    encoder.version(Some(version));
                    put_value(value, encoder.out);
                }
                Cell::Collection(collection) => {
                    encoder.out.push(COLLECTION);
                    encoder.collection(collection);
                }
            }
        }
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Damaged> {
        let mut decoder = Decoder { reader: Reader::new(bytes), last: Version::default() };
        let (deleted, touched, count) = (decoder.version()?, decoder.version()?, decoder.reader.count()?);
        let mut cells = Vec::with_capacity(count);
        for _ in 0..count {
            cells.push(match decoder.reader.byte()? {
                EMPTY => Cell::Empty,
                ATTRIBUTE => Cell::Attribute(decoder.version()?.ok_or(Damaged)?, decoder.reader.value()?),
                COLLECTION => Cell::Collection(decoder.collection()?),
                _ => return Err(Damaged),
            });
        }
        decoder.reader.rest().is_empty().then_some(Self { deleted, touched, cells }).ok_or(Damaged)
    }
}
