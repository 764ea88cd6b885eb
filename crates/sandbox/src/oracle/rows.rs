//! One Loader row from one record.

use jiff::civil::Date;
use serde_json::{Value, json};

use super::dunning::Reasons;
use crate::utility::records::{
    Account, AccountId, Address, ItemId, Partner, Plan, Reason, Receivable, STANDARD_USAGE, Statistical,
};

fn text(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

fn money(item: &Receivable, units: i64) -> String {
    item.currency.decimal(units).to_string()
}

fn address_on(partner: &Partner, today: Date) -> Option<&Address> {
    partner.addresses.iter().filter(|address| address.validity.holds(today)).max_by_key(|address| {
        (
            address.usages.iter().any(|usage| usage.kind == STANDARD_USAGE && usage.validity.holds(today)),
            address.id,
        )
    })
}

pub(super) fn debtor(number: u64, partner: &Partner, today: Date) -> Value {
    let nowhere = Address::default();
    let address = address_on(partner, today).unwrap_or(&nowhere);
    let email = address.emails.iter().find(|email| email.default).or(address.emails.first());
    json!({
        "id": number.to_string(),
        "name": text(&partner.name),
        "care_of": text(&address.care_of),
        "street": text(format!("{} {}", address.street, address.house_number).trim()),
        "postal_code": text(&address.postal_code),
        "po_box": text(&address.po_box),
        "po_box_postal_code": text(&address.po_box_postal_code),
        "city": text(&address.city),
        "country": text(&address.country),
        "email": email.and_then(|email| text(&email.address)),
        "language": text(&partner.language),
        "blocked": partner.blocked,
    })
}

pub(super) fn account(id: AccountId, account: &Account) -> Value {
    json!({
        "id": id.to_string(),
        "debtor_id": id.partner.to_string(),
        "account_number": id.account.to_string(),
        "name": text(&account.name),
        "company_code": text(&account.company_code),
    })
}

fn status(item: &Receivable) -> &'static str {
    if item.is_open() {
        return if item.plan().is_some() { "in_installment_plan" } else { "open" };
    }
    match item
        .clearings()
        .max_by_key(|clearing| (clearing.date, clearing.document))
        .map(|latest| latest.reason)
    {
        Some(Reason::Payment) => "paid",
        Some(Reason::Reversal) => "reversed",
        Some(Reason::WriteOff | Reason::MassWriteOff) => "written_off",
        Some(Reason::Invoicing | Reason::Other) | None => "cleared",
    }
}

fn kind(item: &Receivable) -> &'static str {
    match item.statistical {
        _ if item.units() < 0 => "credit",
        Statistical::No => "receivable",
        Statistical::BudgetBilling => "budget_billing",
        Statistical::Deposit => "deposit",
        Statistical::Fee => "fee",
        Statistical::Interest => "interest",
        Statistical::Installment | Statistical::CollectiveBill => "statistical",
    }
}

pub(super) fn open_item(id: ItemId, item: &Receivable, reasons: &Reasons) -> Value {
    let (main_transaction, sub_transaction) = item.transactions();
    let terms = &item.leading().terms;
    json!({
        "id": id.to_string(),
        "debtor_id": item.account.partner.to_string(),
        "contract_account_id": item.account.to_string(),
        "company_code": text(&item.company_code),
        "reference": text(&item.reference),
        "text": text(&terms.text),
        "posting_date": item.posting_date,
        "due_date": terms.due_date,
        "deferred_until": item.open_subs().filter_map(|sub| sub.terms.deferred_until).max(),
        "currency": item.currency.code(),
        "amount": money(item, item.units()),
        "open_amount": money(item, item.open_units()),
        "status": status(item),
        "installment_plan_id": item.plan().map(|plan| plan.to_string()),
        "kind": kind(item),
        "main_transaction": main_transaction,
        "sub_transaction": sub_transaction,
        "dunning_blocked": !reasons.is_empty(),
        "dunning_block_reasons": reasons,
    })
}

pub(super) fn payments(id: ItemId, item: &Receivable) -> impl Iterator<Item = Value> {
    item.subs.iter().enumerate().filter_map(move |(number, sub)| {
        let clearing = sub.clearing.filter(|clearing| clearing.reason == Reason::Payment)?;
        Some(json!({
            "id": format!("{id}-{number}-{}", clearing.document),
            "item_id": id.to_string(),
            "debtor_id": item.account.partner.to_string(),
            "date": clearing.date,
            "currency": item.currency.code(),
            "amount": money(item, sub.units),
            "clearing_document": clearing.document.to_string(),
        }))
    })
}

/// `installments` come in key order, which the stable sort keeps among equal due dates.
pub(super) fn plan(number: u64, plan: &Plan, mut installments: Vec<&Receivable>, reasons: &Reasons) -> Value {
    installments.sort_by_key(|item| item.leading().terms.due_date);
    let installments: Vec<Value> = installments
        .into_iter()
        .map(|item| {
            json!({
                "due_date": item.leading().terms.due_date,
                "amount": money(item, item.units()),
                "open_amount": money(item, item.open_units()),
            })
        })
        .collect();
    json!({
        "id": number.to_string(),
        "debtor_id": plan.account.partner.to_string(),
        "contract_account_id": plan.account.to_string(),
        "currency": plan.currency.code(),
        "start_date": plan.start,
        "status": if plan.deactivated.is_some() { "deactivated" } else { "active" },
        "installments": installments,
        "dunning_blocked": !reasons.is_empty(),
        "dunning_block_reasons": reasons,
    })
}
