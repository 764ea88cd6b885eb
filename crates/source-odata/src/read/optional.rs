//! The fields that a service may lack.

use duebridge_engine::source::{Mode, Read};
use duebridge_model::{Need, RawField, RawType};

use super::phases::{Fetch, Place, odata};
use super::query::entity_query;
use crate::{Field, Metadata};

fn optional(raw: &RawType) -> impl Iterator<Item = &RawField> {
    raw.fields.iter().filter(|field| matches!(field.need, Need::Optional | Need::Expected))
}

/// SAP's names of all optional fields. An archived page may lack any of them.
pub(super) fn names(raw: &RawType) -> Vec<String> {
    optional(raw).map(|field| field.from.clone()).collect()
}

/// The fields with which a stored page is read.
pub(super) fn archived_fields(raw: &RawType) -> Vec<Field> {
    entity_query(raw, Fetch::Rows, &names(raw)).fields
}

pub(super) fn lacking(raw: &RawType, metadata: &Metadata) -> Vec<String> {
    names(raw).into_iter().filter(|name| !metadata.has_field(&odata(raw).set, name)).collect()
}

/// `$metadata` can be a megabyte, so a delta goes by what is known, as long as all is well.
pub(super) fn must_ask(read: &Read, place: &Place) -> bool {
    let is_known = read.run.mode == Mode::Delta
        && !read.run.after_failure
        && place.lacking.as_ref().is_some_and(|lacking| complaint(read.raw(), lacking).is_none());
    !is_known && optional(read.raw()).next().is_some()
}

/// The cause and the remedy, if rows depend on one of the lacking fields.
pub(super) fn complaint(raw: &RawType, lacking: &[String]) -> Option<String> {
    let expected: Vec<&RawField> =
        optional(raw).filter(|field| field.need == Need::Expected && lacking.contains(&field.from)).collect();
    let names: Vec<&str> = expected.iter().map(|field| field.from.as_str()).collect();
    Some(format!(
        "SAP's {} lacks {}, so the rows that depend on it are blocked as `unknown`. Have it added to the service, or, if \
         your system does not use it, say so in the variant: `raw.{}.fields.{}.unused = true`",
        odata(raw).set,
        names.join(", "),
        raw.name,
        expected.first()?.name
    ))
}
