//! A record's value as its block holds it: the bytes or a reference to them, and then a byte that says which.

use std::hash::{BuildHasher, RandomState};

use twox_hash::XxHash3_64;

use super::codec::Codec;
use crate::block::Damaged;

const INSIDE: u8 = 0;
const OUTSIDE: u8 = 1;

/// Names a value that stands outside its block.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Reference {
    /// Never given twice, so that a medium may write the value under it before the commit.
    pub id: u128,
    /// Of the stored bytes.
    pub length: u32,
    digest: u64,
}

impl Reference {
    fn new(stored: &[u8]) -> Self {
        // The keys of `RandomState` come from the operating system, so they differ between processes.
        let random = || u128::from(RandomState::new().hash_one(0));
        Self {
            id: (random() << 64) | random(),
            length: stored.len() as u32,
            digest: XxHash3_64::oneshot(stored),
        }
    }

    pub(super) fn names(&self, stored: &[u8]) -> bool {
        self.digest == XxHash3_64::oneshot(stored)
    }

    pub(super) fn has_same_content(&self, other: &Self) -> bool {
        (self.length, self.digest) == (other.length, other.digest)
    }
}

pub(super) enum Value<'a> {
    Inside(&'a [u8]),
    Outside(Reference),
}

impl<'a> Value<'a> {
    pub fn of(held: &'a [u8]) -> Result<Self, Damaged> {
        match held.split_last() {
            Some((&INSIDE, value)) => Ok(Self::Inside(value)),
            Some((&OUTSIDE, fields)) => {
                let (id, fields) = fields.split_first_chunk().ok_or(Damaged)?;
                let (length, digest) = fields.split_first_chunk().ok_or(Damaged)?;
                Ok(Self::Outside(Reference {
                    id: u128::from_le_bytes(*id),
                    length: u32::from_le_bytes(*length),
                    digest: u64::from_le_bytes(digest.try_into().or(Err(Damaged))?),
                }))
            }
            _ => Err(Damaged),
        }
    }

    pub fn is_outside(held: &[u8]) -> bool {
        held.last() == Some(&OUTSIDE)
    }

    /// Appends what a block holds for this value. Gives what is to be stored outside, if anything.
    pub fn hold(value: &[u8], codec: &mut Codec, held: &mut Vec<u8>) -> Option<(Reference, Vec<u8>)> {
        let (packing, mut stored) = (codec.packing, Vec::new());
        if value.len() > packing.short_value() {
            codec.compress(value, &mut stored);
        }
        if stored.len() <= packing.short_value() && value.len() <= packing.capacity() / 2 {
            held.extend_from_slice(value);
            held.push(INSIDE);
            return None;
        }
        let reference = Reference::new(&stored);
        held.extend(reference.id.to_le_bytes());
        held.extend(reference.length.to_le_bytes());
        held.extend(reference.digest.to_le_bytes());
        held.push(OUTSIDE);
        Some((reference, stored))
    }
}
