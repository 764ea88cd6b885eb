//! What a row must look like, taken by itself.

use jiff::civil::Date;
use rust_decimal::Decimal;
use serde_json::{Map, Value};

use super::options::Strictness;

pub(super) type Fields = Map<String, Value>;

/// A field that names a parent, the parent's object, and the code for one that is not there.
pub(super) type Reference = (&'static str, &'static str, &'static str);

const DEBTOR: Reference = ("debtor_id", "debtors", "unknown_debtor");
const ACCOUNT: Reference = ("contract_account_id", "contract_accounts", "unknown_contract_account");
const ITEM: Reference = ("item_id", "open_items", "unknown_item");

pub(super) fn references(object: &str) -> &'static [Reference] {
    match object {
        "contract_accounts" => &[DEBTOR],
        "open_items" | "installment_plans" => &[DEBTOR, ACCOUNT],
        "payments" => &[ITEM, DEBTOR],
        _ => &[],
    }
}

fn required(object: &str, strictness: Strictness) -> &'static [&'static str] {
    match (object, strictness) {
        (_, Strictness::AcceptsPartial) => &[],
        ("debtors", Strictness::Standard) => &["name"],
        ("debtors", _) => &["name", "postal_code", "city", "country"],
        ("contract_accounts", _) => &["debtor_id", "account_number"],
        ("open_items", _) => &["debtor_id", "company_code", "currency", "amount", "open_amount", "status"],
        ("payments", _) => &["item_id", "debtor_id", "date", "currency", "amount"],
        ("installment_plans", _) => &["debtor_id", "currency", "status", "installments"],
        _ => &[],
    }
}

pub(super) fn missing_field(object: &str, row: &Fields, strictness: Strictness) -> Option<&'static str> {
    required(object, strictness).iter().copied().find(|field| row.get(*field).is_none_or(Value::is_null))
}

pub(super) fn amount(value: &Value) -> Option<Decimal> {
    Decimal::from_str_exact(value.as_str()?).ok()
}

/// The first field whose value has the wrong form, and the form it needs. Unknown fields pass.
pub(super) fn malformed_field(row: &Fields) -> Option<(&str, &'static str)> {
    row.iter().filter(|(_, value)| !value.is_null()).find_map(|(field, value)| {
        let (sound, form) = match field.as_str() {
            _ if value.as_str() == Some("") => (false, "null when it is empty"),
            "amount" | "open_amount" | "credit_limit" => (amount(value).is_some(), "a decimal in a string"),
            "date" | "posting_date" | "due_date" | "deferred_until" | "start_date" | "customer_since" => {
                let is_date = |text: &str| text.len() == "YYYY-MM-DD".len() && text.parse::<Date>().is_ok();
                (value.as_str().is_some_and(is_date), "a date as YYYY-MM-DD")
            }
            "blocked" | "dunning_blocked" => (value.is_boolean(), "true or false"),
            "debtor_id" | "contract_account_id" | "item_id" | "installment_plan_id" => {
                (value.is_string(), "a string")
            }
            "installments" => {
                let is_sound =
                    |entry: &Value| entry.as_object().is_some_and(|entry| malformed_field(entry).is_none());
                (
                    value.as_array().is_some_and(|list| list.iter().all(is_sound)),
                    "a list of dates and amounts",
                )
            }
            _ => (true, ""),
        };
        (!sound).then_some((field.as_str(), form))
    })
}
