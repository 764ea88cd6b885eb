//! DynamoDB's calls on one table, within its limits. Every read is consistent.

use std::collections::HashMap;

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::config::Builder;
use aws_sdk_dynamodb::config::retry::{RetryPartition, TokenBucket};
use aws_sdk_dynamodb::error::BuildError;
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::types::{
    AttributeValue, ConditionCheck, Delete, DeleteRequest, KeysAndAttributes, Put, PutRequest,
    TransactWriteItem, WriteRequest,
};
use duebridge_engine::store::StoreError;

use crate::client::{ATTEMPTS, call, wait};
use crate::{Aws, AwsError};

pub(super) const KEYS_PER_READ: usize = 100;
pub(super) const ITEMS_PER_BATCH: usize = 25;
pub(super) const ITEMS_PER_TRANSACTION: usize = 100;

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Attribute(AttributeValue);

impl Attribute {
    pub fn text(text: &str) -> Self {
        Self(AttributeValue::S(text.to_owned()))
    }

    pub fn number(number: i64) -> Self {
        Self(AttributeValue::N(number.to_string()))
    }

    pub fn bytes(bytes: &[u8]) -> Self {
        Self(AttributeValue::B(bytes.into()))
    }
}

/// An item, or only its key: the partition `pk` and the sort key `sk`.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Item(HashMap<String, AttributeValue>);

impl Item {
    pub fn at(partition: &str, key: &str) -> Self {
        Self(HashMap::new()).with("pk", Attribute::text(partition)).with("sk", Attribute::text(key))
    }

    pub fn with(mut self, name: &str, value: Attribute) -> Self {
        self.0.insert(name.to_owned(), value.0);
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
        Some(self.0.get(name)?.as_s().ok()?)
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        self.0.get(name)?.as_n().ok()?.parse().ok()
    }

    pub fn bytes(&self, name: &str) -> Option<Vec<u8>> {
        Some(self.0.get(name)?.as_b().ok()?.as_ref().to_vec())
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

/// One page of a partition in key order, or of the table.
pub(super) struct Page {
    pub items: Vec<Item>,
    /// Absent at the end. A page is also cut at 1 MB, so a short one proves nothing.
    pub last: Option<Item>,
}

pub(super) struct Table {
    pub aws: Aws,
    pub name: String,
    client: Client,
}

impl Table {
    pub fn new(aws: Aws, name: &str) -> Self {
        // By default the SDK stops repeating calls when many fail. A table throttles all lanes at once while it
        // splits a partition, and that is to be waited out.
        let patient = RetryPartition::custom("state").token_bucket(TokenBucket::unlimited()).build();
        let client = Client::from_conf(Builder::from(&aws.config).retry_partition(patient).build());
        Self { aws, name: name.to_owned(), client }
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
        let action = "dynamodb:BatchGetItem";
        let mut found = Vec::new();
        self.until_processed(action, addresses.iter().map(|address| address.0.clone()).collect(), |keys| {
            let keys = KeysAndAttributes::builder().set_keys(Some(keys)).consistent_read(true).build()?;
            let reply = call(action, self.client.batch_get_item().request_items(&self.name, keys).send())?;
            let responses = reply.responses.ok_or(AwsError::Garbled { action })?;
            found.extend(responses.into_values().flatten().map(Item));
            Ok(reply.unprocessed_keys.into_iter().flatten().flat_map(|(_, rest)| rest.keys).collect())
        })?;
        Ok(found)
    }

    /// Puts an item that nobody can see yet, or deletes one that nobody can see any more: there is neither
    /// a fence nor an order. It costs half as much as a transaction.
    pub fn write_batches(&self, mut operations: impl Iterator<Item = Operation>) -> Result<(), AwsError> {
        let action = "dynamodb:BatchWriteItem";
        loop {
            let mut batch = Vec::new();
            for operation in operations.by_ref().take(ITEMS_PER_BATCH) {
                let request = match operation {
                    Operation::Put(item) => WriteRequest::builder()
                        .put_request(PutRequest::builder().set_item(Some(item.0)).build()?),
                    Operation::Delete(key) => WriteRequest::builder()
                        .delete_request(DeleteRequest::builder().set_key(Some(key.0)).build()?),
                    Operation::Check(_) => continue,
                };
                batch.push(request.build());
            }
            if batch.is_empty() {
                return Ok(());
            }
            self.until_processed(action, batch, |requests| {
                let reply =
                    call(action, self.client.batch_write_item().request_items(&self.name, requests).send())?;
                Ok(reply.unprocessed_items.into_iter().flatten().flat_map(|(_, rest)| rest).collect())
            })?;
        }
    }

    /// A batch call succeeds even when it has done only a part, and hands the rest back.
    fn until_processed<T>(
        &self,
        action: &str,
        mut pending: Vec<T>,
        mut attempt: impl FnMut(Vec<T>) -> Result<Vec<T>, AwsError>,
    ) -> Result<(), AwsError> {
        let mut fruitless = 0;
        loop {
            let asked = pending.len();
            let rest = attempt(pending)?;
            if rest.is_empty() {
                return Ok(());
            }
            fruitless = if rest.len() < asked { 0 } else { fruitless + 1 };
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
        let action = "dynamodb:Query";
        let mut query = (self.client.query().table_name(&self.name))
            .consistent_read(true)
            .limit(i32::try_from(limit).unwrap_or(i32::MAX))
            .key_condition_expression("pk = :partition")
            .expression_attribute_values(":partition", Attribute::text(partition).0);
        let (condition, name, text, after) = match keys {
            Keys::From(from) => ("sk >= :from", ":from", from, None),
            Keys::StartingWith(prefix, after) => ("begins_with(sk, :prefix)", ":prefix", prefix, after),
        };
        // DynamoDB refuses an empty text as a key.
        if !text.is_empty() {
            query = query
                .key_condition_expression(format!("pk = :partition AND {condition}"))
                .expression_attribute_values(name, Attribute::text(text).0);
        }
        let start = after.map(|after| Item::at(partition, after).0);
        let reply = call(action, query.set_exclusive_start_key(start).send())?;
        let items = reply.items.ok_or(AwsError::Garbled { action })?;
        Ok(Page { items: items.into_iter().map(Item).collect(), last: reply.last_evaluated_key.map(Item) })
    }

    /// One page of the keys of the whole table.
    pub fn scan_keys(&self, after: Option<Item>) -> Result<Page, AwsError> {
        let action = "dynamodb:Scan";
        let scan =
            self.client.scan().table_name(&self.name).consistent_read(true).projection_expression("pk, sk");
        let reply = call(action, scan.set_exclusive_start_key(after.map(|after| after.0)).send())?;
        let items = reply.items.ok_or(AwsError::Garbled { action })?;
        Ok(Page { items: items.into_iter().map(Item).collect(), last: reply.last_evaluated_key.map(Item) })
    }

    /// Applies all steps, or none. Returns the indexes of those whose condition failed.
    pub fn transact(&self, steps: &[Step]) -> Result<Vec<usize>, AwsError> {
        // With a token, a transaction that is repeated after a lost answer is not applied twice, and does not fail
        // on its own effect.
        let mut token = unique_id();
        let mut failed = 0;
        loop {
            let items = steps.iter().map(|step| self.encode(step)).collect::<Result<_, _>>()?;
            let request = self.client.transact_write_items().set_transact_items(Some(items));
            let Err(error) = wait(request.client_request_token(&token).send()) else { return Ok(Vec::new()) };
            let is_transient = match error.as_service_error() {
                Some(TransactWriteItemsError::TransactionCanceledException(cancelled)) => {
                    let reasons: Vec<&str> = cancelled
                        .cancellation_reasons()
                        .iter()
                        .map(|why| why.code().unwrap_or_default())
                        .collect();
                    let unmet: Vec<usize> =
                        (0..reasons.len()).filter(|&at| reasons[at] == "ConditionalCheckFailed").collect();
                    if !unmet.is_empty() {
                        return Ok(unmet);
                    }
                    token = unique_id();
                    let transient =
                        ["TransactionConflict", "ThrottlingError", "ProvisionedThroughputExceeded"];
                    reasons.iter().any(|reason| transient.contains(reason))
                }
                Some(TransactWriteItemsError::TransactionInProgressException(_)) => true,
                _ => false,
            };
            failed += 1;
            if failed == ATTEMPTS || !is_transient {
                return Err(AwsError::of("dynamodb:TransactWriteItems", &error));
            }
            self.aws.back_off(failed);
        }
    }

    fn encode(&self, Step(operation, conditions): &Step) -> Result<TransactWriteItem, BuildError> {
        let (mut terms, mut names, mut values) = (Vec::new(), HashMap::new(), HashMap::new());
        for (index, condition) in conditions.iter().enumerate() {
            let (name, comparison) = match condition {
                Condition::Lacks(name) => (name, None),
                Condition::Equals(name, value) => (name, Some(("=", value))),
                Condition::Below(name, value) => (name, Some(("<", value))),
            };
            // DynamoDB reserves several hundred words, so no name stands in an expression itself.
            names.insert(format!("#n{index}"), name.to_string());
            terms.push(match comparison {
                None => format!("attribute_not_exists(#n{index})"),
                Some((sign, value)) => {
                    values.insert(format!(":v{index}"), value.0.clone());
                    format!("#n{index} {sign} :v{index}")
                }
            });
        }
        // The SDK's three builders have the same methods, and no trait in common. DynamoDB refuses an empty part.
        macro_rules! conditional {
            ($builder:expr) => {
                $builder
                    .table_name(&self.name)
                    .set_condition_expression((!terms.is_empty()).then(|| terms.join(" OR ")))
                    .set_expression_attribute_names((!names.is_empty()).then_some(names))
                    .set_expression_attribute_values((!values.is_empty()).then_some(values))
                    .build()?
            };
        }
        let step = TransactWriteItem::builder();
        let step = match operation.clone() {
            Operation::Put(item) => step.put(conditional!(Put::builder().set_item(Some(item.0)))),
            Operation::Delete(key) => step.delete(conditional!(Delete::builder().set_key(Some(key.0)))),
            Operation::Check(key) => {
                step.condition_check(conditional!(ConditionCheck::builder().set_key(Some(key.0))))
            }
        };
        Ok(step.build())
    }
}

/// 32 hexadecimal digits, by way of `RandomState`, whose keys come from the operating system. `fastrand` seeds
/// itself from the time and the thread, which can be the same in two Lambdas.
pub(super) fn unique_id() -> String {
    use std::hash::{BuildHasher, RandomState};
    format!("{:016x}{:016x}", RandomState::new().hash_one(0), RandomState::new().hash_one(1))
}
