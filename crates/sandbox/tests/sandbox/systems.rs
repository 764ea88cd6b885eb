//! The options that turn the sandbox into one customer's system or another.

use std::collections::BTreeSet;
use std::time::Duration;

use base64::Engine;
use duebridge_sandbox::{Links, Login, Paging, Reason, Sandbox};
use serde_json::json;

use crate::client::*;

fn metadata(sandbox: &mut Sandbox, set_path: &str) -> String {
    let service = set_path.rsplit_once('/').unwrap().0;
    String::from_utf8(get(sandbox, &format!("{service}/$metadata"), "").body).unwrap()
}

fn status(sandbox: &mut Sandbox, query: &str, headers: &[(&str, &str)]) -> u16 {
    sandbox
        .handle("GET", &format!("https://sap.example{ITEMS}?{query}"), headers, b"")
        .reply()
        .unwrap()
        .status
}

#[test]
fn a_capped_page_links_to_the_rest_of_top_in_the_chosen_style() {
    let mut sandbox = seeded(1, 50);
    let wanted = rows(&mut sandbox, ITEMS, "$top=25");
    sandbox.sap.options.page_cap = 10;
    for (links, start) in
        [(Links::Relative, "BPItem?"), (Links::BackEnd, "http://backend.invalid:8000/sap/opu/")]
    {
        sandbox.sap.options.links = links;
        let (mut read, mut query) = (Vec::new(), Some("sap-client=100&$top=25".to_owned()));
        while let Some(next) = query {
            let page = body(&get(&mut sandbox, ITEMS, &next));
            read.extend(page["value"].as_array().unwrap().clone());
            query = page["@odata.nextLink"].as_str().map(|link| {
                assert!(link.starts_with(start) && link.contains("sap-client=100"), "{link}");
                link.split_once('?').unwrap().1.to_owned()
            });
        }
        assert_eq!(read, wanted);
    }
    sandbox.sap.options.links = Links::None;
    let page = body(&get(&mut sandbox, ITEMS, "$top=25&$count=true"));
    assert_eq!((page["value"].as_array().unwrap().len(), page.get("@odata.nextLink")), (10, None));
    assert_eq!(page["@odata.count"], sandbox.utility.item_rows().to_string());
}

#[test]
fn a_service_can_refuse_keyset_paging_or_ignore_paging_altogether() {
    let mut sandbox = seeded(1, 50);
    sandbox.sap.options.paging = Paging::NoKeyset;
    assert_eq!(get(&mut sandbox, ITEMS, "$orderby=CADocumentNumber").status, 400);
    assert_eq!(get(&mut sandbox, ITEMS, "$filter=CADocumentNumber gt '1'").status, 400);
    assert!(metadata(&mut sandbox, ITEMS).contains("<PropertyPath>CADocumentNumber<"));
    sandbox.sap.options.paging = Paging::Ignored;
    assert_eq!(rows(&mut sandbox, ITEMS, "$top=5&$skip=5"), rows(&mut sandbox, ITEMS, "$top=5"));
}

#[test]
fn a_reply_over_the_limit_becomes_the_gateways_fault_in_a_string() {
    let mut sandbox = seeded(1, 50);
    sandbox.sap.options.max_reply_bytes = 5_000;
    assert!(
        body(&get(&mut sandbox, ITEMS, ""))["fault"].as_str().unwrap().contains("protocol.http.TooBigBody")
    );
    assert_eq!(rows(&mut sandbox, ITEMS, "$top=2").len(), 2);
}

#[test]
fn api_key_basic_and_client_are_each_demanded() {
    let mut sandbox = empty();
    (sandbox.sap.options.login, sandbox.sap.options.client) = (Login::Basic, Some("100".into()));
    let secret = sandbox.sap_secret("");
    let pair = format!("{}:{}", secret["username"].as_str().unwrap(), secret["password"].as_str().unwrap());
    let basic = format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(pair));
    let headers = [("apikey", secret["api_key"].as_str().unwrap()), ("authorization", &basic)];

    assert_eq!(status(&mut sandbox, "sap-client=100", &headers), 200);
    assert_eq!(status(&mut sandbox, "sap-client=200", &headers), 401);
    assert_eq!(status(&mut sandbox, "sap-client=100", &headers[..1]), 401);
    assert_eq!(status(&mut sandbox, "sap-client=100", &headers[1..]), 401);
}

#[test]
fn an_oauth_token_ends_with_its_time_or_when_revoked() {
    let mut sandbox = empty();
    (sandbox.sap.options.login, sandbox.sap.options.api_key) = (Login::OAuth, false);
    let secret = sandbox.sap_secret("https://sap.example");
    let [url, id, password] =
        ["token_url", "client_id", "client_secret"].map(|name| secret[name].as_str().unwrap());
    let fetch = |sandbox: &mut Sandbox, password: &str| {
        let form = format!("grant_type=client_credentials&client_id={id}&client_secret={password}");
        let token = body(&sandbox.handle("POST", url, &[], form.as_bytes()).reply().unwrap());
        token["access_token"].as_str().map(|token| format!("Bearer {token}"))
    };
    assert_eq!(fetch(&mut sandbox, "wrong"), None);

    let bearer = fetch(&mut sandbox, password).unwrap();
    sandbox.sap.pass_time(Duration::from_secs(3_599));
    assert_eq!(status(&mut sandbox, "", &[("Authorization", &bearer)]), 200);
    sandbox.sap.pass_time(Duration::from_secs(1));
    assert_eq!(status(&mut sandbox, "", &[("Authorization", &bearer)]), 401);

    let bearer = fetch(&mut sandbox, password).unwrap();
    sandbox.sap.revoke_tokens();
    assert_eq!(status(&mut sandbox, "", &[("Authorization", &bearer)]), 401);
}

#[test]
fn a_customers_system_has_other_names_types_and_codes() {
    let mut sandbox = empty();
    let account = sandbox.utility.add_debtor("A", "1000");
    for reason in [Reason::Payment, Reason::Other] {
        let item = sandbox.utility.invoice(account, "1").unwrap();
        sandbox.utility.clear(item, reason).unwrap();
    }
    let settings = json!({"sap": {
        "rename_sets": {"BPItem": "Posten"},
        "rename_fields": {"CAClearingReason": "Grund"},
        "drop_fields": ["CADeferralDate"],
        "retype_fields": {"CANetDueDate": "Edm.String"},
        "payment_reason": "Z1",
    }});
    sandbox.configure(serde_json::from_value(settings).unwrap()).unwrap();
    let renamed = ITEMS.replace("BPItem", "Posten");

    assert_eq!(
        rows(&mut sandbox, &renamed, "$select=Grund"),
        [json!({"Grund": "Z1"}), json!({"Grund": "01"})]
    );
    assert_eq!(get(&mut sandbox, ITEMS, "").status, 404);
    assert_eq!(get(&mut sandbox, &renamed, "$select=CAClearingReason").status, 400);
    assert_eq!(get(&mut sandbox, &renamed, "$select=CADeferralDate").status, 400);
    let xml = metadata(&mut sandbox, ITEMS);
    assert!(
        xml.contains(r#"<EntitySet Name="Posten""#)
            && xml.contains(r#"Name="CANetDueDate" Type="Edm.String""#)
    );
    assert!(!xml.contains("CADeferralDate"));

    let misspelt = serde_json::from_value(json!({"sap": {"drop_fields": ["CADeferalDate"]}})).unwrap();
    assert!(sandbox.configure(misspelt).unwrap_err().contains("CADeferalDate"));
}

#[test]
fn repetitions_can_arrive_as_a_template_that_never_clears_and_those_that_were_paid() {
    let mut sandbox = empty();
    let account = sandbox.utility.add_debtor("A", "1000");
    let item = sandbox.utility.invoice(account, "90").unwrap();
    let plan = sandbox.utility.issue_plan(&[item], 3).unwrap();
    sandbox.utility.pay_installment(plan, None).unwrap();
    sandbox.utility.post_budget_billing(account, "80", 12).unwrap();
    let query = "$filter=CARepetitionGroup eq '001'";
    assert_eq!(rows(&mut sandbox, ITEMS, query).len(), 15);
    sandbox.sap.options.installment_template = true;
    let served = rows(&mut sandbox, ITEMS, query);
    assert_eq!(column(&served, "CARepetitionItemNumber"), json!(["000", "000", "001"]));
    assert_eq!(column(&served, "CAAmountInTransactionCurrency"), json!(["80.00", "30.00", "30.00"]));
    assert_eq!(column(&served, "CAClearingStatus"), json!(["", "", "9"]));
}

#[test]
fn a_hidden_company_code_looks_empty_while_the_loader_ought_to_keep_it() {
    let mut sandbox = seeded(1, 100);
    deliver(&mut sandbox, &[]);
    sandbox.utility.hide_company_code("1000");
    assert_eq!(rows(&mut sandbox, ITEMS, "$filter=CompanyCode eq '1000'").len(), 0);
    sandbox.diff(&[]).assert_empty();
    sandbox.utility.show_company_code("1000");
    assert_ne!(rows(&mut sandbox, ITEMS, "$filter=CompanyCode eq '1000'").len(), 0);
}

#[test]
fn the_views_to_install_in_sap_have_the_fields_that_the_sandbox_serves() {
    let mut sandbox = empty();
    // No variant reads this field.
    sandbox.sap.options.drop_fields.insert("CADocumentDate".into());
    for (path, view) in [(LOCKS, "businesslock"), (PLANS, "installmentplan"), (ITEMS, "bpitem")] {
        let file =
            format!("{}/../../deploy/sap/src/zi_duebridge{view}.ddls.asddls", env!("CARGO_MANIFEST_DIR"));
        let source = std::fs::read_to_string(file).unwrap();
        let elements = source.split(['{', '}']).nth(1).unwrap().split(',');
        let offered: BTreeSet<&str> =
            elements.filter_map(|element| element.split_whitespace().last()).collect();
        let xml = metadata(&mut sandbox, path);
        let served = xml.split("<Property Name=\"").skip(1).filter_map(|rest| rest.split('"').next());
        assert_eq!(offered, served.collect());
    }
}
