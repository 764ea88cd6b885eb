//! Seeded mutations of good bodies. `DUEBRIDGE_FUZZ_ROUNDS` makes the search longer.

use fastrand::Rng;

use super::*;

fn rounds() -> u64 {
    std::env::var("DUEBRIDGE_FUZZ_ROUNDS").map_or(1500, |rounds| rounds.parse().unwrap())
}

fn mutate(sample: &str, rng: &mut Rng) -> Vec<u8> {
    const PIECES: &str = "\" \"\" , ; \t \n \r \0 . - / : e E+ T Z 0 9999999999 ü − \u{308} \u{feff} { } [ ] \\ \\ud800 \
                          null < > </ /> & &#0; &amp; <![CDATA[ ]]> <!-- <IDOC> </IDOC> _- <clear> März pm 240000";
    let pieces: Vec<&str> = PIECES.split(' ').chain([" "]).collect();
    let mut bytes = sample.as_bytes().to_vec();
    for _ in 0..rng.usize(1..5) {
        let start = rng.usize(..=bytes.len());
        let end = bytes.len().min(start + rng.usize(..6));
        let with = match rng.u8(..10) {
            0 => vec![rng.u8(..)],
            1 | 2 => Vec::new(),
            3 => bytes[rng.usize(..=start)..end].to_vec(),
            _ => pieces[rng.usize(..pieces.len())].into(),
        };
        bytes.splice(start..end, with);
    }
    bytes
}

fn check<T>(sample: &str, read: impl Fn(&[u8]) -> Result<T, BodyError> + std::panic::RefUnwindSafe) {
    let mut accepted = 0;
    for seed in 0..rounds() {
        let body = mutate(sample, &mut Rng::with_seed(seed));
        let outcome = std::panic::catch_unwind(|| read(&body));
        match outcome.unwrap_or_else(|_| panic!("seed {seed}: {}", body.escape_ascii())) {
            Ok(_) => accepted += 1,
            Err(error) => {
                assert!(error.line.is_some() || error.kind == Cause::Unsupported, "seed {seed}")
            }
        }
    }
    assert!(accepted > rounds() / 50 && accepted < rounds(), "{accepted} were accepted");
}

#[test]
fn mutated_csv_is_read_or_refused() {
    let sample = "Title\nid;full_name;amount;count;since;at;gone;born\n1;\"Mü\n\"\"x\";1.234,56-;7;31. März 2026;\
                  2026-03-31T10:00:00.5+02:00;X;03/04/26\n2;b;1,5E3;1;3/31/2026;20260331101500;0;20260304\n";
    check(sample, |body| read_with(body, &berlin()));
}

#[test]
fn mutated_json_is_accepted_only_if_it_is_json() {
    let sample = r#"[{"id": 1, "full_name": "a\"\u00fc", "amount": -1.5e2, "tags": [{"tag": "x", "weight": "1,5"}]},
        {"id": "2", "since": "2026-03-31", "gone": true, "at": null, "other": {"a": [1]}}]"#;
    check(sample, |body| {
        let rows = read_with(body, &berlin())?;
        let text = String::from_utf8_lossy(body).replace('\u{1a}', "");
        let stream = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
        assert!(stream.into_iter::<serde::de::IgnoredAny>().all(|value| value.is_ok()));
        Ok(rows)
    });
}

#[test]
fn mutated_idocs_are_read_or_refused() {
    let control = "<DOCNUM>0042</DOCNUM><SERIAL>20260701120000</SERIAL><CREDAT>20260115</CREDAT>";
    let sample =
        super::idocs::order(control, "<ID>ü&amp;</ID><NETWR> 1.25-</NETWR><E1LINE><POSNR>1</POSNR></E1LINE>");
    check(&sample, |body| idocs(body));
}

#[test]
fn whatever_a_csv_library_writes_is_read_back() {
    for seed in 0..rounds() / 5 {
        let mut rng = Rng::with_seed(seed);
        let mut writer =
            ::csv::WriterBuilder::new().delimiter(b",;\t|"[rng.usize(..4)]).from_writer(Vec::new());
        writer.write_record(["id", "full_name"]).unwrap();
        let mut cell = || {
            let middle: String = (0..rng.usize(..8))
                .map(|_| rng.choice(['"', '"', ',', ';', '\t', '|', '\n', ' ', 'ü']).unwrap())
                .collect();
            format!("{}{middle}\"", rng.choice(['"', 'x']).unwrap())
        };
        let written: Vec<_> = (0..4).map(|_| [cell(), cell()]).collect();
        written.iter().for_each(|row| writer.write_record(row).unwrap());
        let expected: Json = written.iter().map(|[id, name]| json!({"id": id, "full_name": name})).collect();
        assert_eq!(rows(writer.into_inner().unwrap()), expected, "seed {seed}");
    }
}
