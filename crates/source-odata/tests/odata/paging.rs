use duebridge_source_odata::{Cursor, EntityQuery, ErrorKind, Filter, Literal, Paging, Version};

use crate::rig::{BASE, Rig, assert_says, ids, ok, status, text, things};
use crate::service::{MODES, Service, document, items, table};

#[test]
fn a_page_capped_with_or_without_a_link_is_not_the_end() {
    let rows = table([1; 1001]);
    for paging in MODES {
        for links in [true, false] {
            let rig = Service { rows: rows.clone(), cap: Some(1000), links, ..Service::default() }.rig(5000);
            assert_eq!(rig.read(&items(paging, 0)).unwrap(), rows, "{paging:?} {links}");
        }
    }
}

#[test]
fn a_row_that_leaves_the_first_page_makes_no_other_be_skipped() {
    let rows = table([2; 20]);
    for paging in [Paging::Key, Paging::Skip] {
        for leaving in [0, 9] {
            let service = Service { rows: rows.clone(), ..Service::default() };
            let rig = service.changing(10, move |request, rows| {
                if request == 1 {
                    rows.remove(leaving);
                }
            });
            assert_eq!(rig.read(&items(paging, 0)).unwrap(), rows, "{paging:?}");
        }
    }
}

#[test]
fn a_row_that_joins_an_earlier_page_makes_no_other_come_twice() {
    let rows = table([0, 5, 5, 5, 5]);
    for paging in MODES {
        let service = Service { rows: rows.clone(), cap: Some(6), links: true, ..Service::default() };
        let rig = service.changing(10, |request, rows| {
            if request == 1 {
                rows.extend(document(0, 1, "v"));
            }
        });
        assert_eq!(rig.read(&items(paging, 0)).unwrap(), rows, "{paging:?}");
    }
}

#[test]
fn a_filter_holds_on_every_page() {
    let rows = table([3; 12]);
    let item = |item: &str| Filter::Eq("Item".into(), Literal::Text(item.into()));
    let filter = Filter::Or(vec![item("000"), item("002")]);
    let expected: Vec<_> = rows.iter().filter(|row| row[1] != "001").cloned().collect();
    for paging in MODES {
        for group in [0, 1] {
            let rig = Service { rows: rows.clone(), cap: Some(5), links: true, ..Service::default() }.rig(5);
            assert_eq!(rig.pages(&items(paging, group), Some(&filter)).unwrap().concat(), expected);
        }
    }
}

#[test]
fn a_server_that_ignores_the_paging_options_ends_in_an_error() {
    let ignored = [(Paging::Key, &["$filter"][..]), (Paging::Key, &["$filter", "$top"])];
    for (paging, ignores) in
        ignored.into_iter().chain([(Paging::Skip, &["$skip"][..]), (Paging::Link, &["$skiptoken"])])
    {
        for group in [0, 1] {
            let cap = ignores.len().eq(&1).then_some(10);
            let rig =
                Service { rows: table([2; 20]), cap, links: true, ignores, ..Service::default() }.rig(10);
            let error = rig.read(&items(paging, group)).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Paging, "{paging:?} {ignores:?}");
            assert_says(error, &["Things", "set its paging to"]);
        }
    }
}

#[test]
fn a_server_that_filters_but_does_not_sort_is_found_out_before_rows_are_lost() {
    let rows = [2, 8, 3, 1].into_iter().flat_map(|number| document(number, 1, "v")).collect();
    let rig = Service { rows, ignores: &["$orderby"], ..Service::default() }.rig(3);
    assert_eq!(rig.read(&items(Paging::Key, 0)).unwrap_err().kind(), ErrorKind::Paging);
}

#[test]
fn a_loop_of_many_pages_that_does_not_lead_back_to_the_first_is_found() {
    for paging in MODES {
        let mut pages = (0..5).chain((5..42).cycle());
        let rig = Rig::new(1, move |_| {
            ok(&format!(
                r#"{{"value":[{{"Id":"{}"}}],"@odata.nextLink":"?$skiptoken=x"}}"#,
                pages.next().unwrap()
            ))
        });
        assert_eq!(rig.read(&EntityQuery { paging, ..ids() }).unwrap_err().kind(), ErrorKind::Paging);
    }
}

#[test]
fn the_fallbacks_read_a_service_that_can_neither_sort_nor_filter() {
    let rows: Vec<_> = table([1; 25]).into_iter().rev().collect();
    let refusals =
        [(Paging::Skip, &["$orderby", "$filter"][..]), (Paging::Link, &["$orderby", "$top", "$skip"])];
    for (paging, refuses) in refusals {
        let rig =
            Service { rows: rows.clone(), cap: Some(10), links: true, refuses, ..Service::default() }.rig(10);
        assert_eq!(rig.read(&items(paging, 0)).unwrap(), rows);
    }
}

#[test]
fn a_failure_after_the_last_link_is_not_taken_for_the_end() {
    let dump = r#"{"error":{"code":"DUMP","message":"x"}}"#;
    let rig = Rig::replying([ok(r#"{"value":[{"Id":"1"}]}"#), status(500, dump)]);
    assert_eq!(
        rig.read(&EntityQuery { paging: Paging::Link, ..ids() }).unwrap_err().kind(),
        ErrorKind::Failed
    );
}

#[test]
fn a_next_link_is_followed_at_the_configured_base_with_no_parameter_twice() {
    let source = EntityQuery { paging: Paging::Link, ..things(Version::V2, vec![text("Id")]) };
    for link in [
        "Things?$skiptoken=1",
        "http://backend.internal:8000/sap/opu/odata/sap/X/Things?$skiptoken=1",
        "/other/Things?sap-client=100&$skiptoken=1",
        "Things?$skiptoken=1&%24format=json&sap-client=100&sap-client=100",
    ] {
        let first = format!(r#"{{"d":{{"results":[{{"Id":"1"}}],"__next":"{link}"}}}}"#);
        let rig = Rig::replying([ok(&first), ok(r#"{"d":{"results":[{"Id":"2"}]}}"#)]);
        assert_eq!(rig.read(&source).unwrap(), [["1"], ["2"]]);
        let second = &rig.seen()[1];
        assert!(second.url.starts_with(&format!("{BASE}/srv/Things?")), "{}", second.url);
        assert_eq!(
            ["$skiptoken", "sap-client", "$format"].map(|name| second.options(name)),
            [["1"], ["100"], ["json"]]
        );
    }
}

#[test]
fn an_empty_page_with_a_link_is_not_the_end_unless_it_links_to_itself() {
    let empty = r#"{"value":[],"@odata.nextLink":"Things?$skiptoken='a b'"}"#;
    let rig = Rig::replying([ok(empty), ok(r#"{"value":[{"Id":"1"}]}"#)]);
    assert_eq!(rig.read(&ids()).unwrap(), [["1"]]);
    assert!(rig.seen()[1].url.contains("'a%20b'"));
    assert_eq!(Rig::new(5, move |_| ok(empty)).read(&ids()).unwrap_err().kind(), ErrorKind::Paging);
}

#[test]
fn keys_go_back_as_sent_and_in_the_servers_order() {
    let rig =
        Rig::replying([ok(r#"{"value":[{"Id":"9"},{"Id":"10"}]}"#), ok(r#"{"value":[{"Id":"0011"}]}"#)]);
    assert_eq!(rig.read(&ids()).unwrap().len(), 3);
    let filters: Vec<_> = rig.seen().iter().filter_map(|seen| seen.option("$filter")).collect();
    assert_eq!(filters, ["Id gt '10'", "Id gt '0011'"]);
}

#[test]
fn a_null_key_is_an_error_that_names_the_field() {
    assert_says(
        Rig::replying([ok(r#"{"value":[{"Id":null}]}"#)]).read(&ids()).unwrap_err(),
        &["`Id`", "null"],
    );
}

#[test]
fn a_cursor_of_a_newer_format_is_refused() {
    let cursor: Cursor = serde_json::from_str(r#"{"format":3}"#).unwrap();
    assert_says(Rig::replying([]).client.page(&ids(), None, &cursor).unwrap_err(), &["newer"]);
}
