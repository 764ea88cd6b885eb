//! Blocking, the days on which a row changes, and what a variant can say about its sources.

use duebridge_model::{Model, NoLookups, Renderer, TypeId, Value};
use jiff::civil::{Date, date};

use crate::{TODAY, compile, fold, load, record, with_field};

fn passes(variant: &str) {
    let text = format!(
        "extends = 's4-fica'\n{variant}\n\
         [example_defaults]\n\
         partner = {{ BusinessPartner = '7' }}\n\
         account = {{ BusinessPartner = '7', ContractAccount = '8' }}\n\
         item = {{ BusinessPartner = '7', ContractAccount = '8', CADocumentNumber = '1', CABPItemNumber = '1', \
         TransactionCurrency = 'EUR', CAAmountInTransactionCurrency = 5 }}"
    );
    let results = compile(&text).test("variant", &text).unwrap();
    assert_eq!(results.iter().map(|result| result.differences.len()).collect::<Vec<_>>(), [0], "{results:?}");
}

#[test]
fn a_variants_own_flag_adds_a_reason_and_switches_none_off() {
    passes(
        r#"rows.open_items.fields.dunning_blocked = "lead.CABPItemText == 'x'"
        [[examples]]
        name = "both count"
        load = { partner = [{}], account = [{}], item = [{ CABPItemText = "x" }, { CABPItemNumber = "2", CAPaymentMethod = "E" }] }
        rows.open_items = [
          { id = "1-1", dunning_blocked = true, dunning_block_reasons = ["custom"] },
          { id = "1-2", dunning_blocked = true, dunning_block_reasons = ["direct_debit"] },
        ]"#,
    );
    let error = Model::compile("v", "extends = 's4-fica'\nrows.open_items.fields.dunning_blocked = false")
        .unwrap_err();
    assert!(error.message.contains("give `flag` the name of yours"), "{error}");
}

#[test]
fn an_unused_source_is_not_read_and_blocks_nothing() {
    let unused = "raw.lock.unused = true\nraw.partner.unused = true\nraw.account.unused = true";
    passes(&format!(
        "{unused}\n[[examples]]\nname = 'free'\nunreadable = ['lock']\nload.item = [{{}}]\n\
         rows.open_items = [{{ id = '1-1', dunning_blocked = false }}]"
    ));
    assert_eq!(reads(unused), ["plan", "item"]);
}

fn reads(variant: &str) -> Vec<String> {
    let model = compile(&format!("extends = 's4-fica'\n{variant}"));
    model.rows[model.row("open_items").unwrap()]
        .reads
        .iter()
        .map(|&raw| model.raws[raw].name.clone())
        .collect()
}

#[test]
fn a_variant_that_lists_its_reads_still_reads_what_blocks() {
    assert_eq!(reads("rows.open_items.reads = ['item']"), ["account", "partner", "lock", "item"]);
}

#[test]
fn a_reason_can_be_added_to_a_finished_row() {
    let model = compile("extends = 's4-fica'");
    let blocking = model.rows[model.row("open_items").unwrap()].blocking.as_ref().unwrap();
    let row = br#"{"id":"1","dunning_blocked":false,"dunning_block_reasons":["unknown"],"amount":"1.10"}"#;
    let stale = blocking.with_reason(row, "stale").unwrap();
    let expected =
        r#"{"id":"1","dunning_blocked":true,"dunning_block_reasons":["stale","unknown"],"amount":"1.10"}"#;
    assert_eq!(String::from_utf8_lossy(&stale), expected);
    assert_eq!(blocking.with_reason(&stale, "stale"), Some(stale));
}

#[test]
fn the_key_fields_behind_an_items_key_name_a_document() {
    let model = compile(
        "extends = 's4-fica'\nraw.item.odata.key = ['CompanyCode', 'CADocumentNumber', 'CABPItemNumber']",
    );
    assert_eq!(model.raws[model.raw("item").unwrap()].odata.as_ref().unwrap().document, 2);
}

/// The row's JSON on that day, and the day on which it says that it changes.
fn on(model: &Model, today: Date) -> (Vec<u8>, Option<Date>) {
    let item =
        fold(load(model, 1, &[(TypeId::at(0), record(model, TypeId::at(0), &[("no", Value::text("1"))]))]));
    let mut renderer = Renderer::new(model, today);
    let rendered = renderer.render(TypeId::at(0), "1", &item, &mut NoLookups);
    (rendered.json.clone(), rendered.next_change)
}

#[test]
fn a_row_names_the_very_day_on_which_today_changes_it() {
    let day = "date('2026-04-03')";
    let compared = ["<", "<=", ">", ">=", "==", "!="]
        .into_iter()
        .flat_map(|operator| [format!("today() {operator} {day}"), format!("{day} {operator} today()")]);
    let others = [
        format!("between(today(), {day}, date('2026-04-05'))"),
        format!("between(today(), null, {day})"),
        "between(today(), null, date('9999-12-31'))".to_owned(),
        format!("days_between({day}, today())"),
    ];
    for expression in compared.chain(others) {
        let model = compile(&with_field(&expression));
        let days = || TODAY.series(jiff::Span::new().days(1)).take_while(|day| *day < date(2026, 4, 12));
        for today in days().take(9) {
            let (row, named) = on(&model, today);
            let actual = days().find(|&later| later > today && on(&model, later).0 != row);
            assert_eq!(named, actual, "{expression} on {today}");
        }
    }
}
