//! Counts what each kind of run would be billed for. It needs no moto, and so can take a large utility's size.

use std::sync::Arc;

use duebridge_collector::Flags;

use super::fake_dynamo::FakeDynamo;
use super::fake_stack::{Bill, FakeStack, WRITE_UNITS};

/// The module's default.
const SHARDS: u8 = 16;

#[test]
#[ignore = "run by cargo xtask bench aws-units"]
fn count_what_each_kind_of_run_is_billed_for() {
    let number =
        |name| -> u64 { std::env::var(name).expect("run by `cargo xtask bench aws-units`").parse().unwrap() };
    let (items, days) = (number("DUEBRIDGE_TEST_ITEMS"), number("DUEBRIDGE_TEST_DAYS"));
    let mut stack = FakeStack::new(Arc::new(FakeDynamo::new(0)), SHARDS, items as usize);
    let first = stack.run(Flags::default());
    let table_bytes = stack.dynamo.bytes();
    let ordinary: Vec<Bill> = (0..days).map(|_| stack.after_a_day().run(Flags::default())).collect();
    let deep = stack.after_a_day().run(Flags { reconcile: true, ..Flags::default() });
    stack.host.config.reconcile_every_days = 0;
    let delta = stack.after_a_day().run(Flags::default());

    println!(
        "| {items} items | First run | A day's delta alone | A day's run, mean of {days} | Deep reconciliation | A month |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    for (name, first) in &first {
        let daily = ordinary.iter().map(|bill| bill[name]).sum::<u64>() / days;
        let month = 26 * daily + 4 * deep[name];
        println!("| {name} | {first} | {} | {daily} | {} | {month} |", delta[name], deep[name]);
    }
    println!("After the first run the table holds {} bytes an item.", table_bytes / items);
    let per_item = first[WRITE_UNITS] as f64 / items as f64;
    let verdict = if per_item <= 1.0 { "met" } else { "MISSED" };
    println!("Write units of the first run for each item: {per_item:.2} (goal: at most 1.00, {verdict})");
}
