//! A DynamoDB that panics at a breach of the documented limits, and misbehaves as the real one may.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use duebridge_http_client::{Request, Response, Transport, TransportError};
use serde_json::{Value, json};

use super::reply;

type Key = (String, String);

pub struct FakeDynamo(pub Mutex<State>);

pub struct State {
    pub items: BTreeMap<Key, Value>,
    /// Of 100 calls, how many go wrong in each possible way.
    pub fault_percent: u8,
    /// Every call fails after this many more.
    pub calls_left: usize,
    pub faults_seen: BTreeSet<&'static str>,
    pub used: Used,
    applied_tokens: BTreeSet<String>,
    random: fastrand::Rng,
}

/// What has been billed, by DynamoDB's price list.
#[derive(Default)]
pub struct Used {
    /// By the partition's key, without its shard or id.
    pub writes: BTreeMap<String, u64>,
    pub reads: u64,
    pub requests: u64,
}

impl FakeDynamo {
    pub fn new(fault_percent: u8) -> Self {
        Self(Mutex::new(State {
            items: BTreeMap::new(),
            fault_percent,
            calls_left: usize::MAX,
            faults_seen: BTreeSet::new(),
            used: Used::default(),
            applied_tokens: BTreeSet::new(),
            random: fastrand::Rng::with_seed(6),
        }))
    }

    pub fn bytes(&self) -> u64 {
        self.0.lock().unwrap().items.values().map(size).sum()
    }

    pub fn partitions(&self) -> BTreeSet<String> {
        self.0.lock().unwrap().items.keys().map(|key| key.0.clone()).collect()
    }
}

impl Transport for FakeDynamo {
    fn call(&self, request: &Request<'_>) -> Result<Response, TransportError> {
        let target = request.headers.iter().find(|header| header.0 == "x-amz-target").unwrap().1;
        let input: Value = serde_json::from_slice(request.body).unwrap();
        let mut state = self.0.lock().unwrap();
        state.calls_left =
            state.calls_left.checked_sub(1).ok_or(TransportError::Permanent("crashed".into()))?;
        state.used.requests += 1;
        if state.fault("throttled") {
            return Ok(reply(400, json!({"__type": "x#ProvisionedThroughputExceededException"})));
        }
        let response = match target.strip_prefix("DynamoDB_20120810.").unwrap() {
            "BatchGetItem" => state.get(&input["RequestItems"]["state"]),
            "BatchWriteItem" => state.write(input["RequestItems"]["state"].as_array().unwrap()),
            "Query" => state.query(&input),
            "Scan" => state.scan(&input),
            "TransactWriteItems" => {
                assert!(request.body.len() <= 4_000_000);
                state.transact(&input)
            }
            other => panic!("{other} is in no role's policy"),
        };
        Ok(if state.fault("failed after taking effect") { reply(500, "") } else { response })
    }
}

impl State {
    fn fault(&mut self, name: &'static str) -> bool {
        let happens = self.random.u8(0..100) < self.fault_percent;
        self.faults_seen.extend(happens.then_some(name));
        happens
    }

    fn processed(&mut self, name: &'static str, asked: usize) -> usize {
        if self.fault(name) { self.random.usize(0..asked) } else { asked }
    }

    fn get(&mut self, request: &Value) -> Response {
        let keys = request["Keys"].as_array().unwrap();
        assert_eq!(request["ConsistentRead"], true);
        assert_distinct(keys.iter(), 100);
        let (done, rest) = keys.split_at(self.processed("unprocessed keys", keys.len()));
        let found: Vec<_> = done.iter().rev().filter_map(|item| self.items.get(&key(item))).collect();
        let absent = (done.len() - found.len()) as u64;
        self.used.reads += absent + found.iter().map(|item| size(item).div_ceil(4096)).sum::<u64>();
        let rest = if rest.is_empty() { json!({}) } else { json!({"state": {"Keys": rest}}) };
        reply(200, json!({"Responses": {"state": found}, "UnprocessedKeys": rest}))
    }

    fn write(&mut self, requests: &[Value]) -> Response {
        assert_distinct(requests.iter().map(|request| subject(only(request).1)), 25);
        let (done, rest) = requests.split_at(self.processed("unprocessed items", requests.len()));
        done.iter().for_each(|request| self.apply(only(request), 1));
        reply(
            200,
            json!({"UnprocessedItems": if rest.is_empty() { json!({}) } else { json!({"state": rest}) }}),
        )
    }

    fn query(&mut self, input: &Value) -> Response {
        assert_eq!(input["ConsistentRead"], true);
        let values = &input["ExpressionAttributeValues"];
        let partition = values[":partition"]["S"].as_str().unwrap();
        let prefix = values[":prefix"]["S"].as_str().inspect(|text| assert!(!text.is_empty())).unwrap_or("");
        let after = input.get("ExclusiveStartKey").map(|start| key(start).1);
        assert!(after.iter().all(|after| after.starts_with(prefix)), "the start is outside the range");
        let asked = input["Limit"].as_u64().unwrap() as usize;
        let limit = self.processed("short page", asked).max(1);
        let from =
            values[":from"]["S"].as_str().into_iter().chain(after.as_deref()).fold(prefix, std::cmp::max);
        let matching = (self.items.range((partition.to_owned(), from.to_owned())..))
            .take_while(|((pk, sk), _)| pk == partition && sk.starts_with(prefix))
            .filter(|((_, sk), _)| Some(sk) != after.as_ref());
        let items: Vec<_> = matching.map(|(_, item)| item).take(limit).collect();
        self.used.reads += items.iter().copied().map(size).sum::<u64>().div_ceil(4096).max(1);
        let last = items.last().filter(|_| items.len() == limit);
        let last = last.map(|item| json!({"pk": item["pk"], "sk": item["sk"]}));
        reply(200, json!({"Items": items, "LastEvaluatedKey": last}))
    }

    fn scan(&mut self, input: &Value) -> Response {
        assert_eq!(input["ConsistentRead"], true);
        let (after, limit) =
            (input.get("ExclusiveStartKey").map(key), self.processed("short page", 300).max(1));
        let page: Vec<_> =
            self.items.iter().filter(|(at, _)| Some(*at) > after.as_ref()).take(limit).collect();
        self.used.reads += page.iter().map(|(_, item)| size(item)).sum::<u64>().div_ceil(4096);
        let keys: Vec<_> = page.iter().map(|(_, item)| json!({"pk": item["pk"], "sk": item["sk"]})).collect();
        reply(200, json!({"Items": keys, "LastEvaluatedKey": keys.get(limit - 1)}))
    }

    fn transact(&mut self, input: &Value) -> Response {
        let steps: Vec<_> = input["TransactItems"].as_array().unwrap().iter().map(only).collect();
        let token = input["ClientRequestToken"].as_str().unwrap();
        assert_distinct(steps.iter().map(|step| subject(step.1)), 100);
        if self.applied_tokens.contains(token) {
            return reply(200, "{}");
        }
        let verdict =
            |step: &(&str, &Value)| if self.holds(step.1) { "None" } else { "ConditionalCheckFailed" };
        let mut codes: Vec<_> = steps.iter().map(verdict).collect();
        if self.fault("conflict") {
            codes.fill("None");
            codes[0] = "TransactionConflict";
        }
        if codes.iter().any(|code| *code != "None") {
            let reasons: Vec<_> = codes.iter().map(|code| json!({ "Code": code })).collect();
            return reply(
                400,
                json!({"__type": "x#TransactionCanceledException", "CancellationReasons": reasons}),
            );
        }
        self.applied_tokens.insert(token.to_owned());
        steps.into_iter().for_each(|step| self.apply(step, 2));
        reply(200, "{}")
    }

    fn holds(&self, step: &Value) -> bool {
        let Some(expression) = step["ConditionExpression"].as_str() else { return true };
        let item = self.items.get(&key(subject(step)));
        let attribute = |name: &str| item?.get(step["ExpressionAttributeNames"][name].as_str().unwrap());
        let value = |name: &str| &step["ExpressionAttributeValues"][name];
        let number = |value: &Value| value["N"].as_str().unwrap().parse::<i64>().unwrap();
        expression.split(" OR ").any(|term| match term.split([' ', '(', ')']).collect::<Vec<_>>()[..] {
            ["attribute_not_exists", name, ""] => attribute(name).is_none(),
            [name, "=", other] => attribute(name) == Some(value(other)),
            [name, "<", other] => attribute(name).is_some_and(|own| number(own) < number(value(other))),
            _ => panic!("cannot read {term}"),
        })
    }

    /// A write is billed for the larger of the old item and the new, and a check like a write.
    fn apply(&mut self, (kind, body): (&str, &Value), units_per_kilobyte: u64) {
        let (item, partition) = (subject(body), key(subject(body)).0);
        let kilobytes = size(item).max(self.items.get(&key(item)).map_or(0, size)).div_ceil(1024);
        let account = match partition.split_once(':') {
            Some((kind, space)) if !kind.starts_with("chunk") => space,
            _ => partition.split(|letter: char| letter.is_ascii_digit()).next().unwrap(),
        };
        *self.used.writes.entry(account.to_owned()).or_default() += kilobytes * units_per_kilobyte;
        if kind.starts_with("Put") {
            assert!(size(item) <= 400 * 1024, "the item is too large");
            self.items.insert(key(item), item.clone());
        } else if kind.starts_with("Delete") {
            self.items.remove(&key(item));
        }
    }
}

fn only(object: &Value) -> (&str, &Value) {
    object.as_object().unwrap().iter().map(|(name, body)| (name.as_str(), body)).next().unwrap()
}

fn size(item: &Value) -> u64 {
    let attribute = |(name, value): (&String, &Value)| match only(value) {
        ("B", encoded) => name.len() + encoded.as_str().unwrap().trim_end_matches('=').len() * 3 / 4,
        (_, text) => name.len() + text.as_str().unwrap().len(),
    };
    item.as_object().unwrap().iter().map(attribute).sum::<usize>() as u64
}

fn subject(body: &Value) -> &Value {
    body.get("Item").unwrap_or(&body["Key"])
}

fn key(item: &Value) -> Key {
    let [pk, sk] = ["pk", "sk"].map(|name| item[name]["S"].as_str().unwrap().to_owned());
    assert!((1..=2048).contains(&pk.len()) && (1..=1024).contains(&sk.len()));
    (pk, sk)
}

fn assert_distinct<'a>(items: impl ExactSizeIterator<Item = &'a Value>, most: usize) {
    let count = items.len();
    assert!((1..=most).contains(&count), "{count} items in one call");
    assert_eq!(items.map(key).collect::<BTreeSet<_>>().len(), count, "a key stands twice in one call");
}
