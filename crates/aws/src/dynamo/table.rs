//! DynamoDB's calls on one table, within its limits. Every read is consistent.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use duebridge_engine::store::StoreError;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::client::{ATTEMPTS, Service};
use crate::{Aws, AwsError};

pub(super) const KEYS_PER_READ: usize = 100;
pub(super) const ITEMS_PER_BATCH: usize = 25;
pub(super) const ITEMS_PER_TRANSACTION: usize = 100;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Attribute {
    S(String),
    N(String),
    /// In Base64.
    B(String),
}

impl Attribute {
    pub fn text(text: &str) -> Self {
        Self::S(text.to_owned())
    }

    pub fn number(number: i64) -> Self {
        Self::N(number.to_string())
    }

    pub fn bytes(bytes: &[u8]) -> Self {
        Self::B(STANDARD.encode(bytes))
    }
}

/// An item, or only its key: the partition `pk` and the sort key `sk`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Item(BTreeMap<String, Attribute>);

impl Item {
    pub fn at(partition: &str, key: &str) -> Self {
        Self(BTreeMap::new()).with("pk", Attribute::text(partition)).with("sk", Attribute::text(key))
    }

    pub fn with(mut self, name: &str, value: Attribute) -> Self {
        self.0.insert(name.to_owned(), value);
        self
    }

    pub fn key(&self) -> &str {
        self.text("sk").unwrap_or_default()
    }

    pub fn partition(&self) -> &str {
        self.text("pk").unwrap_or_default()
    }

    pub fn address(&self) -> Self {
        Self::at(self.partition(), self.key())
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        if let Attribute::S(text) = self.0.get(name)? { Some(text) } else { None }
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        if let Attribute::N(number) = self.0.get(name)? { number.parse().ok() } else { None }
    }

    pub fn bytes(&self, name: &str) -> Option<Vec<u8>> {
        if let Attribute::B(encoded) = self.0.get(name)? { STANDARD.decode(encoded).ok() } else { None }
    }
}

#[derive(Debug, Clone)]
pub(super) enum Condition {
    Lacks(&'static str),
    Equals(&'static str, Attribute),
    Below(&'static str, Attribute),
}

#[derive(Debug, Clone)]
pub(super) enum Operation {
    Put(Item),
    Delete(Item),
    Check(Item),
}

/// An operation in a transaction, which is cancelled unless any one of the conditions holds.
#[derive(Debug, Clone)]
pub(super) struct Step(pub Operation, pub Vec<Condition>);

/// Which of a partition's sort keys a query asks for.
pub(super) enum Keys<'a> {
    From(&'a str),
    /// A prefix, and the key to go on after, which must start with it.
    StartingWith(&'a str, Option<&'a str>),
}

/// One page of a partition, in key order.
#[derive(Deserialize)]
pub(super) struct Page {
    #[serde(rename = "Items")]
    pub items: Vec<Item>,
    /// Absent at the end. A page is also cut at 1 MB, so a short one proves nothing.
    #[serde(rename = "LastEvaluatedKey")]
    pub last: Option<Item>,
}

pub(super) struct Table {
    pub aws: Aws,
    pub name: String,
}

impl Table {
    pub fn new(aws: Aws, name: &str) -> Self {
        Self { aws, name: name.to_owned() }
    }

    fn call<T: DeserializeOwned>(&self, action: &str, input: &Value) -> Result<T, AwsError> {
        self.aws.json(Service::DynamoDb, action, input)
    }

    pub fn damaged(&self) -> StoreError {
        StoreError::Unreadable(format!(
            "an item in the DynamoDB table `{}` is damaged or missing. Restore the table to an earlier point in time",
            self.name
        ))
    }

    pub fn get(&self, address: &Item) -> Result<Option<Item>, AwsError> {
        Ok(self.get_batch(std::slice::from_ref(address))?.pop())
    }

    /// Reads up to [`KEYS_PER_READ`] distinct addresses.
    pub fn get_batch(&self, addresses: &[Item]) -> Result<Vec<Item>, AwsError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Reply {
            responses: BTreeMap<String, Vec<Item>>,
            #[serde(default)]
            unprocessed_keys: BTreeMap<String, Unprocessed>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Unprocessed {
            keys: Vec<Item>,
        }
        let mut found = Vec::new();
        self.until_processed("BatchGetItem", addresses.to_vec(), |keys| {
            let input = json!({"RequestItems": {&self.name: {"Keys": keys, "ConsistentRead": true}}});
            let reply: Reply = self.call("BatchGetItem", &input)?;
            found.extend(reply.responses.into_values().flatten());
            Ok(reply.unprocessed_keys.into_values().flat_map(|rest| rest.keys).collect())
        })?;
        Ok(found)
    }

    /// Puts an item that nobody can see yet, or deletes one that nobody can see any more: there is neither
    /// a fence nor an order. It costs half as much as a transaction.
    pub fn write_batches(&self, mut operations: impl Iterator<Item = Operation>) -> Result<(), AwsError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Reply {
            #[serde(default)]
            unprocessed_items: BTreeMap<String, Vec<Value>>,
        }
        loop {
            let batch = operations.by_ref().take(ITEMS_PER_BATCH).filter_map(|operation| match operation {
                Operation::Put(item) => Some(json!({"PutRequest": {"Item": item}})),
                Operation::Delete(key) => Some(json!({"DeleteRequest": {"Key": key}})),
                Operation::Check(_) => None,
            });
            let batch: Vec<Value> = batch.collect();
            if batch.is_empty() {
                return Ok(());
            }
            self.until_processed("BatchWriteItem", batch, |requests| {
                let reply: Reply =
                    self.call("BatchWriteItem", &json!({"RequestItems": {&self.name: requests}}))?;
                Ok(reply.unprocessed_items.into_values().flatten().collect())
            })?;
        }
    }

    /// A batch call succeeds even when it has done only a part, and hands the rest back.
    fn until_processed<T>(
        &self,
        action: &str,
        mut pending: Vec<T>,
        mut attempt: impl FnMut(&[T]) -> Result<Vec<T>, AwsError>,
    ) -> Result<(), AwsError> {
        let mut fruitless = 0;
        loop {
            let rest = attempt(&pending)?;
            if rest.is_empty() {
                return Ok(());
            }
            fruitless = if rest.len() < pending.len() { 0 } else { fruitless + 1 };
            if fruitless == ATTEMPTS {
                return Err(AwsError::Setup(format!(
                    "DynamoDB left {action} on `{}` unprocessed through every retry. Check the table's throughput quota",
                    self.name
                )));
            }
            self.aws.back_off(fruitless + 1);
            pending = rest;
        }
    }

    pub fn query(&self, partition: &str, keys: Keys<'_>, limit: usize) -> Result<Page, AwsError> {
        let mut input = json!({
            "TableName": self.name,
            "ConsistentRead": true,
            "Limit": limit,
            "KeyConditionExpression": "pk = :partition",
            "ExpressionAttributeValues": {":partition": Attribute::text(partition)},
        });
        let (prefix, after) = match keys {
            Keys::StartingWith(prefix, after) => (prefix, after),
            Keys::From(from) => {
                input["KeyConditionExpression"] = json!("pk = :partition AND sk >= :from");
                input["ExpressionAttributeValues"][":from"] = json!(Attribute::text(from));
                ("", None)
            }
        };
        // DynamoDB refuses an empty text as a key.
        if !prefix.is_empty() {
            input["KeyConditionExpression"] = json!("pk = :partition AND begins_with(sk, :prefix)");
            input["ExpressionAttributeValues"][":prefix"] = json!(Attribute::text(prefix));
        }
        if let Some(after) = after {
            input["ExclusiveStartKey"] = json!(Item::at(partition, after));
        }
        self.call("Query", &input)
    }

    pub fn scan_keys(&self, after: Option<Item>) -> Result<Page, AwsError> {
        let mut input =
            json!({"TableName": self.name, "ConsistentRead": true, "ProjectionExpression": "pk, sk"});
        if let Some(after) = after {
            input["ExclusiveStartKey"] = json!(after);
        }
        self.call("Scan", &input)
    }

    /// Applies all steps, or none. Returns the indexes of those whose condition failed.
    pub fn transact(&self, steps: &[Step]) -> Result<Vec<usize>, AwsError> {
        let mut input = json!({});
        input["TransactItems"] = steps.iter().map(|step| self.encode(step)).collect();
        let mut failed = 0;
        loop {
            // With a token, a transaction that is repeated after a lost answer is not applied twice, and
            // does not fail on its own effect.
            input["ClientRequestToken"] = json!(unique_id());
            let Err(error) = self.call::<IgnoredAny>("TransactWriteItems", &input) else {
                return Ok(Vec::new());
            };
            let AwsError::Refused { reasons, .. } = &error else { return Err(error) };
            let unmet: Vec<usize> =
                (0..reasons.len()).filter(|&at| reasons[at] == "ConditionalCheckFailed").collect();
            if !unmet.is_empty() {
                return Ok(unmet);
            }
            failed += 1;
            let passing = ["TransactionConflict", "ThrottlingError", "ProvisionedThroughputExceeded"];
            if failed == ATTEMPTS || !reasons.iter().any(|reason| passing.contains(&reason.as_str())) {
                return Err(error);
            }
            self.aws.back_off(failed);
        }
    }

    fn encode(&self, Step(operation, conditions): &Step) -> Value {
        let (kind, field, item) = match operation {
            Operation::Put(item) => ("Put", "Item", item),
            Operation::Delete(key) => ("Delete", "Key", key),
            Operation::Check(key) => ("ConditionCheck", "Key", key),
        };
        let mut body = json!({"TableName": self.name, field: item});
        let mut terms = Vec::new();
        for (index, condition) in conditions.iter().enumerate() {
            let (name, comparison) = match condition {
                Condition::Lacks(name) => (name, None),
                Condition::Equals(name, value) => (name, Some(("=", value))),
                Condition::Below(name, value) => (name, Some(("<", value))),
            };
            // DynamoDB reserves several hundred words, so no name stands in an expression itself.
            body["ExpressionAttributeNames"][format!("#n{index}")] = json!(name);
            terms.push(match comparison {
                None => format!("attribute_not_exists(#n{index})"),
                Some((sign, value)) => {
                    body["ExpressionAttributeValues"][format!(":v{index}")] = json!(value);
                    format!("#n{index} {sign} :v{index}")
                }
            });
        }
        if !terms.is_empty() {
            body["ConditionExpression"] = json!(terms.join(" OR "));
        }
        Value::Object([(kind.to_owned(), body)].into_iter().collect())
    }
}

/// 32 hexadecimal digits, by way of `RandomState`, whose keys come from the operating system. `fastrand` seeds
/// itself from the time and the thread, which can be the same in two Lambdas.
pub(super) fn unique_id() -> String {
    use std::hash::{BuildHasher, RandomState};
    format!("{:016x}{:016x}", RandomState::new().hash_one(0), RandomState::new().hash_one(1))
}
