//! Logs, on standard error.

use std::io::IsTerminal;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::exit::Outcome;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Logging")]
pub(crate) struct Args {
    /// How much to log
    #[arg(long = "log-level", id = "log_level", value_name = "LEVEL", env = "DUEBRIDGE_LOG")]
    #[arg(global = true, default_value = "warn", ignore_case = true)]
    level: Level,
    /// Lines for people, or one JSON object a line
    #[arg(long = "log-format", id = "log_format", value_name = "FORMAT", env = "DUEBRIDGE_LOG_FORMAT")]
    #[arg(global = true, default_value = "text", ignore_case = true)]
    pub(crate) format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Level {
    Off,
    Error,
    Warn,
    Info,
    Debug,
}

pub(crate) fn start(args: &Args) -> Outcome {
    let level = match args.level {
        Level::Off => LevelFilter::OFF,
        Level::Error => LevelFilter::ERROR,
        Level::Warn => LevelFilter::WARN,
        Level::Info => LevelFilter::INFO,
        Level::Debug => LevelFilter::DEBUG,
    };
    // Libraries stay silent at every level: they log headers, SQL parameters and what servers echo, which
    // hold secrets and debtors' details. Their failures reach the log through our own errors.
    let ours = tracing_subscriber::registry().with(Targets::new().with_target("duebridge", level));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let coloured = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    match args.format {
        LogFormat::Text => ours.with(lines.with_ansi(coloured)).try_init()?,
        LogFormat::Json => ours.with(lines.json().flatten_event(true).with_span_list(false)).try_init()?,
    }
    Ok(())
}
