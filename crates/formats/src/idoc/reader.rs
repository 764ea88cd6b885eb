//! Reads an IDoc's segments as a raw item.

use std::hash::Hasher;

use duebridge_model::{Model, RawField, RawKind, RawTypeId, Stamp, TypeList};
use jiff::tz::TimeZone;
use twox_hash::XxHash3_64;

use super::control::{Control, is_control};
use super::xml::{Element, Found, each_idoc};
use crate::cells::{Cell, CellBudget, Identity, Parsed, field_names, same_name, trim};
use crate::columns::{Columns, Conventions, Writer};
use crate::dates::DateOrder;
use crate::error::InputError;
use crate::numbers::DecimalMark;
use crate::text::Text;

pub fn read_idocs<E: From<InputError>>(
    text: &mut Text,
    model: &Model,
    zone: &TimeZone,
    mut each: impl FnMut(Parsed<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let conventions = Conventions {
        zone: zone.clone(),
        decimal_mark: Some(DecimalMark::Point),
        date_order: Some(DateOrder::DayFirst),
    };
    let columns: TypeList<RawTypeId, _> =
        model.raws.iter().map(|raw| Columns::new(&raw.fields, &conventions, Writer::Sap)).collect();
    each_idoc(text, |Found { line, start, source, parent, element }| {
        let control = Control::of(element);
        let mut stamp = Stamp::default();
        let mut identity = None;
        let content = control.full_number().and_then(|number| {
            identity = number.map(|number| Identity { number, content: fingerprint(element, &control) });
            if !control.get("TEST").is_empty() {
                return Err("the IDoc is marked as a test; send it without `TEST` if it is meant".into());
            }
            let raw_type = raw_type(model, &control, parent)?;
            let fields = &model.raws[raw_type].fields;
            stamp = control.stamp(zone)?;
            let cells = cells(element, fields, &mut CellBudget::default());
            if cells.iter().all(|cell| matches!(cell, Cell::Missing)) {
                return Err(format!("the IDoc has none of the segments {}", field_names(fields)));
            }
            Ok((raw_type, columns[raw_type].record(&cells)))
        });
        each(Parsed { line, start, source, content, stamp, identity })
    })
}

fn raw_type(model: &Model, control: &Control<'_>, root: &str) -> Result<RawTypeId, String> {
    let named = |idoc_type: &str| {
        let bare = idoc_type.trim_end_matches(|c: char| c.is_ascii_digit());
        // The number has two digits, and a name such as `ZFI2` may end in one of its own.
        let two_less = idoc_type.get(..idoc_type.len().saturating_sub(2).max(bare.len())).unwrap_or(bare);
        let find = |name| model.raws.find(|raw| raw.idoc && same_name(&raw.name, name));
        [idoc_type, two_less, bare].into_iter().find_map(find)
    };
    let (stated, found) = match control.get("IDOCTYP") {
        // Middleware names the root `MESTYP.IDOCTYP`, and perhaps adds the extension.
        "" => (root, root.split('.').chain([control.get("MESTYP")]).find_map(named)),
        stated => (stated, named(stated)),
    };
    found.ok_or_else(|| match stated.trim_end_matches(|c: char| c.is_ascii_digit()) {
        "" => "the IDoc names no type; give it an `IDOCTYP`, or a root element such as `DEBMAS07`".into(),
        bare => format!(
            "the model has no IDoc type `{bare:.40}`; add it as a raw type with `idoc = true`, and send this again"
        ),
    })
}

/// A hash of the segments and the time. It ignores the rest of the control record and the layout, which middleware
/// may write anew.
fn fingerprint(idoc: Element<'_>, control: &Control<'_>) -> u64 {
    fn add(element: Element<'_>, hasher: &mut XxHash3_64) {
        let is_segment = element.children().next().is_some();
        let text = if is_segment { "" } else { trim(element.text()) };
        if is_segment || !text.is_empty() {
            [element.name(), "\0", text, "\0"].iter().for_each(|part| hasher.write(part.as_bytes()));
            element.children().for_each(|child| add(child, hasher));
            hasher.write(&[1]);
        }
    }
    let mut hasher = XxHash3_64::new();
    idoc.children().filter(|child| !is_control(child)).for_each(|segment| add(segment, &mut hasher));
    if let Ok(Some(time)) = control.time(&TimeZone::UTC) {
        hasher.write(&time.as_microsecond().to_le_bytes());
    }
    hasher.finish()
}

/// Whether `name` is that of a definition of the segment type: `E2KNA1M005` is version 5 of `E1KNA1M`, and
/// `/ABC/FEE001` version 1 of `/ABC/FEE`.
fn is_definition_of(segment_type: &str, name: &str) -> bool {
    let Some((stem, version)) = name.split_at_checked(segment_type.len()) else { return false };
    let digit_at = segment_type.rfind('/').map_or(0, |slash| slash + 1) + 1;
    let agrees = |(at, (ours, theirs)): (usize, (u8, u8))| {
        ours.eq_ignore_ascii_case(&theirs) || (at, ours, theirs) == (digit_at, b'1', b'2')
    };
    // `E1EDK01` must not pass for a version of some `E1ED`.
    let is_renamed = segment_type.starts_with('/') || !stem.eq_ignore_ascii_case(segment_type);
    matches!(version.as_bytes(), [] | [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9'])
        && is_renamed
        && segment_type.bytes().zip(stem.bytes()).enumerate().all(agrees)
}

fn cells<'a>(segment: Element<'a>, fields: &[RawField], budget: &mut CellBudget) -> Vec<Cell<'a>> {
    let mut cells = vec![Cell::Missing; fields.len()];
    for child in segment.children() {
        let defines = |field: &RawField| {
            matches!(field.kind, RawKind::Nested { .. }) && is_definition_of(&field.from, child.name())
        };
        let exact = fields.iter().position(|field| field.from.eq_ignore_ascii_case(child.name()));
        let Some(index) = exact.or_else(|| fields.iter().position(defines)) else { continue };
        match (&fields[index].kind, &mut cells[index]) {
            (RawKind::Nested { fields, .. }, cell) => match (budget.take_record(fields), cell) {
                (Err(spent), cell) => *cell = spent,
                (Ok(()), Cell::Rows(rows)) => rows.push(self::cells(child, fields, budget)),
                (Ok(()), cell) => *cell = Cell::Rows(vec![self::cells(child, fields, budget)]),
            },
            (_, cell) if child.children().next().is_some() => {
                *cell = Cell::Unreadable("is a segment, not a field")
            }
            (_, cell @ Cell::Missing) => {
                *cell = match trim(child.text()) {
                    "" => Cell::Missing,
                    "/" => Cell::Keep,
                    text => Cell::Text(text.into()),
                }
            }
            (_, cell) => *cell = Cell::Unreadable("stands twice in one segment"),
        }
    }
    cells
}
