//! A row state's stored form.

use compact_str::CompactString;
use duebridge_model::Balance;
use duebridge_model::codec::{Damaged, Reader, put_decimal, put_number, put_signed, put_text};
use jiff::Timestamp;
use rust_decimal::Decimal;

use super::row::{AcceptedVersion, Ledger, OpenVersion, RowError, RowErrorKind, RowState};
use super::row::{Counted, RowOutcome, Sources};

const ACCEPTED: u64 = 1;
const KEEP: u64 = 1 << 1;
const LISTED: u64 = 1 << 2;
const UNKNOWN: u64 = 1 << 3;
const HAS_ERROR: u64 = 1 << 4;
const REMOVING: u64 = 1 << 5;
const RETAINED: u64 = 1 << 6;
const SUSPECT: u64 = 1 << 7;
const ALLOWED: u64 = 1 << 8;
const OPEN: u64 = 1 << 9;
const MISSING: u64 = 1 << 10;
const STALE_NOTICE: u64 = 1 << 11;

const KINDS: [RowErrorKind; 5] = [
    RowErrorKind::Unmappable,
    RowErrorKind::Rejected,
    RowErrorKind::Held,
    RowErrorKind::MassRemoval,
    RowErrorKind::Conflict,
];
const OUTCOMES: [RowOutcome; 6] = [
    RowOutcome::None,
    RowOutcome::Stored,
    RowOutcome::Unchanged,
    RowOutcome::Failed,
    RowOutcome::Refreshed,
    RowOutcome::Withheld,
];

impl Ledger {
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Damaged> {
        let mut reader = Reader::new(bytes);
        let mut ledger = Self { rows: Vec::with_capacity(1), ..Self::default() };
        while !reader.rest().is_empty() {
            ledger.rows.push(StoredRow::read(&mut reader)?.state()?);
        }
        ledger.indexed = ledger.indexes();
        Ok(ledger)
    }
}

impl RowState {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        put_text(&self.id, out);
        let flag = |set: bool, flag: u64| u64::from(set) * flag;
        let flags = self.accepted.as_ref().map_or(0, |accepted| ACCEPTED | flag(accepted.keep, KEEP))
            | flag(self.listed, LISTED)
            | flag(self.unknown, UNKNOWN)
            | flag(self.error.is_some(), HAS_ERROR)
            | flag(self.removing, REMOVING)
            | flag(self.retained, RETAINED)
            | flag(self.suspect, SUSPECT)
            | flag(self.allowed, ALLOWED)
            | flag(self.open.is_some(), OPEN)
            | flag(self.missing, MISSING)
            | flag(self.stale_notice, STALE_NOTICE);
        let Counted { pass, outcome, sources } = self.counted;
        for number in
            [flags, pass, outcome as u64, sources.read, sources.in_window, self.parents.len() as u64]
        {
            put_number(number, out);
        }
        self.parents.iter().for_each(|parent| put_text(parent, out));
        if let Some(accepted) = &self.accepted {
            put_version(accepted.hash, accepted.balance.as_ref(), out);
        }
        if let Some(open) = &self.open {
            put_text(&open.reasons, out);
            put_number(open.json.len() as u64, out);
            out.extend_from_slice(&open.json);
        }
        if let Some(error) = &self.error {
            out.push(error.kind as u8);
            let (object, id) = error.parent.clone().unwrap_or_default();
            [&error.code, &error.message, &object, &id].into_iter().for_each(|text| put_text(text, out));
            put_signed(error.since.as_second(), out);
            put_version(error.hash, error.balance.as_ref(), out);
        }
    }
}

#[inline(always)]
fn put_version(hash: u64, balance: Option<&Balance>, out: &mut Vec<u8>) {
    out.extend_from_slice(&hash.to_le_bytes());
    out.push(balance.is_some().into());
    if let Some(balance) = balance {
        put_text(&balance.group, out);
        put_text(&balance.currency, out);
        put_decimal(balance.amount, out);
    }
}

/// A row's state, read where it stands. Summing or copying it needs none of its texts.
pub(crate) struct StoredRow<'a> {
    /// All of it.
    pub bytes: &'a [u8],
    pub counted: Counted,
    /// Of the accepted version.
    pub balance: Option<StoredBalance<'a>>,
    pub error: Option<Box<RowError>>,
    /// The reasons and the JSON of its open version.
    pub open: Option<(&'a [u8], &'a [u8])>,
    id: &'a [u8],
    flags: u64,
    /// Their number, then each.
    parents: &'a [u8],
    hash: u64,
}

pub(crate) struct StoredBalance<'a> {
    pub group: &'a [u8],
    pub currency: &'a [u8],
    pub amount: Decimal,
}

impl<'a> StoredRow<'a> {
    #[inline(always)]
    pub(crate) fn read(reader: &mut Reader<'a>) -> Result<Self, Damaged> {
        let start = reader.rest();
        let (id, flags, pass) = (reader.counted_bytes()?, reader.number()?, reader.number()?);
        let outcome = *OUTCOMES.get(usize::from(reader.byte()?)).ok_or(Damaged)?;
        let sources = Sources { read: reader.number()?, in_window: reader.number()? };
        let parents = reader.rest();
        for _ in 0..reader.count()? {
            reader.counted_bytes()?;
        }
        let (hash, balance) = if flags & ACCEPTED == 0 { (0, None) } else { version(reader)? };
        let open =
            if flags & OPEN == 0 { None } else { Some((reader.counted_bytes()?, reader.counted_bytes()?)) };
        let mut error = None;
        if flags & HAS_ERROR != 0 {
            // With a reader of its own, so that this one can stay in registers.
            let mut rest = Reader::new(reader.rest());
            error = Some(read_error(&mut rest)?);
            *reader = Reader::new(rest.rest());
        }
        let bytes = &start[..start.len() - reader.rest().len()];
        Ok(Self {
            bytes,
            counted: Counted { pass, outcome, sources },
            balance,
            error,
            open,
            id,
            flags,
            parents,
            hash,
        })
    }

    /// Whether it says no more than that the target has accepted it in this pass.
    pub(crate) fn is_just_stored(&self, pass: u64) -> bool {
        self.flags & !(KEEP | OPEN) == ACCEPTED
            && (self.counted.pass, self.counted.outcome) == (pass, RowOutcome::Stored)
    }

    pub(crate) fn state(&self) -> Result<RowState, Damaged> {
        let (mut reader, is) = (Reader::new(self.parents), |flag: u64| self.flags & flag != 0);
        let count = reader.count()?;
        let mut parents = Vec::with_capacity(count);
        for _ in 0..count {
            parents.push(reader.text()?.into());
        }
        let balance = self.balance.as_ref().map(StoredBalance::balance).transpose()?;
        let open = match self.open {
            Some((reasons, json)) => {
                Some(Box::new(OpenVersion { reasons: text(reasons)?, json: json.into() }))
            }
            None => None,
        };
        Ok(RowState {
            open,
            missing: is(MISSING),
            stale_notice: is(STALE_NOTICE),
            id: text(self.id)?,
            accepted: is(ACCEPTED).then_some(AcceptedVersion { hash: self.hash, keep: is(KEEP), balance }),
            unknown: is(UNKNOWN),
            removing: is(REMOVING),
            retained: is(RETAINED),
            error: self.error.clone(),
            parents,
            suspect: is(SUSPECT),
            listed: is(LISTED),
            allowed: is(ALLOWED),
            counted: self.counted,
        })
    }
}

impl StoredBalance<'_> {
    pub(crate) fn balance(&self) -> Result<Balance, Damaged> {
        Ok(Balance { group: text(self.group)?, currency: text(self.currency)?, amount: self.amount })
    }
}

fn text(bytes: &[u8]) -> Result<CompactString, Damaged> {
    CompactString::from_utf8(bytes).map_err(|_| Damaged)
}

#[inline(always)]
fn version<'a>(reader: &mut Reader<'a>) -> Result<(u64, Option<StoredBalance<'a>>), Damaged> {
    let hash = u64::from_le_bytes(reader.bytes(8)?.try_into().map_err(|_| Damaged)?);
    if reader.byte()? == 0 {
        return Ok((hash, None));
    }
    let (group, currency) = (reader.counted_bytes()?, reader.counted_bytes()?);
    Ok((hash, Some(StoredBalance { group, currency, amount: reader.decimal()? })))
}

#[cold]
fn read_error(reader: &mut Reader<'_>) -> Result<Box<RowError>, Damaged> {
    let kind = *KINDS.get(usize::from(reader.byte()?)).ok_or(Damaged)?;
    let (code, message, object, id) = (reader.text()?, reader.text()?, reader.text()?, reader.text()?);
    let since = Timestamp::from_second(reader.signed()?).map_err(|_| Damaged)?;
    let (hash, balance) = version(reader)?;
    Ok(Box::new(RowError {
        parent: (!object.is_empty()).then(|| (object.to_owned(), id.to_owned())),
        balance: balance.as_ref().map(StoredBalance::balance).transpose()?,
        hash,
        ..RowError::new(kind, code, message, since)
    }))
}
