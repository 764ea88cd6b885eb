//! What the engine remembers of each row at each target.

use compact_str::CompactString;
use duebridge_model::Balance;
use duebridge_model::codec::{Damaged, Reader, put_decimal, put_number, put_signed, put_text};
use jiff::Timestamp;
use serde::Serialize;

use crate::tally::{Counted, Outcome, Sources};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct RowState {
    pub id: CompactString,
    /// The version that the target last accepted.
    pub accepted: Option<Accepted>,
    /// The target may hold anything, so the row is sent even if it equals what was accepted.
    pub unknown: bool,
    /// The item no longer gives it, and it is to be deleted.
    pub removing: bool,
    /// The item no longer gives it, but it stays at the target.
    pub left: bool,
    pub trouble: Option<Box<Trouble>>,
    /// As last sent: an id for each parent of its row type, perhaps empty.
    pub parents: Vec<CompactString>,
    /// It was in a batch that was given up after 500s.
    pub(crate) suspect: bool,
    /// Its id is in the index of accepted parents.
    pub(crate) listed: bool,
    /// The guard against mass removal has let its delete pass.
    pub(crate) allowed: bool,
    pub(crate) counted: Counted,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Accepted {
    pub(crate) hash: u64,
    pub(crate) keep: bool,
    pub balance: Option<Balance>,
}

/// Why the target does not have a row's current state.
#[derive(Debug, Clone, PartialEq)]
pub struct Trouble {
    pub kind: TroubleKind,
    /// Safe to report anywhere.
    pub code: String,
    /// For a rejection, the target's own words, which may hold a debtor's details.
    pub message: String,
    pub since: Timestamp,
    /// The object and id of the parent that it waits for.
    pub parent: Option<(String, String)>,
    /// What the row would add to the open total if it went through.
    pub balance: Option<Balance>,
    /// Of the rejected version.
    pub(crate) hash: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TroubleKind {
    Unmappable,
    Rejected,
    /// For completeness, a parent, or its children's deletes.
    Held,
    MassRemoval,
    /// It changed after a target that can only create had taken it.
    Conflict,
}

const KINDS: [TroubleKind; 5] = [
    TroubleKind::Unmappable,
    TroubleKind::Rejected,
    TroubleKind::Held,
    TroubleKind::MassRemoval,
    TroubleKind::Conflict,
];
const OUTCOMES: [Outcome; 4] = [Outcome::None, Outcome::Stored, Outcome::Unchanged, Outcome::Troubled];

impl Trouble {
    pub(crate) fn new(
        kind: TroubleKind,
        code: impl Into<String>,
        message: impl Into<String>,
        since: Timestamp,
    ) -> Self {
        Self { kind, code: code.into(), message: message.into(), since, parent: None, balance: None, hash: 0 }
    }
}

impl RowState {
    /// Whether the target has, or may have, some version of it.
    pub fn at_target(&self) -> bool {
        self.accepted.is_some() || self.unknown
    }

    /// Whether this JSON is the version that the target last accepted.
    pub fn is_accepted_as(&self, json: &[u8]) -> bool {
        self.accepted.as_ref().is_some_and(|accepted| accepted.hash == xxhash_rust::xxh3::xxh3_64(json))
    }

    pub fn balance(&self) -> Option<&Balance> {
        self.accepted.as_ref()?.balance.as_ref()
    }

    pub(crate) fn trouble_kind(&self) -> Option<TroubleKind> {
        self.trouble.as_ref().map(|trouble| trouble.kind)
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        put_text(&self.id, out);
        let keep = self.accepted.as_ref().is_some_and(|accepted| accepted.keep);
        let flags = [self.accepted.is_some(), keep, self.listed, self.unknown, self.trouble.is_some()];
        let flags = flags.into_iter().chain([self.removing, self.left, self.suspect, self.allowed]);
        put_number(flags.enumerate().map(|(bit, set)| u64::from(set) << bit).sum(), out);
        let Counted { pass, outcome, sources } = self.counted;
        for number in [pass, outcome as u64, sources.read, sources.in_window, self.parents.len() as u64] {
            put_number(number, out);
        }
        self.parents.iter().for_each(|parent| put_text(parent, out));
        if let Some(accepted) = &self.accepted {
            put_version(accepted.hash, accepted.balance.as_ref(), out);
        }
        if let Some(trouble) = &self.trouble {
            out.push(trouble.kind as u8);
            let (object, id) = trouble.parent.clone().unwrap_or_default();
            [&trouble.code, &trouble.message, &object, &id].into_iter().for_each(|text| put_text(text, out));
            put_signed(trouble.since.as_second(), out);
            put_version(trouble.hash, trouble.balance.as_ref(), out);
        }
    }

    pub(crate) fn decode(reader: &mut Reader<'_>) -> Result<Self, Damaged> {
        let (id, flags) = (reader.text()?.into(), reader.number()?);
        let [accepted, keep, listed, unknown, troubled, removing, left, suspect, allowed] =
            std::array::from_fn(|bit| flags >> bit & 1 == 1);
        let (pass, outcome) = (reader.number()?, *OUTCOMES.get(usize::from(reader.byte()?)).ok_or(Damaged)?);
        let counted = Counted {
            pass,
            outcome,
            sources: Sources { read: reader.number()?, in_window: reader.number()? },
        };
        let mut state =
            Self { id, unknown, removing, left, suspect, listed, allowed, counted, ..Self::default() };
        let parents = reader.count()?;
        state.parents.reserve_exact(parents);
        for _ in 0..parents {
            state.parents.push(reader.text()?.into());
        }
        if accepted {
            let (hash, balance) = version(reader)?;
            state.accepted = Some(Accepted { hash, keep, balance });
        }
        if troubled {
            let kind = *KINDS.get(usize::from(reader.byte()?)).ok_or(Damaged)?;
            let (code, message, object, id) =
                (reader.text()?, reader.text()?, reader.text()?, reader.text()?);
            let mut trouble = Trouble::new(
                kind,
                code,
                message,
                Timestamp::from_second(reader.signed()?).map_err(|_| Damaged)?,
            );
            trouble.parent = (!object.is_empty()).then(|| (object.to_owned(), id.to_owned()));
            (trouble.hash, trouble.balance) = version(reader)?;
            state.trouble = Some(Box::new(trouble));
        }
        Ok(state)
    }
}

fn put_version(hash: u64, balance: Option<&Balance>, out: &mut Vec<u8>) {
    out.extend_from_slice(&hash.to_le_bytes());
    out.push(balance.is_some().into());
    if let Some(balance) = balance {
        put_text(&balance.group, out);
        put_text(&balance.currency, out);
        put_decimal(balance.amount, out);
    }
}

fn version(reader: &mut Reader<'_>) -> Result<(u64, Option<Balance>), Damaged> {
    let hash = u64::from_le_bytes(reader.bytes(8)?.try_into().map_err(|_| Damaged)?);
    let balance = match reader.byte()? {
        0 => None,
        _ => Some(Balance {
            group: reader.text()?.into(),
            currency: reader.text()?.into(),
            amount: reader.decimal()?,
        }),
    };
    Ok((hash, balance))
}

/// The rows of one item and row type, in the order of their ids.
#[derive(Debug, Default)]
pub(crate) struct Ledger {
    pub rows: Vec<RowState>,
    /// Whether it stood in the indexes of troubled and of removing items when it was read.
    pub indexed: [bool; 2],
}

impl Ledger {
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Damaged> {
        let (mut reader, mut ledger) =
            (Reader::new(bytes), Self { rows: Vec::with_capacity(1), ..Self::default() });
        while !reader.rest().is_empty() {
            ledger.rows.push(RowState::decode(&mut reader)?);
        }
        ledger.indexed = ledger.indexes();
        Ok(ledger)
    }

    pub(crate) fn indexes(&self) -> [bool; 2] {
        [self.rows.iter().any(|row| row.trouble.is_some()), self.rows.iter().any(|row| row.removing)]
    }

    fn position(&self, id: &str) -> Result<usize, usize> {
        self.rows.binary_search_by(|row| row.id.as_str().cmp(id))
    }

    pub(crate) fn get(&self, id: &str) -> Option<&RowState> {
        self.position(id).ok().map(|index| &self.rows[index])
    }

    /// The row's state, which is added if it has none.
    pub(crate) fn entry(&mut self, id: &str) -> &mut RowState {
        let index = self.position(id).unwrap_or_else(|index| {
            if self.rows.is_empty() {
                self.rows.reserve_exact(1);
            }
            self.rows.insert(index, RowState { id: id.into(), ..RowState::default() });
            index
        });
        &mut self.rows[index]
    }
}
