//! Checks a variant's text, and resolves its `extends` once, so that it means the same on every collector.

use duebridge_config::{Invalid, check_id};
use duebridge_model::{Model, ModelError, bundled};

use super::secret::check_no_token;
use super::variant_in_use::has_dunning_rules;
use super::variant_versions::{Base, COLUMNS, Stored, stored_version};
use crate::db::{Sql, params};
use crate::error::{Error, Result};

/// A text that compiles and passes its own examples.
pub(super) struct Checked {
    pub model: String,
    pub resolved: String,
    pub base: Option<Base>,
    pub objects: Vec<String>,
    pub examples: usize,
}

impl Checked {
    pub(super) fn new(sql: Sql, name: &str, text: &str) -> Result<Self> {
        check_id(name).map_err(|message| Invalid::at("name", message))?;
        check_no_token(name).map_err(|message| Invalid::at("name", message))?;
        check_no_token(text).map_err(|message| Invalid::at("model", message))?;
        // The compiler forgives them at a file's end, but PostgreSQL cannot hold one.
        if text.contains('\0') {
            return Err(
                Invalid::at("model", "holds a NUL character; save the file again as UTF-8 text").into()
            );
        }
        let (file, extends) = (format!("{name}.toml"), Model::base_of(text));
        let base = extends.as_deref().map(|extends| find_base(sql, name, extends)).transpose()?.flatten();
        let others = match (&extends, &base) {
            (Some(extends), Some(base)) => vec![(extends.clone(), base.resolved.clone())],
            // Only their names are needed, for the error's suggestion.
            _ => {
                let select = "SELECT name FROM control_variants WHERE stage = 'live' AND name <> $1";
                sql.all(select, params![name], |row| Ok((row.get(0)?, String::new())))?
            }
        };
        let model = Model::compile_among(&file, text, &others).map_err(at_fault)?;
        let mut examples = run_examples(&model, &file, text)?;
        // The bundled examples expect the dunning rules, which a text for collectors of 0.1.0 cannot have.
        let is_edited_copy =
            extends.is_none() && has_dunning_rules(text) && bundled::text(name) != Some(text);
        if let Some(guard) = bundled::examples(name).filter(|_| is_edited_copy && examples == 0) {
            examples = run_examples(&model, &format!("{name}.examples.toml"), guard)
                .map_err(|error| against_bundled(name, error))?;
        }
        let resolved = if extends.is_some() { model.show() } else { text.to_owned() };
        // Two texts that are each within the limits may be past them together.
        Model::compile(&format!("{name} (resolved)"), &resolved).map_err(at_fault)?;
        Ok(Self {
            model: text.to_owned(),
            resolved,
            base: base.map(|Stored { this, .. }| Base { name: this.name, version: this.version }),
            objects: model.rows.iter().map(|row| row.name.clone()).collect(),
            examples,
        })
    }

    pub(super) fn is_same_as(&self, stored: &Stored) -> bool {
        self.model == stored.model && self.resolved == stored.resolved
    }
}

/// `extends` is a name, which means the live version, or `name@version`. A variant's own name means the bundled model.
fn find_base(sql: Sql, own_name: &str, extends: &str) -> Result<Option<Stored>> {
    let numbered =
        extends.split_once('@').and_then(|(name, version)| Some((name, Some(version.parse().ok()?))));
    let (name, version) = numbered.unwrap_or((extends, None));
    if name == own_name || check_id(name).is_err() {
        return Ok(None);
    }
    match stored_version(sql, name, version) {
        Err(Error::NotFound(_)) => Ok(None),
        found => found.map(Some),
    }
}

fn run_examples(model: &Model, file: &str, text: &str) -> Result<usize> {
    let results = model.test(file, text).map_err(at_fault)?;
    let failed: Vec<_> = results.iter().filter(|result| !result.differences.is_empty()).collect();
    let Some(first) = failed.first() else { return Ok(results.len()) };
    let message = format!(
        "the variant fails {} of its {} examples; correct the mapping, or what they expect",
        failed.len(),
        results.len()
    );
    let reports = failed.iter().take(5).map(|result| {
        format!("\n\n{} ({file}:{})\n{:.2000}", result.name, result.line, result.differences.join("\n"))
    });
    let rendered = message.clone() + &reports.collect::<String>();
    Err(Error::Model { line: first.line, column: 1, message, rendered })
}

/// The line of such an error is not one of the text's.
fn against_bundled(name: &str, error: Error) -> Error {
    let Error::Model { rendered, .. } = error else { return error };
    let message = format!(
        "the variant fails the bundled examples of `{name}`. If the change is meant, add examples of your own, which \
         take their place; `duebridge model show {name} --examples` prints them"
    );
    Error::Model { line: 1, column: 1, rendered: format!("{message}\n\n{rendered}"), message }
}

fn at_fault(error: ModelError) -> Error {
    Error::Model {
        line: error.line,
        column: error.column,
        rendered: error.to_string(),
        message: error.message,
    }
}

/// Resolves the versions that 0.1.0 stored. There `extends` meant the bundled model, which that release stored too.
pub(super) fn resolve_stored(sql: Sql) -> Result<()> {
    let select =
        format!("SELECT {COLUMNS}, model, resolved FROM control_variants WHERE resolved = '' ORDER BY seq");
    let all = sql.all(&select, &[], Stored::from_row)?;
    for Stored { this, model, .. } in &all {
        let extends = Model::base_of(model);
        let base = all.iter().rfind(|it| it.this.bundled && Some(&it.this.name) == extends.as_ref());
        let others: Vec<_> = base.iter().map(|base| (base.this.name.clone(), base.model.clone())).collect();
        let compiled = extends.and_then(|_| Model::compile_among(&this.name, model, &others).ok());
        let resolved = compiled.map_or_else(|| model.clone(), |compiled| compiled.show());
        let base = base.filter(|base| base.this.name != this.name);
        let base = base.map(|base| Base { name: base.this.name.clone(), version: base.this.version });
        let update = "UPDATE control_variants SET resolved = $3, base = $4 WHERE name = $1 AND version = $2";
        sql.run(update, params![&this.name, this.version, &resolved, &serde_json::to_string(&base)?])?;
    }
    Ok(())
}
