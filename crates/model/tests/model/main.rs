mod blocking;
mod bundled;
mod docs;
mod documents;
mod errors;
mod examples;
mod expressions;
mod extends;
mod fuzz;
mod limits;
mod merge_laws;
mod merging;
mod stored;

use duebridge_model::{
    Item, Mapper, Model, ModelError, NoLookups, RawTypeId, Record, Renderer, RowTypeId, Stamp, TypeId,
    Unreadable, Update, Value,
};
use jiff::civil::{Date, date};

const TODAY: Date = date(2026, 3, 31);

/// A model whose last table is the fields of its one row type.
const SMALL: &str = r#"[constants]
rate = 0.19
codes = ["01", "02"]
since = 2026-01-01

[tables.country]
entries = { D = "DE" }

[tables.days]
entries = { A = 14 }
default = 30

[raw.row.fields]
no = "text"
name = "text"
blank = "text"
missing = "text"
amount = "decimal"
unset = "decimal"
broken = "decimal"
lines.fields = { kind = "text", amount = "decimal" }

[items.thing]
key = ["number"]
from.row = { key = ["no"], copy = true }

[rows.things]
from = "thing"
id = "number"

[rows.things.fields]
"#;

fn compile(text: &str) -> Model {
    Model::compile("test.toml", text).unwrap_or_else(|error| panic!("{error}"))
}

fn mistake(text: &str) -> ModelError {
    Model::compile("test.toml", text).err().unwrap_or_else(|| panic!("this compiled:\n{text}"))
}

fn with_field(expression: &str) -> String {
    format!("{SMALL}value = {}\n", serde_json::Value::from(expression))
}

fn decimal(text: &str) -> Value {
    Value::Decimal(text.parse().unwrap())
}

fn record(model: &Model, raw: RawTypeId, fields: &[(&str, Value)]) -> Record {
    let kind = &model.raws[raw].record;
    let mut values = vec![Value::Absent; kind.width()];
    for (name, value) in fields {
        values[kind.slot(name).unwrap()] = value.clone();
    }
    values.into()
}

fn load(model: &Model, number: u64, raws: &[(RawTypeId, Record)]) -> Vec<Update> {
    let mut mapper = Mapper::new(model, number, number as i64, TODAY, Unreadable::Store);
    let mut updates = Vec::new();
    for (raw, record) in raws {
        mapper.map(*raw, record, &Stamp::default(), &mut updates).unwrap();
    }
    updates
}

fn fold(updates: impl IntoIterator<Item = Update>) -> Item {
    let mut item = Item::default();
    updates.into_iter().for_each(|update| item.merge(update.change));
    item
}

fn encoded(item: &Item) -> Vec<u8> {
    let mut bytes = Vec::new();
    item.encode(&mut bytes);
    bytes
}

/// Each row's JSON, or its code and message if it is unmappable.
fn rows(model: &Model, row_type: RowTypeId, item: &Item) -> Vec<Result<serde_json::Value, String>> {
    let mut renderer = Renderer::new(model, TODAY);
    let rendered = renderer.render(row_type, "1", item, &mut NoLookups);
    let row = |row: &duebridge_model::Row| match &row.content {
        Ok(ready) => Ok(serde_json::from_slice(&rendered.json[ready.json.clone()]).unwrap()),
        Err(fault) => Err(format!("{}: {}", fault.code, fault.message)),
    };
    rendered.rows.iter().map(row).collect()
}

/// The row that a model like [`SMALL`] makes of one raw item.
fn sample_row(model: &Model) -> Result<serde_json::Value, String> {
    let line = |kind, amount| Value::Record([Value::text(kind), amount].into());
    let lines = [line("b", decimal("0.10")), line("a", decimal("0.20")), line("b", Value::Null)];
    let fields = [
        ("no", Value::text("1")),
        ("name", Value::text("Müller")),
        ("blank", Value::text("")),
        ("amount", decimal("100.50")),
        ("unset", Value::Null),
        ("broken", Value::bad("`broken` is no decimal")),
        ("lines", Value::List(lines.into())),
    ];
    rows(
        model,
        TypeId::at(0),
        &fold(load(model, 1, &[(TypeId::at(0), record(model, TypeId::at(0), &fields))])),
    )
    .remove(0)
}

/// Servers compile models on threads of 2 MiB, and need some of that themselves.
fn on_small_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(3 << 19).spawn(test).unwrap().join().unwrap();
}
