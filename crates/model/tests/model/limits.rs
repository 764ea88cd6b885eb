//! Files that ask for stack, time or memory without end.

use duebridge_model::Model;
use duebridge_model::TypeId;

use crate::{SMALL, compile, mistake, on_small_stack, sample_row, with_field};

fn refused(text: &str, limit: &str) {
    let Err(error) = Model::compile("test.toml", text) else { panic!("not refused: {limit}") };
    assert!(error.message.contains(limit), "{}", error.message);
    assert!(error.to_string().len() < 5000);
}

/// `count` lets, each made from the one before it, which `step` calls `$`.
fn chain(first: &str, step: &str, count: usize) -> String {
    let lets =
        (1..=count).rev().map(|n| format!("v{n} = \"{}\"\n", step.replace('$', &format!("v{}", n - 1))));
    format!(
        "{}[rows.things.let]\n{}v0 = \"{first}\"",
        with_field(&format!("v{count}")),
        lets.collect::<String>()
    )
}

#[test]
fn every_kind_of_nesting_works_up_to_its_limit_and_is_refused_past_it() {
    on_small_stack(|| {
        for (open, close) in [
            ("(", ")"),
            ("-", ""),
            ("", " + 1"),
            ("", ".abs()"),
            ("abs(", ")"),
            ("coalesce(null, ", ")"),
            ("join('', ", ")"),
            ("false ? 0 : ", ""),
            ("[1].sum(x, ", ")"),
            ("[1].sort_by(x, ", ")"),
        ] {
            let nested =
                |depth: usize| with_field(&format!("{}1 {}", open.repeat(depth), close.repeat(depth)));
            sample_row(&compile(&nested(46))).unwrap();
            refused(&nested(49), "48 levels");
            refused(&nested(20_000), "10,000 parts");
        }
        let ladder = "true || true && 1 == 1 + 1 * int(".repeat(200);
        refused(&with_field(&ladder), "48 levels");
    });
}

#[test]
fn deep_toml_is_refused() {
    on_small_stack(|| {
        let key = ["a"; 70].join(".");
        refused(&format!("{}1{}", format!("{key} = {{").repeat(70), "}".repeat(70)), "nested 32 deep");
        refused(&format!("a = {}", "[".repeat(500_000)), "nested 32 deep");
        refused(&format!("[{}]", ["a"; 100_000].join(".")), "nested 32 deep");
        refused(&"#".repeat(2 << 20), "1 MiB");
        refused(&format!("{} = 1", "ä".repeat(200_000)), "TOML");
        refused(&format!("{} = 1", "a".repeat(500_000)), "there is no setting");
        refused(&format!("constants.a = 0.{}1", "0".repeat(500_000)), "plain decimal");
    });
}

#[test]
fn chains_of_lets_cannot_build_endless_types() {
    on_small_stack(|| {
        assert_eq!(sample_row(&compile(&chain("0", "$ + 1", 999))).unwrap()["value"], 999);
        refused(&chain("0", "$ + 1", 1000), "1,000 names");
        sample_row(&compile(&chain("0", "[$]", 79))).unwrap();
        refused(&chain("0", "[$]", 900), "nested 80 deep");
        refused(&chain("0", "{a: $, b: $}", 70), "too large");
    });
}

#[test]
fn a_row_that_takes_endless_work_is_unmappable() {
    let ten = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]";
    for text in [
        with_field(&format!("{}true{}", format!("{ten}.all(x, ").repeat(30), ")".repeat(30))),
        chain("0", "[$, $, $, $]", 40),
        chain(ten, "v0.map(x, $)", 40),
        chain("pad('1', 1000000)", "$ + ''", 900),
    ] {
        let reason = sample_row(&compile(&text)).unwrap_err();
        assert!(reason.contains("10 million steps"), "{reason}");
    }
    assert!(sample_row(&compile(&chain("'ab'", "$ + $", 100))).unwrap_err().contains("1 MiB"));
}

#[test]
fn copies_cannot_multiply_a_file_s_size() {
    let text = SMALL.replace("rate = 0.19", &format!("big = '{}'", "x".repeat(500_000)));
    refused(&format!("{text}value = '[{}]'", "big,".repeat(4000)), "too large");

    let fields: String = (0..900).map(|n| format!("f{n} = 'text'\n")).collect();
    let items =
        (0..900).map(|n| format!("[items.i{n}]\nkey = 'k'\nfrom.row = {{ key = 'no', copy = true }}\n"));
    let text = SMALL.replace("no = \"text\"", &format!("no = 'text'\n{fields}"));
    assert_eq!(compile(&text).raws[TypeId::at(0)].fields.len(), 908);
    assert!(mistake(&(text + &items.collect::<String>())).message.contains("too large"));
}
