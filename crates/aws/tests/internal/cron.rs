//! The Terraform module's translation of a cron, held against the schedule that the agent keeps.

use std::collections::BTreeMap;
use std::process::Command;

use duebridge_config::Schedule;
use jiff::civil::{Date, date};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use serde_json::json;

const NEW_YEAR: Date = date(2028, 1, 1);

fn translate(crons: &[String]) -> Result<BTreeMap<String, Vec<String>>, String> {
    let folder = tempfile::tempdir().unwrap();
    let root = json!({
        "module": {"cron": {
            "source": concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/aws/modules/cron"),
            "for_each": crons.iter().map(|cron| (cron, cron)).collect::<BTreeMap<_, _>>(),
            "cron": "${each.value}",
        }},
        "output": {"all": {"value": "${{for cron, result in module.cron : cron => result.expressions}}"}},
    });
    std::fs::write(folder.path().join("main.tf.json"), root.to_string()).unwrap();
    let tofu = |arguments: &[&str]| {
        let output = Command::new("tofu").args(arguments).current_dir(&folder).output().unwrap();
        if output.status.success() {
            Ok(output.stdout)
        } else {
            Err(String::from_utf8(output.stderr).unwrap())
        }
    };
    tofu(&["init"])?;
    tofu(&["apply", "-auto-approve", "-no-color"])?;
    Ok(serde_json::from_slice(&tofu(&["output", "-json", "all"])?).unwrap())
}

/// Reads an expression by the rules in EventBridge Scheduler's manual.
fn eventbridge_fires(expression: &str, day: Date, hour: i8, minute: i8) -> bool {
    let fields: Vec<_> =
        expression.strip_prefix("cron(").unwrap().strip_suffix(" *)").unwrap().split(' ').collect();
    assert!(expression.len() <= 256 && fields.len() == 5, "{expression}");
    assert!((fields[2] == "?") != (fields[4] == "?"), "one of day and weekday must be `?` in {expression}");
    let values = [minute, hour, day.day(), day.month(), day.weekday().to_sunday_one_offset()];
    fields.into_iter().zip(values).all(|(field, value)| {
        let in_range = |range: &str| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            (first.parse().unwrap()..=last.parse().unwrap()).contains(&value)
        };
        matches!(field, "*" | "?") || field.split(',').any(in_range)
    })
}

fn random_cron(random: &mut fastrand::Rng) -> String {
    let fields = [(0, 59), (0, 23), (1, 31), (1, 12), (0, 7)].map(|(min, max)| {
        let terms = (0..random.u8(1..3)).map(|_| {
            let first = random.u8(min..=max);
            match random.u8(0..6) {
                0 | 1 => "*".to_owned(),
                2 => format!("*/{}", random.u8(1..7)),
                3 => format!("{first}-{}", random.u8(first..=max)),
                4 => format!("{first}-{}/{}", random.u8(first..=max), random.u8(1..4)),
                _ => first.to_string(),
            }
        });
        terms.collect::<Vec<_>>().join(",")
    });
    fields.join(" ")
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn weekdays_count_from_sunday_as_one() {
    let expected = [
        ("0 6 * * *", vec!["cron(0 6 * * ? *)"]),
        ("0 6 * * 0", vec!["cron(0 6 ? * 1 *)"]),
        ("0 6 * * 7", vec!["cron(0 6 ? * 1 *)"]),
        (" 05  06 * * 1-5 ", vec!["cron(5 6 ? * 2-6 *)"]),
        ("0 6 * jan-mar fri-sun", vec!["cron(0 6 ? 1-3 1,6-7 *)"]),
        ("*/20 8-18/5 * * */2", vec!["cron(0,20,40 8,13,18 ? * 1,3,5,7 *)"]),
        ("0 6 1,15 * MON", vec!["cron(0 6 1,15 * ? *)", "cron(0 6 ? * 2 *)"]),
    ];
    let translated = translate(&expected.clone().map(|(cron, _)| cron.to_owned())).unwrap();
    for (cron, expressions) in expected {
        assert_eq!(translated[cron], expressions, "{cron}");
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn random_crons_fire_at_the_same_times_as_with_the_agent() {
    let mut random = fastrand::Rng::with_seed(6);
    let schedule = |cron: &str| Schedule { cron: cron.to_owned(), time_zone: "UTC".into() };
    let crons: Vec<_> = std::iter::repeat_with(|| random_cron(&mut random))
        .filter(|cron| schedule(cron).validate().is_ok())
        .take(100)
        .collect();
    let midnight = |day: Date| TimeZone::UTC.to_timestamp(day.at(0, 0, 0, 0)).unwrap();
    for (cron, expressions) in translate(&crons).unwrap() {
        let fires =
            |day, hour, minute| expressions.iter().any(|one| eventbridge_fires(one, day, hour, minute));
        let next = |from: Timestamp| schedule(&cron).next_after(from - 1.second()).unwrap();
        // The days and the times of day are independent: a year of the one, and a day of the other.
        let first = TimeZone::UTC.to_datetime(next(midnight(NEW_YEAR)));
        for day in NEW_YEAR.series(1.day()).take(366) {
            let expected = next(midnight(day)) < midnight(day + 1.day());
            assert_eq!(fires(day, first.hour(), first.minute()), expected, "{cron} on {day}");
        }
        for time in first.date().at(0, 0, 0, 0).series(1.minute()).take(24 * 60) {
            let moment = TimeZone::UTC.to_timestamp(time).unwrap();
            assert_eq!(
                fires(time.date(), time.hour(), time.minute()),
                next(moment) == moment,
                "{cron} at {time}"
            );
        }
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn a_cron_that_cannot_be_translated_stops_the_plan_and_is_quoted() {
    for cron in ["0 6 * *", "0 6 * * * *", "0 24 * * *", "0 6 L * *", "*/0 6 * * *", "0 6 * * 5-1"] {
        let error = translate(&[cron.to_owned()]).unwrap_err();
        assert!(error.contains(&format!("schedule.cron \"{cron}\"")), "{error}");
    }
}
