mod files;
mod fuzz;
mod idocs;
mod lists;
mod values;

use duebridge_formats::*;
use duebridge_model::TypeId;
use duebridge_model::{Model, RawField, Value};
use jiff::tz::TimeZone;
use serde_json::{Value as Json, json};

const MODEL: &str = r#"
[raw.row.fields]
id = "text"
full_name = "text"
amount = "decimal"
count = "integer"
since = "date"
at = "timestamp"
gone = "boolean"
price = { type = "decimal", decimal_mark = "," }
born = { type = "date", format = "%m/%d/%y" }
tags.fields = { tag = "text", weight = "decimal" }

[raw.ORDERS]
idoc = true
[raw.ORDERS.fields.E1HEAD.fields]
ID = "text"
NAME = { type = "text", missing = "keep" }
NOTE = { type = "text", from = "/ACME/NOTE" }
NETWR = "decimal"
DATUM = "date"
E1LINE.fields = { POSNR = "integer" }

[items.thing]
key = ["key"]
[items.thing.from.row]
key = ["id"]
set = { name = "full_name" }

[rows.things]
from = "thing"
id = "key"
fields = { name = "name" }
"#;

fn model() -> &'static Model {
    static COMPILED: std::sync::OnceLock<Model> = std::sync::OnceLock::new();
    COMPILED.get_or_init(|| Model::compile("test.toml", MODEL).unwrap_or_else(|error| panic!("{error}")))
}

fn berlin() -> Conventions {
    Conventions { zone: TimeZone::get("Europe/Berlin").unwrap(), decimal_mark: None, date_order: None }
}

fn text(body: &[u8]) -> Result<Text, InputError> {
    let mut spool = Spool::new(&std::env::temp_dir(), 256);
    spool.append(body).unwrap();
    Text::of_file(&mut spool, None, None)
}

fn show(record: &[Value], fields: &[RawField]) -> Json {
    to_json(record, fields).into()
}

fn body_error(error: InputError) -> BodyError {
    match error {
        InputError::Body(error) => error,
        InputError::Spool(error) => panic!("{error}"),
    }
}

fn read_with(body: &[u8], conventions: &Conventions) -> Result<Vec<(u64, Json)>, BodyError> {
    let mut rows = Vec::new();
    let mut file = text(body)
        .and_then(|text| File::survey(text, model(), TypeId::at(0), conventions, ListHints::default()))
        .map_err(body_error)?;
    file.read(|parsed| {
        let fields = &model().raws[TypeId::at(0)].fields;
        rows.push((parsed.line, parsed.content.map_or_else(Json::from, |(_, record)| show(&record, fields))));
        Ok::<_, InputError>(())
    })
    .expect("a file that passed the survey can be read");
    Ok(rows)
}

#[track_caller]
fn rows(body: impl AsRef<[u8]>) -> Json {
    read_with(body.as_ref(), &berlin()).unwrap().into_iter().map(|(_, row)| row).collect()
}

#[track_caller]
fn refused(body: impl AsRef<[u8]>) -> BodyError {
    read_with(body.as_ref(), &berlin()).unwrap_err()
}

fn idocs(body: impl AsRef<[u8]>) -> Result<Vec<Json>, BodyError> {
    let mut all = Vec::new();
    let read = |mut text| {
        read_idocs(
            &mut text,
            model(),
            &berlin().zone,
            |Parsed { line, source, content, stamp, identity, .. }| {
                let content =
                    content.map_or_else(Json::from, |(raw, record)| show(&record, &model().raws[raw].fields));
                all.push(json!({
                "line": line, "source": source, "content": content,
                "time": stamp.time, "counter": &*stamp.counter, "identity": identity.map(|it| format!("{} {}", it.number, it.content)),
            }));
                Ok::<_, InputError>(())
            },
        )
    };
    text(body.as_ref()).and_then(read).map_err(body_error)?;
    Ok(all)
}
