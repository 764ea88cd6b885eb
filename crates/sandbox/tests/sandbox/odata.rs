use serde_json::{Value, json};

use crate::client::*;

const V4_PARTNERS: &str =
    "/s4/sap/opu/odata4/sap/z_businesspartner/srvd_a2x/sap/businesspartner/0001/A_BusinessPartner";
const V2_ITEMS: &str = "/s4/sap/opu/odata/sap/Z_BPITEM_SRV/BPItem";
const ITEM_KEY: [&str; 4] =
    ["CADocumentNumber", "CARepetitionItemNumber", "CABPItemNumber", "CASubItemNumber"];

fn past(row: &Value) -> String {
    let term = |field: &str, operator: &str| format!("{field} {operator} '{}'", row[field].as_str().unwrap());
    let alternative = |last: usize| {
        let equal = ITEM_KEY[..last].iter().map(|field| term(field, "eq"));
        format!("({})", equal.chain([term(ITEM_KEY[last], "gt")]).collect::<Vec<_>>().join(" and "))
    };
    (0..4).map(alternative).collect::<Vec<_>>().join(" or ")
}

#[test]
fn keyset_pages_and_skipped_pages_both_add_up_to_the_whole_set() {
    let mut sandbox = seeded(3, 300);
    let whole = rows(&mut sandbox, ITEMS, "");
    assert_eq!(whole.len(), sandbox.utility.item_rows());

    let order = format!("$orderby={}&$top=7", ITEM_KEY.join(","));
    for (number, page) in whole.chunks(7).enumerate().skip(1) {
        let filter = past(&whole[number * 7 - 1]);
        assert_eq!(rows(&mut sandbox, ITEMS, &format!("{order}&$filter={filter}")), page);
        assert_eq!(rows(&mut sandbox, ITEMS, &format!("{order}&$skip={}", number * 7)), page);
    }
}

#[test]
fn seeking_by_key_finds_what_a_full_scan_finds() {
    let mut sandbox = seeded(5, 300);
    let whole = rows(&mut sandbox, ITEMS, "$select=CADocumentNumber,CASubstituteDocumentNumber,CompanyCode");
    fn filter(rng: &mut fastrand::Rng, whole: &[Value], depth: u8) -> String {
        if depth > 0 {
            let joint = if rng.bool() { "and" } else { "or" };
            return format!("({} {joint} {})", filter(rng, whole, depth - 1), filter(rng, whole, depth - 1));
        }
        let field = ["CADocumentNumber", "CADocumentNumber", "CASubstituteDocumentNumber", "CompanyCode"]
            [rng.usize(..4)];
        let operator = ["eq", "eq", "ne", "gt", "ge", "lt", "le"][rng.usize(..7)];
        let linked: Vec<&Value> = whole.iter().filter(|row| row[field] != "").collect();
        format!("{field} {operator} '{}'", linked[rng.usize(..linked.len())][field].as_str().unwrap())
    }
    let mut rng = fastrand::Rng::with_seed(1);
    for round in 0..200 {
        let filter = filter(&mut rng, &whole, round % 4);
        // A negation is never narrowed to key ranges.
        let [sought, scanned] = [filter.clone(), format!("not (not ({filter}))")].map(|filter| {
            get(&mut sandbox, ITEMS, &format!("$select={}&$filter={filter}", ITEM_KEY.join(",")))
        });
        assert!(sought.status == 200 && sought == scanned, "{filter}");
    }
}

#[test]
fn what_some_sap_systems_lack_is_refused_with_the_cause() {
    let mut sandbox = seeded(1, 20);
    let deep = format!("$filter={}CompanyCode eq '1'{}", "(".repeat(3_000), ")".repeat(3_000));
    for (path, query, cause) in [
        (ITEMS, "$select=Amount", "'Amount' not found"),
        (ITEMS, "$filter=Amount eq 1", "'Amount' not found"),
        (ITEMS, "$filter=CompanyCode in ('1000')", "found `in`"),
        (ITEMS, "$filter=startswith(CompanyCode,'1')", "function `startswith`"),
        (ITEMS, "$filter=CompanyCode eq 1000", "Invalid literal"),
        (ITEMS, "$filter=CompanyCode eq '10000'", "MaxLength"),
        (ITEMS, "$filter=CABPItemText eq 'd'or'", "Invalid literal"),
        (ITEMS, "$filter=CompanyCode+eq+'1000'", "not found"),
        (ITEMS, "$filter=not CompanyCode eq '1'", "after `not`"),
        (ITEMS, "$filter=(CompanyCode eq '1'", "expected `)`"),
        (ITEMS, "$filter=CAPostingDate ge datetime'2026-01-01T00:00:00'", "Invalid literal"),
        (ITEMS, "$filter=CAPostingDate ge '2026-01-01'", "Invalid literal"),
        (ITEMS, "$filter=CAPostingDate ge 2026-01-01T00:00:00Z", "Invalid literal"),
        (ITEMS, "$filter=CAPostingDate ge null", "eq and ne"),
        (ITEMS, "$orderby=CompanyCode", "Cannot sort"),
        (ITEMS, "$top=-1", "Invalid $top"),
        (ITEMS, "$inlinecount=allpages", "not supported"),
        (ITEMS, "sap-client=100&sap-client=100", "more than once"),
        (ITEMS, &deep, "nested"),
        (V2_ITEMS, "$filter=CAAmountInTransactionCurrency gt 1.5", "12.50M"),
        (PARTNERS, "$filter=CreationDate ge 2026-01-01", "datetime'"),
        (PARTNERS, "$filter=CreationDate ge datetime'2025-12-31T23:00:00'", "datetime'"),
        (PARTNERS, "$expand=to_BusinessPartnerAddress($select=CityName)", "not found"),
        (PARTNERS, "$select=to_BusinessPartnerAddress/CityName", "not in $expand"),
        (V4_PARTNERS, "$expand=to_BusinessPartnerAddress/to_EmailAddress", "not found"),
    ] {
        let reply = get(&mut sandbox, path, query);
        let error = body(&reply)["error"]["message"].to_string();
        assert!(reply.status == 400 && error.contains(cause), "{query}: {error}");
    }
    assert_eq!(get(&mut sandbox, ITEMS, &format!("x={}", "y".repeat(7_200))).status, 414);
    assert_eq!(get(&mut sandbox, &format!("{ITEMS}s"), "").status, 404);
}

#[test]
fn no_mangled_query_brings_the_front_down() {
    let mut sandbox = seeded(1, 20);
    let sound = "$filter=not (BusinessPartner gt 'ä''') or CreationDate eq null&$top=3&$skiptoken=1-2\
        &$expand=to_BusinessPartnerAddress($select=CityName;$expand=to_EmailAddress)&$select=*";
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2_000 {
        let mut chars: Vec<char> = sound.chars().collect();
        for _ in 0..rng.u8(1..4) {
            let (from, to) = (rng.usize(..chars.len()), rng.usize(..chars.len()));
            chars[to] = chars[from];
        }
        let query = chars.into_iter().collect::<String>().replace('ä', "%C3%A4");
        assert!(matches!(get(&mut sandbox, V4_PARTNERS, &query).status, 200 | 400), "{query}");
    }
}

#[test]
fn a_key_matches_only_as_its_service_spells_it_and_partners_sort_as_numbers() {
    let mut sandbox = seeded(1, 100);
    let mut found = |path, filter: &str| rows(&mut sandbox, path, &format!("$filter={filter}"));
    assert_eq!(found(PARTNERS, "BusinessPartner eq '999996'").len(), 1);
    assert_eq!(found(PARTNERS, "BusinessPartner eq '0000999996'").len(), 0);
    assert_eq!(found(PARTNERS, "BusinessPartner gt '999999'")[0]["BusinessPartner"], "1000000");
    assert_ne!(found(ITEMS, "CADocumentNumber eq '000004711001'").len(), 0);
    assert_eq!(found(ITEMS, "CADocumentNumber eq '4711001'").len(), 0);

    assert_eq!(
        body(&get(&mut sandbox, &format!("{PARTNERS}('999997')"), ""))["d"]["BusinessPartner"],
        "999997"
    );
    assert_eq!(get(&mut sandbox, &format!("{PARTNERS}('1')"), "").status, 404);
}

#[test]
fn each_version_has_its_own_nested_expand_and_its_own_dates() {
    let mut sandbox = empty();
    sandbox.utility.add_debtor("D'Angelo & \"Söhne\"", "1000");
    let v2 = "$expand=to_BusinessPartnerAddress/to_AddressUsage&$filter=BusinessPartnerFullName ge 'D''A'\
        &$select=CreationDate,to_BusinessPartnerAddress/to_AddressUsage/ValidityEndDate";
    let partner = &rows(&mut sandbox, PARTNERS, v2)[0];
    let address = &partner["to_BusinessPartnerAddress"]["results"][0];
    assert_eq!(partner["CreationDate"], "/Date(1773619200000)/");
    assert_eq!(address["to_AddressUsage"]["results"][0]["ValidityEndDate"], "/Date(253402300799000+0000)/");
    assert_eq!(address.as_object().unwrap().keys().collect::<Vec<_>>(), ["__metadata", "to_AddressUsage"]);
    assert!(rows(&mut sandbox, PARTNERS, "")[0]["to_BusinessPartnerAddress"]["__deferred"].is_object());

    let v4 = "$select=BusinessPartnerFullName,LastChangeDate\
        &$expand=to_BusinessPartnerAddress($select=AddressID;$expand=to_AddressUsage($select=ValidityEndDate))";
    assert_eq!(
        rows(&mut sandbox, V4_PARTNERS, v4),
        [json!({
            "BusinessPartnerFullName": "D'Angelo & \"Söhne\"",
            "LastChangeDate": null,
            "to_BusinessPartnerAddress":
                [{"AddressID": "99990", "to_AddressUsage": [{"ValidityEndDate": "9999-12-31T23:59:59Z"}]}],
        })]
    );
}

#[test]
fn v4_amounts_are_json_numbers_unless_exact_ones_are_asked_for() {
    let mut sandbox = empty();
    let account = sandbox.utility.add_debtor("A", "1000");
    sandbox.utility.invoice(account, "100").unwrap();
    sandbox.sap.options.api_key = false;
    let plain = sandbox.handle("GET", ITEMS, &[], b"").reply().unwrap();
    assert_eq!(body(&plain)["value"][0]["CAAmountInTransactionCurrency"], 100);
    for path in [ITEMS, V2_ITEMS] {
        assert_eq!(rows(&mut sandbox, path, "")[0]["CAAmountInTransactionCurrency"], "100.00");
    }
    assert_eq!(sandbox.handle("GET", V2_ITEMS, &[], b"").reply().unwrap().status, 406);
}

#[test]
fn the_hook_changes_sap_between_two_pages() {
    let mut sandbox = empty();
    let account = sandbox.utility.add_debtor("A", "1000");
    let item = sandbox.utility.invoice(account, "100").unwrap();
    sandbox.sap.before_request(move |utility, request| {
        if request.number == 2 {
            utility.pay(item, "30").unwrap();
        }
    });
    assert_eq!([(); 2].map(|()| rows(&mut sandbox, ITEMS, "").len()), [1, 2]);
    assert_eq!(sandbox.sap.requests().iter().map(|request| request.rows).collect::<Vec<_>>(), [1, 2]);
}
