//! Services that do not do what they are asked.

use duebridge_source_odata::{Cursor, ErrorKind, Field, Filter, Kind, Literal, Metadata, Paging, Version};

use crate::rig::{Rig, assert_says, nested, ok, status, text, things};
use crate::service::{MODES, Service, Table, document, items, table};

fn documents(numbers: &[usize]) -> Table {
    numbers.iter().flat_map(|&number| document(number, 1, "v")).collect()
}

fn is(name: &str, value: &str) -> Filter {
    Filter::Eq(name.into(), Literal::Text(value.into()))
}

#[test]
fn a_service_that_ignores_the_order_gives_every_row_or_a_failure_that_says_so() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut numbers = vec![1, 90, 2, 3];
        if seed > 30 {
            numbers = (1..random.usize(3..9)).collect();
            random.shuffle(&mut numbers);
        }
        let (paging, rows) = (MODES[random.usize(..3)], documents(&numbers));
        let service = Service {
            rows: rows.clone(),
            ignores: &["$orderby"],
            counts: random.bool(),
            cap: Some(2),
            links: random.bool(),
            ..Service::default()
        };
        match service.rig([2, 5000][random.usize(..2)]).read(&items(paging, random.usize(..2))) {
            Ok(read) => assert!(rows.iter().all(|row| read.contains(&row.to_vec())), "seed {seed}"),
            Err(error) if paging == Paging::Key => assert_says(error, &["$orderby"]),
            Err(error) => panic!("seed {seed}: {error}"),
        }
    }
}

#[test]
fn a_service_that_drops_zeros_and_does_not_add_them_is_found_out() {
    for (counts, group) in [(true, 0), (true, 1), (false, 0), (false, 1)] {
        let service =
            Service { rows: documents(&[1, 2, 3, 4]), drops_zeros: true, counts, ..Service::default() };
        let error = service.rig(2).read(&items(Paging::Key, group)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Incomplete);
        assert_says(error, &["leading zeros"]);
    }
}

#[test]
fn fewer_rows_than_sap_counts_fail_the_read() {
    for paging in MODES {
        let rig = Rig::new(10, |seen| match seen.option("$count") {
            Some(_) => ok(r#"{"@odata.count":3,"value":[{"Doc":"1","Item":"1","Value":"v"}]}"#),
            None => ok(r#"{"value":[]}"#),
        });
        assert_says(rig.read(&items(paging, 0)).unwrap_err(), &["SAP counts 3 rows, but only 1 came"]);
    }
}

#[test]
fn rows_that_arrive_and_leave_during_a_read_are_no_shortfall() {
    for counts in [true, false] {
        let service = Service { rows: documents(&[10, 11, 12, 13, 14, 15]), counts, ..Service::default() };
        let rig = service.changing(2, |request, rows| {
            if request == 1 {
                rows.pop();
                rows.extend(documents(&[1, 2]));
            }
        });
        assert_eq!(rig.read(&items(Paging::Key, 0)).unwrap().len(), 5);
    }
}

#[test]
fn a_small_read_that_sap_has_counted_takes_one_request_and_a_refused_count_is_asked_once() {
    let rig = Service { rows: table([2, 3]), counts: true, ..Service::default() }.rig(50);
    assert_eq!((rig.read(&items(Paging::Key, 1)).unwrap().len(), rig.seen().len()), (5, 1));

    let rig = Service { rows: table([2, 3]), refuses: &["$count"], ..Service::default() }.rig(50);
    (0..2).for_each(|_| assert_eq!(rig.read(&items(Paging::Key, 1)).unwrap().len(), 5));
    assert_eq!(rig.seen().iter().filter_map(|seen| seen.option("$count")).count(), 1);
}

#[test]
fn rows_that_the_filter_excludes_are_in_neither_the_page_nor_its_body() {
    let body =
        r#"{"value":[{"Id":"1","Company":"0100"},{"Id":"2","Company":"2000"},{"Id":"3","Company":"100"}]}"#;
    let source = things(Version::V4, vec![text("Id"), text("Company")]);
    let filter =
        Filter::And(vec![Filter::Or(vec![is("Company", "0100"), is("Company", "3000")]), is("Unread", "x")]);
    let page = Rig::replying([ok(body)]).client.page(&source, Some(&filter), &Cursor::default()).unwrap();
    assert_eq!(page.rows().map(|row| row.text(0).unwrap()).collect::<Vec<_>>(), ["1", "3"]);
    assert!(!String::from_utf8_lossy(page.parts[0].body()).contains("2000"));
}

#[test]
fn identical_twins_merge_and_others_fail_with_their_key() {
    for (paging, group) in [(Paging::Key, 0), (Paging::Key, 1), (Paging::Link, 0)] {
        let read = |value, size| {
            let rows = [document(1, 1, "100.00"), document(1, 1, value), documents(&[2, 2, 3])].concat();
            Service { rows, counts: true, ..Service::default() }.rig(size).read(&items(paging, group))
        };
        for size in [3, 50] {
            assert_eq!(read("100.00", size).unwrap().len(), 3, "{paging:?} {group} {size}");
            assert_says(read("7.00", size).unwrap_err(), &["00001-000 twice"]);
        }
    }
}

#[test]
fn a_service_that_refuses_or_across_fields_is_asked_for_each_field() {
    let mut rows = table([3, 1, 7, 2]);
    rows[3][2] = "w".into();
    let filter = Filter::Or(vec![is("Item", "001"), is("Value", "w")]);
    for (group, counts, size) in [(0, true, 2), (1, false, 2), (1, true, 3), (0, false, 50)] {
        let rig =
            Service { rows: rows.clone(), refuses_mixed_or: true, counts, ..Service::default() }.rig(size);
        assert_eq!(rig.read(&items(Paging::Key, group)).unwrap(), rows);
        for rig in
            [rig, Service { rows: rows.clone(), refuses_mixed_or: true, ..Service::default() }.rig(size)]
        {
            let read = rig.pages(&items(Paging::Key, group), Some(&filter)).unwrap().concat();
            assert_eq!(read, [1, 5, 12, 3].map(|at| rows[at].clone()));
        }
    }
}

#[test]
fn the_document_that_draws_a_500_is_named() {
    for (paging, size, first) in
        [(Paging::Key, 5000, 1), (Paging::Key, 2, 1), (Paging::Key, 3, 7), (Paging::Skip, 4, 1)]
    {
        let rows = [first, 3, 4, 7, 9]
            .into_iter()
            .filter(|&number| number >= first)
            .flat_map(|number| document(number, 2, "v"));
        let mut rows: Table = rows.collect();
        rows.sort();
        rows.dedup();
        let rig = Service { rows, fails_on: Some("00007"), ..Service::default() }.rig(size);
        assert_says(
            rig.read(&items(paging, 1)).unwrap_err(),
            &["holds the document 00007", "CX_SY_CONVERSION"],
        );
        assert!(rig.seen().len() < 45, "{}", rig.seen().len());
    }
    let rig = Rig::new(5000, |_| status(500, r#"{"error":{"code":"DOWN"}}"#));
    assert!(!rig.read(&items(Paging::Key, 1)).unwrap_err().to_string().contains("document"));
    assert_eq!(rig.seen().len(), 3);
}

#[test]
fn a_complex_property_is_read_as_a_record() {
    const METADATA: &str = r#"<Edmx Version="1.0"><DataServices><Schema Namespace="S" Alias="s">
      <EntityType Name="Thing"><Key><PropertyRef Name="Id"/></Key><Property Name="Id" Type="Edm.String"/>
        <Property Name="Size" Type="s.Box"/></EntityType>
      <ComplexType Name="Box"><Property Name="Width" Type="Edm.Int32"/></ComplexType>
      <EntityContainer Name="C"><EntitySet Name="Things" EntityType="S.Thing"/></EntityContainer>
    </Schema></DataServices></Edmx>"#;
    let source =
        things(Version::V2, vec![text("Id"), nested("Size", vec![Field::new("Width", Kind::Integer)])]);
    assert_eq!(Metadata::parse(METADATA.as_bytes()).unwrap().problems(&source), []);
    let rig = Rig::new(5, |seen| match seen.option("$select").as_deref() {
        None => ok(METADATA),
        Some("Id,Size") if seen.option("$expand").is_none() => ok(
            r#"{"d":{"__count":"1","results":[{"Id":"1","Size":{"__metadata":{"type":"S.Box"},"Width":7}}]}}"#,
        ),
        Some(_) => status(400, ""),
    });
    let page = rig.client.page(&source, None, &Cursor::default()).unwrap();
    let duebridge_source_odata::Cell::Rows(mut size) = page.rows().next().unwrap().cell(1) else { panic!() };
    assert_eq!(size.next().unwrap().text(0), Some("7"));
}
