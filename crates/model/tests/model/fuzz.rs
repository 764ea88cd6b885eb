//! Seeded mutations. `DUEBRIDGE_FUZZ_ROUNDS` asks for more of them.

use duebridge_model::{Model, bundled};
use fastrand::Rng;

use crate::{compile, on_small_stack, sample_row, with_field};

const LEAVES: &str = "0 1 -1 28 9223372036854775807 0.1 79228162514264337593543950335 \
    0.0000000000000000000000000001 '' 'ü' '%' '%255Y%-' '007' null absent true name blank missing amount broken lines \
    codes group [] x today() date('9999-12-31') date('-009999-01-01') timestamp('9999-12-01T00:00:00Z')";

const FORMS: &str = "(#+#) (#-#) (#*#) (#==#) (#<#) (#&&#) (#||#) (#?#:#) !# -# [#,#] {a:#} #.a #.amount \
    unpad(#) pad(#,#) upper(#) length(#) substring(#,#,#) replace(#,#,#) contains(#,#) int(#) decimal(#) abs(#) \
    round(#,#) divide(#,#,#) money(#,#) date(#) date(#,#) timestamp(#) year(#) add_days(#,#) add_months(#,#) \
    days_between(#,#) format_date(#,#) has(#) given(#) coalesce(#,#) join(#,#,#) text(#) size(#) last(#) \
    between(#,#,#) lookup('thing',#) country(#) #.filter(x,#) #.find(x,#) #.map(x,#) #.sum(x,#) #.max(x,#) \
    #.sort_by(x,#) #.group_by(x,#)";

const SCRAPS: [&str; 20] = [
    "\"", "'", "\"\"\"", "\\", "\n", "[", "]", "{", "}", "(", ".", ",", "=", "ü", "語", "\t", "\u{0}",
    "\u{301}", "false", "[]",
];

fn rounds(usual: u64) -> u64 {
    std::env::var("DUEBRIDGE_FUZZ_ROUNDS").map_or(usual, |rounds| rounds.parse().unwrap())
}

fn word<'a>(words: &'a str, rng: &mut Rng) -> &'a str {
    rng.choice(words.split(' ').collect::<Vec<_>>()).unwrap()
}

fn expression(depth: u8, rng: &mut Rng) -> String {
    if depth == 0 {
        return word(LEAVES, rng).to_owned();
    }
    let mut pieces = word(FORMS, rng).split('#');
    let first = pieces.next().unwrap().to_owned();
    pieces.fold(first, |text, piece| text + &expression(rng.u8(..depth), rng) + piece)
}

fn mutated(text: &str, rng: &mut Rng) -> String {
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    for _ in 0..rng.usize(1..3) {
        let (index, other) = (rng.usize(..lines.len()), lines[rng.usize(..lines.len())].clone());
        let line = &mut lines[index];
        let place = line.floor_char_boundary(rng.usize(..=line.len()));
        match (rng.u8(..7), line.split_once(" = ")) {
            (0, _) => line.clear(),
            (1, _) => *line += &format!("\n{other}"),
            (2, Some((key, _))) => *line = format!("{key} = {}", other.rsplit(" = ").next().unwrap()),
            (3, Some((key, _))) => *line = format!("{key} = \"{}\"", expression(rng.u8(..2), rng)),
            (4, Some((key, _))) => *line = format!("{key} = {}", word("[] {} false 0 '' [[]] 1.5", rng)),
            (5, _) => line.truncate(place),
            _ => {
                line.insert_str(place, &SCRAPS[rng.usize(..SCRAPS.len())].repeat([1, 1, 150][rng.usize(..3)]))
            }
        }
    }
    lines.join("\n")
}

/// Runs `round` for each seed, and expects a fair share of them to get past the compiler.
fn fuzz(usual: u64, round: fn(&mut Rng) -> bool) {
    on_small_stack(move || {
        let run = |seed: &u64| {
            std::panic::catch_unwind(|| round(&mut Rng::with_seed(*seed)))
                .unwrap_or_else(|_| panic!("seed {seed}"))
        };
        let compiled = (0..rounds(usual)).filter(run).count() as u64;
        assert!(compiled > rounds(usual) / 20, "only {compiled} compiled");
    });
}

#[test]
fn any_expression_gives_json_or_a_reason() {
    fuzz(3000, |rng| {
        let text = expression(rng.u8(1..4), rng);
        let text = if rng.u8(..8) == 0 { mutated(&text, rng) } else { text };
        Model::compile("fuzz", &with_field(&text)).map(|model| sample_row(&model)).is_ok()
    });
}

#[test]
fn any_model_file_is_refused_or_runs_and_shows_as_itself() {
    fuzz(300, |rng| {
        let name = rng.choice(bundled::names().collect::<Vec<_>>()).unwrap();
        let Ok(model) = Model::compile("fuzz", &mutated(bundled::text(name).unwrap(), rng)) else {
            return false;
        };
        assert_eq!(compile(&model.show()).fingerprint(), model.fingerprint());
        let _ = model.test("fuzz", bundled::examples(name).unwrap());
        true
    });
}

#[test]
fn any_file_of_examples_is_refused_or_runs() {
    fuzz(150, |rng| {
        let name = rng.choice(bundled::names().collect::<Vec<_>>()).unwrap();
        compile(bundled::text(name).unwrap())
            .test("fuzz", &mutated(bundled::examples(name).unwrap(), rng))
            .is_ok()
    });
}
