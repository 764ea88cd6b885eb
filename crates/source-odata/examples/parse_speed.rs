//! How fast replies are indexed: `cargo run --release -p duebridge-odata --example parse_speed`.

use std::hint::black_box;
use std::io::Write;
use std::time::{Duration, Instant};

use duebridge_source_odata::{Field, Kind, Rows};
use serde_json::{Value, json};

const ROWS: usize = 5000;
const ROUNDS: usize = 200;

fn row(number: usize) -> Value {
    let cleared = number.is_multiple_of(3);
    json!({
        "CADocumentNumber": format!("{number:012}"), "CARepetitionItemNumber": "000", "CABPItemNumber": "0001",
        "CASubItemNumber": "000", "CompanyCode": "1000", "BusinessPartner": format!("{:010}", number / 7),
        "ContractAccount": format!("{:012}", number / 7), "CAReferenceDocument": format!("R-{number}"),
        "CABPItemText": "Abschlag März", "CAPostingDate": "2026-03-01", "CANetDueDate": "2026-03-15",
        "CADeferralDate": null, "CAAmountInTransactionCurrency": format!("{}.50", number % 997),
        "TransactionCurrency": "EUR", "CAClearingStatus": if cleared { "9" } else { "" },
        "CAClearingDate": cleared.then_some("2026-03-10"), "CAClearingDocumentNumber": "", "CAClearingReason": "",
        "CAStatisticalItemCode": "", "CASubstituteDocumentNumber": "", "CASubstituteDocumentCategory": "",
        "CAItemIsExcludedFromDunning": false,
    })
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sample = row(0);
    let names = sample.as_object().into_iter().flat_map(|row| row.keys());
    let fields: Vec<Field> = names.map(|name| Field::new(name, Kind::Text)).collect();
    let body = serde_json::to_vec(&json!({ "value": (0..ROWS).map(row).collect::<Value>() }))?;
    let mut times: Vec<Duration> = Vec::new();
    for _ in 0..ROUNDS {
        let (copy, started) = (body.clone(), Instant::now());
        black_box(Rows::parse_all(copy, &fields)?);
        times.push(started.elapsed());
    }
    times.sort();
    let (bytes, median) = (body.len(), times[ROUNDS / 2]);
    let (per_row, speed) = (median / ROWS as u32, bytes as f64 / median.as_secs_f64() / 1e9);
    writeln!(
        std::io::stdout(),
        "rows of {} bytes: {per_row:?} each, {speed:.2} GB/s (median)",
        bytes / ROWS
    )?;
    Ok(())
}
