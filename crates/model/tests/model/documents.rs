//! Snapshots that several raw items make together.

use duebridge_model::{Mapper, Model, NoLookups, RawTypeId, Record, Renderer, Unreadable, Update, Value};

use crate::{TODAY, compile, decimal, fold, load, record, rows};

fn sub_item(model: &Model, number: &str, odd: &[(&str, Value)]) -> (RawTypeId, Record) {
    let usual = [
        ("CADocumentNumber", Value::text("0001")),
        ("CABPItemNumber", Value::text("1")),
        ("CASubItemNumber", Value::text(number)),
        ("BusinessPartner", Value::text("7")),
        ("TransactionCurrency", Value::text("EUR")),
        ("CAAmountInTransactionCurrency", decimal("50")),
    ];
    let raw = model.raw("item").unwrap();
    (raw, record(model, raw, &[&usual, odd].concat()))
}

fn open_items(model: &Model, mut updates: Vec<Update>) -> Vec<Result<serde_json::Value, String>> {
    updates.retain(|update| Some(update.item_type) == model.item("document"));
    rows(model, model.row("open_items").unwrap(), &fold(updates))
}

#[test]
fn a_sub_item_that_cannot_be_mapped_never_just_drops_out_of_the_sum() {
    let model = compile("extends = 's4-fica'");
    let good = sub_item(&model, "0", &[]);
    for odd in [
        vec![("CASubItemNumber", Value::bad("unreadable"))],
        vec![("CASubstituteDocumentCategory", Value::bad("unreadable"))],
        vec![
            ("CASubstituteDocumentCategory", Value::text("R")),
            ("CASubstituteDocumentNumber", Value::text("9\u{0}9")),
        ],
    ] {
        let bad = sub_item(&model, "1", &odd);
        for raws in [[good.clone(), bad.clone()], [bad, good.clone()]] {
            let mut updates = load(&model, 1, &raws);
            let spoiled = open_items(&model, updates.clone());
            assert!(
                matches!(&spoiled[..], [Err(reason)] if reason.starts_with("unreadable_id")),
                "{spoiled:?}"
            );

            updates.extend(load(&model, 2, &[good.clone(), sub_item(&model, "1", &[])]));
            assert_eq!(open_items(&model, updates).remove(0).unwrap()["amount"], "100.00");
        }
    }
}

#[test]
fn a_vanished_document_has_no_rows_also_where_a_let_gives_its_key() {
    let model = compile(
        "extends = 's4-fica'\nitems.document.from.item = { let.it = 'unpad(CADocumentNumber)', key = ['it'] }",
    );
    let (raw, row) = sub_item(&model, "0", &[]);
    let mut updates = load(&model, 1, &[(raw, row.clone())]);
    assert_eq!(open_items(&model, updates.clone()).len(), 1);
    Mapper::new(&model, 2, 2, TODAY, Unreadable::Store).vanish(raw, &row, &mut updates);
    assert_eq!(open_items(&model, updates), []);
}

#[test]
fn an_open_item_names_its_parents_and_its_balance() {
    let model = compile("extends = 's4-fica'");
    let item = fold(load(&model, 1, &[sub_item(&model, "0", &[]), sub_item(&model, "1", &[])]));
    let mut renderer = Renderer::new(&model, TODAY);
    assert!(!renderer.concerns(model.row("payments").unwrap(), "1", &item));
    let rendered = renderer.render(model.row("open_items").unwrap(), "1", &item, &mut NoLookups);
    let ready = rendered.rows[0].content.as_ref().unwrap();
    assert_eq!(ready.parents, ["7", ""]);
    assert_eq!((ready.keep, ready.balance.as_ref().unwrap().amount), (false, 100.into()));
}

#[test]
fn a_balance_that_cannot_be_computed_is_not_zero() {
    let model = compile("extends = 's4-fica'\nrows.open_items.balance.amount = 'divide(amount, 0, 2)'");
    let rows = open_items(&model, load(&model, 1, &[sub_item(&model, "0", &[])]));
    assert!(rows[0].as_ref().unwrap_err().starts_with("unreadable_balance"));
}
