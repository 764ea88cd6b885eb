//! A stack's table and bucket as two text files, with a line for each item and each object.

use std::fs;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use duebridge_engine::store::{Archive, Store};
use duebridge_sandbox::Server;
use serde_json::{Value, json};

use crate::tests::clock;
use crate::tests::moto::stack::Stack;
use crate::tests::moto::{self, put_to_s3};

const TABLE: &str = "table.jsonl";
const BUCKET: &str = "bucket.jsonl";
/// Stands for the sandbox's address in the desired state, since its port differs from test to test.
const ORIGIN: &str = "<sandbox>";
/// Stands for most of a chunk of zeros in Base64, which keeps the file small.
const ZEROS: (&str, usize) = ("<466600 times A>", 466_600);

/// In DynamoDB's own JSON, by key.
pub fn items(stack: &Stack) -> Vec<Value> {
    let (mut input, mut items) = (json!({"TableName": stack.name}), Vec::new());
    loop {
        let mut page = moto::dynamodb("Scan", &input);
        items.append(page["Items"].as_array_mut().unwrap());
        let Some(last) = page.get("LastEvaluatedKey") else { break };
        input["ExclusiveStartKey"] = last.clone();
    }
    items.sort_by_cached_key(|item| [item["pk"].to_string(), item["sk"].to_string()]);
    items
}

pub fn save(stack: &Stack, sandbox: &Server, folder: &Path) {
    fs::create_dir_all(folder).unwrap();
    let table: String = items(stack).iter().map(|item| format!("{item}\n")).collect();
    fs::write(folder.join(TABLE), table.replace(&"A".repeat(ZEROS.1), ZEROS.0)).unwrap();

    let archive = stack.archive();
    let line = |key: String| {
        let object = match String::from_utf8(archive.get(&key).unwrap().unwrap()) {
            Ok(text) => json!({"key": key, "text": text.replace(sandbox.origin(), ORIGIN)}),
            Err(binary) => json!({"key": key, "base64": STANDARD.encode(binary.as_bytes())}),
        };
        format!("{object}\n")
    };
    let bucket: String = archive.list("", None, usize::MAX).unwrap().into_iter().map(line).collect();
    fs::write(folder.join(BUCKET), bucket).unwrap();
}

/// Writes past the store and the archive, whose layouts are what is being tested.
pub fn restore(folder: &Path, sandbox: &Server) -> Stack {
    let stack = Stack::empty();
    let lines = |file| {
        let text = fs::read_to_string(folder.join(file)).unwrap().replace(ZEROS.0, &"A".repeat(ZEROS.1));
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>()
    };
    for mut item in lines(TABLE) {
        // The store takes no write before a table of format 1 is migrated, and that is for the tests to do.
        if item["pk"]["S"].as_str().is_some_and(|name| name.starts_with('r') && name.ends_with(":publishers"))
        {
            let state = STANDARD.decode(item["v"]["B"].as_str().unwrap()).unwrap();
            item["v"]["B"] = STANDARD.encode(following(sandbox, &state)).into();
        }
        let input = json!({"TableName": stack.name, "Item": item});
        moto::dynamodb("PutItem", &input);
    }
    for object in lines(BUCKET) {
        let body = match object["text"].as_str() {
            Some(text) => text.replace(ORIGIN, sandbox.origin()).into_bytes(),
            None => STANDARD.decode(object["base64"].as_str().unwrap()).unwrap(),
        };
        put_to_s3(&format!("{}/{}", stack.name, object["key"].as_str().unwrap()), &body);
    }
    follow_the_sandbox(&stack, sandbox);
    stack
}

fn follow_the_sandbox(stack: &Stack, sandbox: &Server) {
    let store = stack.store(clock());
    for (key, state) in store.scan("publishers", "", None, 9).unwrap() {
        let followed = following(sandbox, &state);
        assert!(followed == state || store.swap("publishers", &key, Some(&state), Some(&followed)).unwrap());
    }
}

/// The recorded state names the port that the sandbox had then.
fn following(sandbox: &Server, state: &[u8]) -> Vec<u8> {
    let state: Value = serde_json::from_slice(state).unwrap();
    let recorded = state["checkpoint"]["addresses"]["sap"].as_str().unwrap();
    let origin = recorded.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
    state.to_string().replace(&origin, sandbox.origin()).into_bytes()
}
