//! An engine on a memory store, with a target that keeps what it is sent.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use duebridge_clock::SystemClock;
use duebridge_engine::store::{Lease, MemoryArchive, MemoryStore};
use duebridge_engine::target::{Answer, Batch, Format, Framing, Shape, Target};
use duebridge_engine::{
    Checkpoint, Destination, Engine, Error, Extent, IntermediateStates, Pass, Pipeline, Progress, Retries,
    Route, Settings, Tally,
};
use duebridge_model::{Mapper, Model, Record, Stamp, Unreadable, Update, Value};
use jiff::civil::Date;
use serde_json::Value as Json;

#[derive(Default)]
pub struct Recorder {
    /// By `object/id`.
    pub rows: Mutex<BTreeMap<String, Json>>,
    /// `object/id`, after a `-` for a delete.
    pub log: Mutex<Vec<String>>,
}

impl Format for Recorder {
    fn framing(&self, _: &Shape) -> Framing {
        Framing { head: b"[".to_vec(), separator: b",".to_vec(), tail: b"]".to_vec() }
    }

    fn encode(&self, _: &Shape, row: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(row);
    }
}

impl Target for Recorder {
    fn send(&self, batch: &Batch<'_>) -> Answer {
        let (mut rows, mut log) = (self.rows.lock().unwrap(), self.log.lock().unwrap());
        for row in serde_json::from_slice::<Vec<Json>>(batch.body).unwrap() {
            let name = format!("{}/{}", batch.object, row["id"].as_str().unwrap());
            let deleted = row["deleted"] == true;
            log.push(format!("{}{name}", if deleted { "-" } else { "" }));
            let old = if deleted { rows.remove(&name) } else { rows.insert(name, row.clone()) };
            assert!(old.as_ref() != Some(&row) && (old.is_some() || !deleted), "{row} was sent for nothing");
        }
        Answer::Accepted { accepted: batch.rows, rejected: Vec::new() }
    }
}

pub struct Rig {
    pub engine: Engine,
    pub target: Arc<Recorder>,
    pub settings: Settings,
    pub destination: Destination,
    sequence: u64,
}

impl Rig {
    /// Only the pool `main` has a target.
    pub fn new(model: &Model, intermediate_states: IntermediateStates) -> Self {
        let route = Route { pool: "main".into(), target: "target".into(), rows: model.rows.ids().collect() };
        let engine = Engine::open(Arc::new(MemoryStore::new()), model, vec![route]).unwrap();
        let (target, lease_ttl) = (Arc::new(Recorder::default()), Duration::from_secs(3600));
        let lease = Lease { name: "test".into(), holder: "test".into() };
        assert!(engine.store().acquire(&lease, lease_ttl).unwrap());
        let settings = Settings::new(lease, lease_ttl, Arc::new(SystemClock), Date::default());
        let destination = Destination {
            name: "target".into(),
            address: "here".into(),
            format: target.clone(),
            target: Some(target.clone()),
            outbox: Arc::new(MemoryArchive::new()),
            batch_size: 3,
            intermediate_states,
            handler: None,
            retries: Retries::None,
            allow_mass_removal: false,
            groups: Vec::new(),
            journal_days: 400,
            owns_pool: false,
        };
        Self { engine, target, settings, destination, sequence: 0 }
    }

    /// The updates of one load. A field that an object lacks is absent.
    pub fn map(&mut self, raw: &str, items: &[Json]) -> Vec<Update> {
        self.sequence += 1;
        let model = self.engine.model();
        let (raw, mut updates) = (model.raw(raw).unwrap(), Vec::new());
        let mut mapper = Mapper::new(model, self.sequence, 0, Date::default(), Unreadable::SetAside);
        for item in items {
            let value = |name: &str| match item.get(name) {
                None => Value::Absent,
                Some(Json::Bool(flag)) => Value::Boolean(*flag),
                Some(Json::Number(number)) => Value::Integer(number.as_i64().unwrap()),
                Some(other) => other.as_str().map_or(Value::Null, Value::text),
            };
            let record: Record = model.raws[raw].fields.iter().map(|field| value(&field.name)).collect();
            mapper.map(raw, &record, &Stamp::default(), &mut updates).unwrap();
        }
        updates
    }

    pub fn compose(&mut self, pool: &str, mut updates: Vec<Update>) {
        self.sequence += 1;
        duebridge_engine::group(&mut updates);
        let (pool, update) = (self.engine.pool(pool), |index: usize| Ok(updates[index].clone()));
        let checkpoint = || Ok::<_, Error>(Checkpoint::default());
        Pipeline::load_shared(
            &pool,
            self.settings.clone(),
            self.sequence,
            duebridge_engine::Effect::Merge,
            updates.len(),
            &update,
            checkpoint,
        )
        .unwrap();
    }

    pub fn attach(&self) -> Pipeline {
        Pipeline::attach(&self.engine.pool("main"), self.settings.clone(), self.destination.clone(), None)
            .unwrap()
    }

    pub fn load(&mut self, raw: &str, items: &[Json]) {
        let updates = self.map(raw, items);
        self.compose("main", updates);
    }

    /// One pass: what it sent, and its counts by object.
    pub fn publish(&self) -> (Vec<String>, BTreeMap<String, Tally>) {
        let (mut pipeline, rows) = (self.attach(), self.engine.model().rows.ids().collect::<Vec<_>>());
        pipeline.begin(Pass::default(), Checkpoint::default()).unwrap();
        for extent in [Extent::Preparation, Extent::Everything] {
            while pipeline.publish(extent, &rows).unwrap() == Progress::More {}
        }
        (std::mem::take(&mut self.target.log.lock().unwrap()), pipeline.status().tallies.clone())
    }

    pub fn rows(&self) -> BTreeMap<String, Json> {
        self.target.rows.lock().unwrap().clone()
    }
}
