use duebridge_source_odata::Filter::{self, And, Eq, Ge, Ne, Or};
use duebridge_source_odata::{Cursor, EntityQuery, Field, Kind, Literal, Version};
use jiff::civil::date;

use crate::rig::{Rig, Seen, ids, nested, ok, text, things};
use crate::service::{Service, items, table};

fn first_request(source: &EntityQuery, filter: Option<&Filter>) -> Seen {
    let rig = Rig::replying([]);
    rig.pages(source, filter).unwrap();
    rig.seen().remove(0)
}

#[test]
fn nested_fields_are_selected_and_expanded_in_each_versions_syntax() {
    let fields =
        vec![text("Id"), nested("to_A", vec![text("City"), nested("to_B", vec![text("Mail"), text("X")])])];
    let v2 = first_request(&things(Version::V2, fields.clone()), None);
    assert_eq!(
        v2.url,
        "https://sap.example/s4/srv/Things?$select=Id,to_A/City,to_A/to_B/Mail,to_A/to_B/X&$expand=to_A,to_A/to_B\
         &$orderby=Id&$top=5000&$inlinecount=allpages&$format=json&sap-client=100"
    );
    let v4 = first_request(&things(Version::V4, fields), None);
    assert_eq!(v4.option("$select").unwrap(), "Id");
    assert_eq!(v4.option("$expand").unwrap(), "to_A($select=City;$expand=to_B($select=Mail,X))");
    assert_eq!(v4.header("Accept"), Some("application/json;IEEE754Compatible=true"));
    assert_eq!((v4.header("Accept-Encoding"), v4.option("$format")), (Some("gzip"), None));
}

#[test]
fn a_delta_asks_for_any_of_its_dates_so_that_a_null_change_date_hides_no_new_row() {
    let since = |name: &str| Ge(name.into(), Literal::Date(date(2026, 3, 1)));
    let filter = And(vec![
        Or(vec![since("Created"), since("Changed")]),
        Ne("Blocked".into(), Literal::Text("X".into())),
        Eq("N".into(), Literal::Text("5".into())),
        Ge("At".into(), Literal::Timestamp("2026-03-01T05:00:00Z".parse().unwrap())),
    ]);
    let sent =
        |version| first_request(&things(version, vec![text("Id")]), Some(&filter)).option("$filter").unwrap();
    assert_eq!(
        sent(Version::V2),
        "(Created ge datetime'2026-03-01T00:00:00' or Changed ge datetime'2026-03-01T00:00:00') and Blocked ne 'X' \
         and N eq '5' and At ge datetimeoffset'2026-03-01T05:00:00Z'"
    );
    assert_eq!(
        sent(Version::V4),
        "(Created ge 2026-03-01 or Changed ge 2026-03-01) and Blocked ne 'X' and N eq '5' \
         and At ge 2026-03-01T05:00:00Z"
    );
}

#[test]
fn spaces_quotes_and_delimiters_in_a_key_are_escaped() {
    let rig = Rig::replying([ok(r#"{"value":[{"Id":"O'B & c+d#%ä"}]}"#)]);
    rig.read(&ids()).unwrap();
    let url = &rig.seen()[1].url;
    assert!(url.contains("$filter=Id%20gt%20%27O%27%27B%20%26%20c%2Bd%23%25%C3%A4%27&"), "{url}");
}

#[test]
fn a_key_of_several_types_is_given_back_in_each_versions_literals() {
    let kinds = [("N", Kind::Integer), ("Numc", Kind::Integer), ("Day", Kind::Date), ("D", Kind::Decimal)];
    for (version, day, day_literal, decimal) in [
        (Version::V2, "/Date(86400000)/", "datetime'1970-01-02T00:00:00'", "1.5M"),
        (Version::V4, "1970-01-02", "1970-01-02", "1.5"),
    ] {
        let fields = kinds.clone().map(|(name, kind)| Field::new(name, kind)).into();
        let rig =
            Rig::replying([ok(&format!(r#"{{"value":[{{"N":7,"Numc":"007","Day":"{day}","D":"1.5"}}]}}"#))]);
        rig.read(&EntityQuery { key: vec![0, 1, 2, 3], ..things(version, fields) }).unwrap();
        assert_eq!(
            rig.seen()[1].option("$filter").unwrap(),
            format!(
                "(N gt 7 or (N eq 7 and Numc gt '007') or (N eq 7 and Numc eq '007' and Day gt {day_literal}) \
                 or (N eq 7 and Numc eq '007' and Day eq {day_literal} and D gt {decimal}))"
            )
        );
    }
}

#[test]
fn an_empty_or_list_matches_nothing_and_an_empty_and_list_everything() {
    let rig = Rig::replying([]);
    let page = rig.client.page(&ids(), Some(&And(vec![Or(vec![])])), &Cursor::default()).unwrap();
    assert!(page.next.is_none() && rig.seen().is_empty());
    assert_eq!(first_request(&ids(), Some(&And(vec![]))).option("$filter"), None);
}

#[test]
fn the_longest_filter_that_fits_keeps_every_url_of_its_read_under_the_limit() {
    let source = items(duebridge_source_odata::Paging::Key, 1);
    let rig = Service { rows: table([5, 1, 5]), ..Service::default() }.rig(3);
    let list =
        |length: usize| Or((0..length).map(|n| Eq("Doc".into(), Literal::Text(format!("{n:05}")))).collect());
    let longest = (1..).take_while(|&length| rig.client.fits(&source, &list(length))).last().unwrap();
    assert_eq!(rig.pages(&source, Some(&list(longest))).unwrap().concat().len(), 11);
    let length = rig.seen().iter().map(|seen| seen.url.len()).max().unwrap();
    assert!((6000..7000).contains(&length), "{length}");
}

#[test]
fn booleans_null_and_upper_bounds_are_spelt_as_odata_does() {
    let filter = Filter::And(vec![
        Filter::Eq("Reset".into(), Literal::Boolean(true)),
        Filter::Ne("Day".into(), Literal::Null),
        Filter::Le("A".into(), Literal::Text("5".into())),
        Filter::Lt("B".into(), Literal::Text("5".into())),
        Filter::Gt("C".into(), Literal::Text("5".into())),
    ]);
    let rig = Rig::replying([]);
    rig.pages(&ids(), Some(&filter)).unwrap();
    let expected = "Reset eq true and Day ne null and A le '5' and B lt '5' and C gt '5'";
    assert_eq!(rig.seen()[0].option("$filter").unwrap(), expected);
}
