mod draft;
mod live;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use duebridge_model::{Model, bundled};
use duebridge_source_odata::Metadata;

use crate::exit::{Failure, Outcome};

/// The largest model, in UTF-16.
const MAX_MODEL_MIB: u64 = 3;
const MAX_METADATA_MIB: u64 = 100;

/// Check, test, show or draft a model file
#[derive(clap::Args)]
#[command(after_help = "Example:\n  duebridge model test our-variant.toml")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Compile a model, and point at its first mistake
    #[command(after_help = "Example:\n  duebridge model check our-variant.toml")]
    Check(Named),
    /// Run a model's examples, and show what differs from their expected results
    #[command(after_help = "Example:\n  duebridge model test our-variant.toml --examples s4-fica")]
    Test {
        #[command(flatten)]
        named: Named,
        /// Also run the examples in this file, or those of this bundled model; can be repeated
        #[arg(long, value_name = "FILE")]
        examples: Vec<PathBuf>,
    },
    /// Print a model as one file, with `extends` resolved
    #[command(after_help = "Example:\n  duebridge model show s4-fica")]
    Show {
        #[command(flatten)]
        named: Named,
        /// Print the examples that a bundled model ships with instead
        #[arg(long)]
        examples: bool,
    },
    /// Print a starter model for an entity set, from its service's $metadata
    #[command(after_help = "Example:\n  duebridge model draft metadata.xml --set A_BusinessPartner \
                            --expand to_BusinessPartnerAddress > partners.toml\n  duebridge model draft \
                            --config handler.toml --secrets ./secrets \
                            --service /sap/opu/odata/sap/API_BUSINESS_PARTNER --set A_BusinessPartner")]
    Draft {
        /// The file saved from the service's /$metadata
        #[arg(required_unless_present = "config", conflicts_with = "config")]
        metadata: Option<PathBuf>,
        /// Fetch the $metadata of --service instead, with this handler's address and secret
        #[arg(long, value_name = "FILE", requires = "service")]
        config: Option<PathBuf>,
        /// The folder with one file for each secret [default: only environment variables]
        #[arg(long, value_name = "DIR", requires = "config")]
        secrets: Option<PathBuf>,
        #[command(flatten)]
        choice: draft::Choice,
    },
}

#[derive(clap::Args)]
struct Named {
    /// A model file, or the name of a bundled model: s4-fica, customer-master
    model: PathBuf,
}

pub(crate) fn run(args: Args) -> Outcome {
    match args.action {
        Action::Check(Named { model: path }) => {
            let model = compile(&path, &text(&path, bundled::text)?)?;
            let rows: Vec<&str> = model.rows.iter().map(|row| &*row.name).collect();
            outln!("{} is valid. Its rows: {}", path.display(), rows.join(", "));
        }
        Action::Test { named, examples } => test(&named.model, &examples)?,
        Action::Show { named: Named { model: path }, examples: false } => {
            outln!("{}", compile(&path, &text(&path, bundled::text)?)?.show().trim_end());
        }
        Action::Show { named, examples: true } => {
            let examples = named.model.to_str().and_then(bundled::examples);
            let unknown = || Failure::usage(format!("--examples needs a bundled model: {}", bundled_names()));
            outln!("{}", examples.ok_or_else(unknown)?.trim_end());
        }
        Action::Draft { metadata: file, config, secrets, choice } => {
            let metadata = match (config, &choice.service) {
                (Some(config), Some(service)) => live::metadata(&config, secrets.as_deref(), service)?,
                _ => saved_metadata(&file.unwrap_or_default())?,
            };
            let text = draft::write(&metadata, &choice).map_err(Failure::usage)?;
            compile(Path::new("the draft"), &text)?;
            outln!("{}", text.trim_end());
            if choice.service.is_none() && metadata.service.is_none() {
                tracing::warn!("the metadata does not tell the service's path; give it with --service");
            }
        }
    }
    Ok(())
}

fn saved_metadata(path: &Path) -> Outcome<Metadata> {
    Metadata::parse(&read(path, MAX_METADATA_MIB, "check the path")?)
        .map_err(|error| Failure::usage(format!("{}: {error}", path.display())))
}

fn test(path: &Path, more: &[PathBuf]) -> Outcome {
    let own = text(path, bundled::text)?;
    let model = compile(path, &own)?;
    let mut files = vec![(path, path.to_str().and_then(bundled::examples).map_or(own, str::to_owned))];
    for path in more {
        files.push((path, text(path, bundled::examples)?));
    }
    let (mut passed, mut failed) = (0, 0);
    for (index, (path, text)) in files.iter().enumerate() {
        let file = path.display().to_string();
        let results = model.test(&file, text).map_err(Failure::usage)?;
        if results.is_empty() && (index > 0 || more.is_empty()) {
            return Err(Failure::usage(format!(
                "{file} has no [[examples]]; add some, or name a file or bundled model that has with --examples"
            )));
        }
        for result in results {
            if result.differences.is_empty() {
                passed += 1;
                outln!("ok      {}", result.name);
            } else {
                failed += 1;
                outln!("FAILED  {} ({file}:{})", result.name, result.line);
                result
                    .differences
                    .iter()
                    .flat_map(|lines| lines.lines())
                    .for_each(|line| outln!("          {line}"));
            }
        }
    }
    outln!("\n{passed} passed, {failed} failed");
    if failed > 0 { Err(Failure::failed("")) } else { Ok(()) }
}

fn compile(path: &Path, text: &str) -> Outcome<Model> {
    Model::compile(&path.display().to_string(), text).map_err(Failure::usage)
}

/// What `bundled` has under this name, else the file.
fn text(path: &Path, bundled: fn(&str) -> Option<&'static str>) -> Outcome<String> {
    if let Some(text) = path.to_str().and_then(bundled) {
        return Ok(text.to_owned());
    }
    let remedy = format!("give a file's path, or a bundled model: {}", bundled_names());
    duebridge_text::decode(&read(path, MAX_MODEL_MIB, &remedy)?, None)
        .map_err(|error| Failure::usage(format!("cannot read {}: {error}", path.display())))
}

fn bundled_names() -> String {
    bundled::names().collect::<Vec<_>>().join(", ")
}

fn read(path: &Path, max_mib: u64, remedy: &str) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take((max_mib << 20) + 1).read_to_end(&mut bytes))
        .map_err(|error| Failure::usage(format!("cannot read {}: {error}; {remedy}", path.display())))?;
    if bytes.len() as u64 > max_mib << 20 {
        return Err(Failure::usage(format!(
            "{} is over {max_mib} MiB; is it the right file?",
            path.display()
        )));
    }
    Ok(bytes)
}
