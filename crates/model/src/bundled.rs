//! The models inside the binary.

/// Each with its name, its text and its examples.
const MODELS: [(&str, &str, &str); 2] = [
    (
        "s4-fica",
        include_str!("../../../models/s4-fica.toml"),
        include_str!("../../../models/s4-fica.examples.toml"),
    ),
    (
        "customer-master",
        include_str!("../../../models/customer-master.toml"),
        include_str!("../../../models/customer-master.examples.toml"),
    ),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    MODELS.iter().map(|(name, ..)| *name)
}

pub fn text(name: &str) -> Option<&'static str> {
    MODELS.iter().find(|(known, ..)| *known == name).map(|(_, text, _)| *text)
}

/// The file of examples that the model passes, for [`Model::test`](crate::Model::test).
pub fn examples(name: &str) -> Option<&'static str> {
    MODELS.iter().find(|(known, ..)| *known == name).map(|(.., examples)| *examples)
}
