use duebridge_config::{DesiredState, Invalid, check_id, suggestion};
use duebridge_http_server::{Page, Paging};
use duebridge_model::{Model, bundled};
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::events::{Change, Event};
use crate::db::{Database, Row, Sql, params};
use crate::error::{Error, Result};
use crate::{Action, Actor};

const COLUMNS: &str = "name, version, bundled, created_at, created_by, objects";

/// One version of a variant, without its text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, ToSchema)]
pub struct VariantVersion {
    pub name: String,
    pub version: u32,
    /// It came with the program.
    pub bundled: bool,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    pub created_by: String,
    /// What it can deliver.
    pub objects: Vec<String>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Variant {
    #[serde(flatten)]
    pub this: VariantVersion,
    /// The text of the model file.
    pub model: String,
    /// Newest first.
    pub versions: Vec<VariantVersion>,
    pub used_by: Vec<VariantUser>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, ToSchema)]
pub struct VariantUser {
    pub id: String,
    pub name: String,
    /// Null follows the newest.
    pub variant_version: Option<u32>,
}

impl VariantVersion {
    fn from_row(row: Row) -> Result<Self> {
        Ok(Self {
            name: row.get(0)?,
            version: row.number(1)?,
            bundled: row.get::<i64>(2)? == 1,
            created_at: row.time(3)?,
            created_by: row.get(4)?,
            objects: row.json(5)?,
        })
    }
}

pub struct Variants {
    pub(super) db: Database,
}

impl Variants {
    /// The newest version of each.
    pub(crate) fn list(&self, actor: &Actor, paging: &Paging) -> Result<Page<VariantVersion>> {
        actor.may(Action::Read)?;
        let select = format!(
            "SELECT {COLUMNS}, seq FROM control_variants AS this WHERE seq < $1 AND version = \
             (SELECT MAX(version) FROM control_variants WHERE name = this.name) ORDER BY seq DESC LIMIT $2"
        );
        let before = paging.position()?.unwrap_or(i64::MAX);
        let read = |row: Row| Ok((row.get::<i64>(6)?, VariantVersion::from_row(row)?));
        Ok(paging.page(self.db.read(|sql| sql.all(&select, params![before, paging.limit() + 1], read))?))
    }

    /// The given version, or the newest.
    pub fn get(&self, actor: &Actor, name: &str, version: Option<u32>) -> Result<Variant> {
        actor.may(Action::Read)?;
        let mut variant = self.db.read(|sql| read_variant(sql, name, version))?;
        variant.used_by.retain(|user| actor.sees(&user.id));
        Ok(variant)
    }

    /// Adds a version, unless `model` is the newest one's text. The flag tells whether it did.
    pub fn put(&self, actor: &Actor, name: &str, model: &str) -> Result<(Variant, bool)> {
        actor.may(Action::Edit)?;
        check_id(name).map_err(|message| Invalid::at("name", message))?;
        // The compiler forgives them at a file's end, but PostgreSQL cannot hold one.
        if model.contains('\0') {
            return Err(
                Invalid::at("model", "holds a NUL character; save the file again as UTF-8 text").into()
            );
        }
        let objects = objects_of(&compile(name, model)?);
        self.db.write(|sql| {
            lock_variants(sql)?;
            let added = self.add_version(sql, actor, name, model, &objects, false)?;
            Ok((read_variant(sql, name, None)?, added))
        })
    }

    /// An upgrade's new text becomes a new version, but never on top of one that somebody has put there.
    pub(super) fn add_bundled(&self) -> Result<()> {
        let program = Actor { name: format!("duebridge {}", env!("CARGO_PKG_VERSION")), ..Actor::operator() };
        for (name, model) in bundled::names().filter_map(|name| Some((name, bundled::text(name)?))) {
            let compiled = compile(name, model)?;
            // The others are the hub's.
            if compiled.raws.iter().all(|raw| raw.odata.is_none()) {
                continue;
            }
            self.db.write(|sql| {
                lock_variants(sql)?;
                let settled =
                    "SELECT seq FROM control_variants WHERE name = $1 AND (model = $2 OR bundled = 0)";
                if !sql.any(settled, params![name, model])? {
                    self.add_version(sql, &program, name, model, &objects_of(&compiled), true)?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn add_version(
        &self,
        sql: Sql,
        actor: &Actor,
        name: &str,
        model: &str,
        objects: &[String],
        bundled: bool,
    ) -> Result<bool> {
        let version = match stored_version(sql, name, None) {
            Ok((_, newest)) if newest == model => return Ok(false),
            Ok((newest, _)) => newest.version + 1,
            Err(Error::NotFound(_)) => 1,
            Err(error) => return Err(error),
        };
        let now = self.db.now();
        for follower in users(sql, name)?.iter().filter(|user| user.variant_version.is_none()) {
            if let Some(object) = follower.objects.iter().find(|object| !objects.contains(object)) {
                let id = &follower.id;
                let message = format!(
                    "lacks `{object}`, which `{id}` delivers; pin that handler or take the object out"
                );
                return Err(Invalid::at("model", message).into());
            }
            Event::record(
                sql,
                &follower.id,
                actor,
                now,
                Change::VariantChanged { variant: name.into(), version },
            )?;
        }
        sql.run(
            &format!("INSERT INTO control_variants ({COLUMNS}, model) VALUES ($1, $2, $3, $4, $5, $6, $7)"),
            params![name, version, bundled, now, &actor.name, &serde_json::to_string(objects)?, model],
        )?;
        Ok(true)
    }
}

fn compile(name: &str, model: &str) -> Result<Model> {
    Model::compile(&format!("{name}.toml"), model).map_err(|error| Error::Model {
        line: error.line,
        column: error.column,
        rendered: error.to_string(),
        message: error.message,
    })
}

fn objects_of(model: &Model) -> Vec<String> {
    model.rows.iter().map(|row| row.name.clone()).collect()
}

/// Versions are numbered by one writer at a time. A new variant has no row to lock, so a fixed one stands in.
fn lock_variants(sql: Sql) -> Result<()> {
    sql.run(&sql.locking("SELECT value FROM control_meta WHERE name = 'format'"), &[])
}

fn users(sql: Sql, name: &str) -> Result<Vec<DesiredState>> {
    let select = "SELECT record FROM control_handlers WHERE variant = $1 ORDER BY id";
    let mut users: Vec<DesiredState> = sql.all(select, params![name], |row| row.json(0))?;
    users.retain(|user| user.status != Some(duebridge_config::Status::Retired));
    Ok(users)
}

fn read_variant(sql: Sql, name: &str, version: Option<u32>) -> Result<Variant> {
    let (this, model) = stored_version(sql, name, version)?;
    let select = format!("SELECT {COLUMNS} FROM control_variants WHERE name = $1 ORDER BY version DESC");
    let versions = sql.all(&select, params![name], VariantVersion::from_row)?;
    let user = |DesiredState { id, name, variant_version, .. }| VariantUser {
        id,
        name: name.unwrap_or_default(),
        variant_version,
    };
    Ok(Variant { this, model, versions, used_by: users(sql, name)?.into_iter().map(user).collect() })
}

/// The given version or the newest, with its text.
pub(super) fn stored_version(sql: Sql, name: &str, version: Option<u32>) -> Result<(VariantVersion, String)> {
    let select = format!(
        "SELECT {COLUMNS}, model FROM control_variants WHERE name = $1 AND version BETWEEN $2 AND $3 \
         ORDER BY version DESC LIMIT 1"
    );
    let values = params![name, version.unwrap_or(1), version.unwrap_or(u32::MAX)];
    let found = sql.one(&select, values, |row| Ok((VariantVersion::from_row(row)?, row.get(6)?)))?;
    found.ok_or_else(|| {
        Error::NotFound("there is no such variant or version; GET /api/variants lists them".into())
    })
}

/// The record's variant must exist, and know its objects.
pub(super) fn check_variant_of(sql: Sql, record: &DesiredState) -> Result<()> {
    let mut faults = Invalid::default();
    match stored_version(sql, &record.variant, record.variant_version) {
        Ok((VariantVersion { objects, .. }, _)) => {
            for (index, object) in
                record.objects.iter().enumerate().filter(|(_, object)| !objects.contains(object))
            {
                let advice = suggestion(object, objects.iter().map(String::as_str));
                faults.add(format!("objects[{index}]"), format!("is no object of the variant; {advice}"));
            }
        }
        Err(Error::NotFound(_)) => {
            let select = "SELECT name, MAX(version) FROM control_variants GROUP BY name ORDER BY name";
            let all: Vec<(String, i64)> = sql.all(select, &[], |row| Ok((row.get(0)?, row.get(1)?)))?;
            if let Some((_, newest)) = all.iter().find(|(name, _)| *name == record.variant) {
                faults.add("variant_version", format!("does not exist; the newest is {newest}"));
            } else {
                let advice = suggestion(&record.variant, all.iter().map(|(name, _)| name.as_str()));
                faults.add("variant", format!("is not a variant of this control plane; {advice}"));
            }
        }
        Err(error) => return Err(error),
    }
    Ok(faults.into_result()?)
}

/// A variant that cannot be found is left to [`check_variant_of`].
pub(super) fn default_objects(sql: Sql, record: &mut DesiredState) {
    if let Ok((version, _)) = stored_version(sql, &record.variant, record.variant_version) {
        record.objects = record.objects_among(&version.objects);
    }
}
