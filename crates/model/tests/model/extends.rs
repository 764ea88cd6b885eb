use crate::{SMALL, compile};

const VARIANT: &str = r#"
extends = "s4-fica"
constants.payment_reasons = ["01", "08"]
constants.strict = false
raw.item.odata.set = "ZItem"
raw.item.fields.CABPItemText = { from = "ZZ_Text" }
rows.installment_plans = false
rows.open_items.fields.reference = false
rows.open_items.fields.parts = "count"
rows.open_items.let.lead = "count > 1 ? group.last() : group.first()"
rows.open_items.let.count = "size(group)"
"#;

#[test]
fn a_variant_changes_adds_and_takes_out() {
    let model = compile(VARIANT);
    let item = &model.raws[model.raw("item").unwrap()];
    let odata = item.odata.as_ref().unwrap();
    assert_eq!((&*odata.set, odata.version), ("ZItem", 4));
    assert!(item.fields.iter().any(|field| field.name == "CABPItemText" && field.from == "ZZ_Text"));
    assert_eq!(model.row("installment_plans"), None);
    let columns: Vec<_> =
        model.rows[model.row("open_items").unwrap()].columns().map(|column| column.0).collect();
    assert!(!columns.contains(&"reference") && columns.last() == Some(&"parts"), "{columns:?}");
}

#[test]
fn a_shown_variant_stands_alone_and_means_the_same() {
    let (model, shown) = (compile(VARIANT), compile(VARIANT).show());
    assert!(!shown.contains("extends"));
    assert_eq!(compile(&shown).mapping_table(), model.mapping_table());
    assert_eq!(compile(&shown).fingerprint(), model.fingerprint());
}

#[test]
fn showing_keeps_the_order_of_feeds_and_odd_keys() {
    let feeds =
        "from.b = { raw = 'row', key = ['no'], set.name = 'name' }\nfrom.a = { raw = 'row', key = ['no'] }";
    let text = SMALL.replace("from.row = { key = [\"no\"], copy = true }", feeds);
    let shown = compile(&text.replace("D =", "\"\\u007F\\n\\\"\" =").replace("0.19", "+1_000.50")).show();
    assert!(shown.find("from.b").unwrap() < shown.find("from.a").unwrap(), "{shown}");
    assert_eq!(compile(&shown).show(), shown);
}

#[test]
fn the_fingerprint_follows_meaning_alone() {
    let fingerprint = |more: &str| compile(&format!("extends = 's4-fica'\n{more}")).fingerprint();
    let remarks = "# A remark\ndescription = 'Ours'\nexample_defaults.item.CompanyCode = '1'\n[[examples]]";
    assert_eq!(fingerprint(""), fingerprint(remarks));
    assert_ne!(fingerprint(""), fingerprint("constants.plan_category = 'X'"));
}
