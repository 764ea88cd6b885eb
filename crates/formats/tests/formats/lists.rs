//! Lists as SAP GUI and spreadsheets save them.

use super::*;

fn names(body: impl AsRef<[u8]>) -> Json {
    let name = |row: &Json| if row.is_string() { row.clone() } else { row["full_name"].clone() };
    rows(body).as_array().unwrap().iter().map(name).collect()
}

#[test]
fn an_unconverted_list_may_have_pages_totals_and_bars_in_a_text() {
    let page = |number: u8, rows: &str| {
        let rule = "-".repeat(28);
        format!(
            "31.03.2026   Debtors   {number}\n{rule}\n|Id  |Full Name |Amount   |\n|{rule}|\n{rows}{rule}\n"
        )
    };
    let list = page(1, "|1001|A|B \"C\"   |2.500,00 |\n")
        + &page(2, "|1002|\"Post     |  100,50-|\n|*   |          |2.399,50 |\n");
    assert_eq!(
        rows(list),
        json!([
            {"id": "1001", "full_name": "A|B \"C\"", "amount": "2500.00"},
            {"id": "1002", "full_name": "\"Post", "amount": "-100.50"},
            "this row is a total",
        ])
    );
}

#[test]
fn text_with_tabs_leaves_out_empty_last_cells_and_quotes_nothing() {
    let short = "31.03.2026\t\tDebtors\n\n\tId\tFull Name\tAmount\n\n\t1\tA\n\t2\t\"B\"\n\t3\tC\t1,5\n";
    assert_eq!(names(short), json!(["A", "\"B\"", "C"]));
    let lone = "Id\tFull Name\tAmount\n1\t\"Zur Post\t1\n2\tB\t2\n3\tRohr 12\"\t3\n";
    assert_eq!(names(lone), json!(["\"Zur Post", "B", "Rohr 12\""]));
}

#[test]
fn totals_and_units_are_set_aside_but_a_firm_called_total_is_not() {
    let list = "id;full_name;amount\n;;[EUR]\n1;Total;1\nSumme:;;1\n**;;1\n";
    assert_eq!(
        names(list),
        json!(["this row holds units", "Total", "this row is a total", "this row is a total"])
    );
}

#[test]
fn zeros_that_an_export_has_protected_are_kept() {
    assert_eq!(rows("id;full_name\n=\"007\";'01067\n"), json!([{"id": "007", "full_name": "01067"}]));
}

#[test]
fn joined_exports_give_all_their_rows_or_are_refused() {
    let joined = rows("id,amount\n1,5\n2,6\nid,full_name,amount,count,since,gone\n3,C,7,,,\n");
    assert_eq!(
        joined.as_array().unwrap().iter().map(|row| &row["amount"]).collect::<Vec<_>>(),
        ["5", "6", "7"]
    );
    assert_eq!(refused("1,A,5\nid,full_name,amount\n2,B,6\n").line, Some(1));
}

#[test]
fn a_web_page_named_xls_is_told_how_to_be_saved() {
    let error = refused("MIME-Version: 1.0\nContent-Type: multipart/related\n\n<html></html>");
    assert!(error.kind == Cause::Unsupported && error.detail.contains("XLSX"), "{error:?}");
}

/// Both files have a title, the same two rows and a total on their first sheet, and a second sheet.
const WORKBOOKS: [&[u8]; 2] = [include_bytes!("debtors.xlsx"), include_bytes!("debtors.xls")];

#[test]
fn a_workbook_gives_what_its_first_sheet_would_as_csv() {
    let csv = "Debtors\n\nId,Full Name,Amount,Since,Gone\n1001,\"Weiß, \"\"Jo\"\"\nc/o\",1.234,2026-03-31,true\n\
               007,,0.3,,false\nTotal,,1.534,,\n";
    for workbook in WORKBOOKS {
        assert_eq!(rows(workbook), rows(csv));
        assert_eq!(text(workbook).unwrap().ignored_sheets, ["Notes"]);
    }
}

#[test]
fn a_damaged_workbook_is_read_or_refused_without_a_panic() {
    let mut rng = fastrand::Rng::with_seed(1);
    for workbook in WORKBOOKS {
        assert_eq!(refused(&workbook[..workbook.len() / 4]).kind, Cause::Unsupported);
        for _ in 0..200 {
            let mut damaged = workbook.to_vec();
            damaged[rng.usize(8..workbook.len())] = rng.u8(..);
            if let Ok(rows) = read_with(&damaged, &berlin()) {
                assert!(rows.len() <= 6, "{rows:?}");
            }
        }
    }
}
