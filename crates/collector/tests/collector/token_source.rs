//! A source that works by delta tokens, which the engine and the run loop know nothing of.

use std::sync::{Arc, Mutex};

use duebridge_collector::{Ending, Flags, Host};
use duebridge_engine::source::{Batch, Cursor, Read, Reply, Source, Step};
use duebridge_engine::store::WriteBatch;
use duebridge_engine::{Content, Error};
use duebridge_model::{RawType, Record, Value};
use serde::{Deserialize, Serialize};

use crate::world::World;

const MODEL: &str = r#"
raw.customer.fields = { id = "text", name = "text", gone = "boolean" }
items.customer = { key = ["id"], from.customer = { key = ["id"], delete = "gone", copy = true } }
rows.debtors = { from = "customer", source = "customer", id = "id", fields = { name = "name" } }
"#;
const PAGE: usize = 2;

/// A customer's id, and their name unless they were deleted.
type Change = (String, Option<String>);

/// A system that keeps a log of changes. A token is a place in that log.
#[derive(Default)]
struct ChangeLog {
    changes: Mutex<Vec<Change>>,
    asked: Mutex<Vec<usize>>,
    fails_at: Mutex<Option<usize>>,
}

#[derive(Default, Serialize, Deserialize)]
struct Position {
    token: usize,
    /// The run that has read to the end of the log.
    finished_by: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Page {
    changes: Vec<Change>,
    next: Position,
}

impl Source for ChangeLog {
    fn serves(&self, raw: &RawType) -> bool {
        raw.name == "customer"
    }

    fn next(&self, read: &Read, cursor: &Cursor) -> Result<Step, Error> {
        let is_done = cursor.get::<Position>()?.finished_by.as_ref() == Some(&read.run.id);
        Ok(if is_done { Step::Done } else { Step::Fetch(cursor.clone()) })
    }

    fn fetch(&self, read: &Read, cursor: &Cursor) -> Result<Box<dyn Reply>, Error> {
        let token = cursor.get::<Position>()?.token;
        if *self.fails_at.lock().unwrap() == Some(token) {
            return Err(Error::Source("the log is down".to_owned()));
        }
        self.asked.lock().unwrap().push(token);
        let changes: Vec<Change> =
            self.changes.lock().unwrap().iter().skip(token).take(PAGE).cloned().collect();
        let finished_by = (changes.len() < PAGE).then(|| read.run.id.clone());
        Ok(Box::new(Page { next: Position { token: token + changes.len(), finished_by }, changes }))
    }

    fn restore(&self, _: &Read, _: &Cursor, bytes: Vec<u8>) -> Result<Box<dyn Reply>, Error> {
        Ok(Box::new(serde_json::from_slice::<Page>(&bytes)?))
    }
}

impl Reply for Page {
    fn following(&self) -> Option<Cursor> {
        self.next.finished_by.is_none().then(|| Cursor::of(&self.next))
    }

    fn batch<'a>(&'a self, read: &'a Read) -> Result<Batch<'a>, Error> {
        let record = |(id, name): &Change| -> Record {
            [
                Value::text(id),
                name.as_deref().map_or(Value::Absent, Value::text),
                Value::Boolean(name.is_none()),
            ]
            .into_iter()
            .collect()
        };
        let records = Box::new(self.changes.iter().map(record).collect::<Vec<_>>());
        let content = Content::Records { raw_type: read.raw_type, records, gone: Vec::new() };
        Ok(Batch { content, cursor: Cursor::of(&self.next), records: WriteBatch::default() })
    }

    fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap()
    }
}

impl ChangeLog {
    fn append(&self, changes: &[(&str, Option<&str>)]) {
        self.changes
            .lock()
            .unwrap()
            .extend(changes.iter().map(|(id, name)| (id.to_string(), name.map(String::from))));
    }
}

fn setup() -> (World, Host, Arc<ChangeLog>) {
    let (mut world, log) = (World::empty(), Arc::new(ChangeLog::default()));
    world.config.variant = "log.toml".to_owned();
    world.config.objects = vec!["debtors".to_owned()];
    world.variant = Some(MODEL.to_owned());
    world.sandbox().loader.options.strictness = duebridge_sandbox::Strictness::AcceptsPartial;
    log.append(&[("1", Some("Ada")), ("2", Some("Ben")), ("3", Some("Cem"))]);
    let host = Host { sources: vec![log.clone()], sap: None, ..world.host() };
    (world, host, log)
}

fn names(world: &World) -> Vec<serde_json::Value> {
    world.sandbox().loader.rows("debtors").into_values().map(|row| row["name"].clone()).collect()
}

#[test]
fn a_source_with_delta_tokens_is_read_from_its_last_token_on_one_host_and_on_four() {
    for in_steps in [false, true] {
        let (world, host, log) = setup();
        let run = || match in_steps {
            true => drop(world.run_in_steps_on(&host)),
            false => assert_eq!(
                duebridge_collector::run(&host, &world.request(Flags::default())).ending,
                Ending::Delivered
            ),
        };
        run();
        assert_eq!(names(&world), ["Ada", "Ben", "Cem"]);
        log.append(&[("2", None), ("3", Some("Can"))]);
        run();
        assert_eq!(names(&world), ["Ada", "Can"]);
        assert_eq!(*log.asked.lock().unwrap(), [0, 2, 3, 5]);
    }
}

#[test]
fn a_read_that_failed_goes_on_from_its_last_token() {
    let (world, host, log) = setup();
    let run = || duebridge_collector::run(&host, &world.request(Flags::default())).ending;
    *log.fails_at.lock().unwrap() = Some(2);
    assert!(matches!(run(), Ending::Failed(error) if error.to_string() == "the log is down"));
    *log.fails_at.lock().unwrap() = None;
    assert_eq!(run(), Ending::Delivered);
    assert_eq!(names(&world), ["Ada", "Ben", "Cem"]);
    assert_eq!(*log.asked.lock().unwrap(), [0, 2, 3]);
}
