//! The models inside the binary.

const MODELS: [(&str, &str); 2] = [
    ("s4-fica", include_str!("../models/s4-fica.toml")),
    ("customer-master", include_str!("../models/customer-master.toml")),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    MODELS.iter().map(|(name, _)| *name)
}

pub fn text(name: &str) -> Option<&'static str> {
    MODELS.iter().find(|(known, _)| *known == name).map(|(_, text)| *text)
}
