//! The API's messages in the words of the settings form.

use super::form::field_at;

/// Advice that speaks of a JSON document, and what it means for somebody who has a form.
const ADVICE: [(&str, &str); 7] = [
    ("set `allow_http` to true", "tick “Allow http:// addresses”"),
    ("null follows the live version", "leave it empty to follow the live version"),
    ("is required; add it", "is required"),
    ("leave it out", "leave it empty"),
    ("`delivery.method`", "the method"),
    ("`method`", "the method"),
    ("data handler", "handler"),
];

pub(super) fn in_form_words(message: &str) -> String {
    let message = ADVICE.iter().fold(message.to_owned(), |message, (api, form)| message.replace(api, form));
    let parts = message.split('`').enumerate().map(|(index, part)| {
        // A single word, such as `name`, may as well be a value.
        match field_at(part).filter(|_| part.contains(['.', '_'])) {
            _ if index % 2 == 0 => part.to_owned(),
            Some(field) => format!("“{}”", field.label),
            None => format!("`{part}`"),
        }
    });
    if message.matches('`').count().is_multiple_of(2) { parts.collect() } else { message }
}
