//! How some fields are written in JSON.

use serde::{Deserialize, Deserializer, Serializer};

/// A draft's text that is not filled in yet is null on the wire.
pub(crate) fn empty_as_null<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    if text.is_empty() { serializer.serialize_none() } else { serializer.serialize_str(text) }
}

pub(crate) fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Writes 60 as `60`, not `60.0`, so that a record reads back as it was sent.
pub(crate) fn shortest_number<S: Serializer>(
    number: &(impl Into<Option<f64>> + Copy),
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match (*number).into() {
        None => serializer.serialize_none(),
        Some(number) if number.fract() == 0.0 => serializer.serialize_i64(number as i64),
        Some(number) => serializer.serialize_f64(number),
    }
}

/// A setting that has its default is left out, since an agent of an earlier release refuses fields that it does not know.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
