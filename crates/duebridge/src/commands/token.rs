use clap::builder::{PossibleValuesParser, TypedValueParser};
use duebridge_control::{Actor, App, Error, NewToken, Role, Token};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use super::serve::{Place, failure};
use crate::exit::{Failure, Outcome};

/// Create, list and revoke the control plane's tokens, also while it runs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  duebridge token create --data ./control --role employee --name on-call")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print a new token. It is stored hashed, and cannot be shown again
    #[command(after_help = "Example:\n  duebridge token create --data ./control --role collector \
                            --handler musterstadt-prod --expires 1y")]
    Create {
        #[command(flatten)]
        place: Place,
        /// What the token may do
        #[arg(long, value_parser = PossibleValuesParser::new(Role::ALL.map(Role::as_str)).try_map(|name| name.parse::<Role>()))]
        role: Role,
        /// The data handler of a pipeline or collector
        #[arg(long, value_name = "ID", required_if_eq_any = [("role", "pipeline"), ("role", "collector")])]
        handler: Option<String>,
        /// Whose it is; events show this name
        #[arg(long)]
        name: Option<String>,
        /// When it ends: 90d, 12h, 2027-06-30 (at its start, UTC) or 2027-06-30T12:00:00Z [default: never]
        #[arg(long, value_name = "WHEN", value_parser = expiry)]
        expires: Option<Timestamp>,
        /// Limit an employee or viewer to this project; may be repeated [default: all]
        #[arg(long, value_name = "NAME")]
        project: Vec<String>,
    },
    /// List the tokens, newest first
    #[command(after_help = "Example:\n  duebridge token list --data ./control")]
    List {
        #[command(flatten)]
        place: Place,
        /// Only this data handler's
        #[arg(long, value_name = "ID")]
        handler: Option<String>,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// End a token at once
    #[command(after_help = "Example:\n  duebridge token revoke --data ./control 3f9c0a71be24")]
    Revoke {
        #[command(flatten)]
        place: Place,
        /// The id from `token list`, or the token itself
        id: String,
    },
}

pub(crate) fn run(args: Args) -> Outcome {
    let operator = Actor::operator();
    match args.command {
        Command::Create { place, role, handler, name, expires, project } => {
            let app = App::open(place.settings()).map_err(failure)?;
            let projects = Some(project).filter(|projects| !projects.is_empty());
            let new = NewToken { role, handler, name, expires_at: expires, projects };
            let issued = app.tokens.issue(&operator, new).map_err(failure)?;
            if let Some(id) = &issued.token.handler
                && matches!(app.handlers.get(&operator, id), Err(Error::NotFound(_)))
            {
                tracing::warn!("there is no data handler `{id}` yet; the token works once there is");
            }
            outln!("{}", issued.secret);
        }
        Command::List { place, handler, json } => {
            match existing(place)?.tokens.list(&operator, handler.as_deref())? {
                tokens if json => outln!("{:#}", serde_json::json!(tokens)),
                tokens => print_table(&tokens),
            }
        }
        Command::Revoke { place, id } => {
            outln!("revoked {}", existing(place)?.tokens.revoke(&operator, id.trim())?.id)
        }
    }
    Ok(())
}

/// A mistyped folder must not pass for a control plane with no tokens.
fn existing(place: Place) -> Outcome<App> {
    let settings = place.settings();
    if settings.is_unused_folder() {
        let folder = settings.data.display();
        return Err(Failure::usage(format!(
            "{folder} holds no control plane; give the --data of `duebridge serve`"
        )));
    }
    App::open(settings).map_err(failure)
}

fn expiry(text: &str) -> Result<Timestamp, &'static str> {
    let now = Timestamp::now().to_zoned_datetime(TimeZone::UTC);
    let from_day = |_| text.parse::<Date>()?.to_zoned_datetime(TimeZone::UTC);
    let zoned = || text.parse::<Span>().and_then(|span| now.checked_add(span)).or_else(from_day);
    text.parse()
        .or_else(|_| zoned().map(|time| time.timestamp()))
        .map_err(|_| "write it as 90d, 12h or 2027-06-30")
}

fn print_table(tokens: &[Token]) {
    let day = |time: Timestamp| time.strftime("%Y-%m-%d").to_string();
    let width = tokens.iter().filter_map(|token| token.handler.as_ref()).map(String::len).fold(7, usize::max);
    outln!("{:12}  {:9}  {:width$}  {:10}  {:18}  NAME", "ID", "ROLE", "HANDLER", "CREATED", "STATE");
    for token in tokens {
        let state = match (token.revoked_at, token.expires_at) {
            (Some(time), _) => format!("revoked {}", day(time)),
            (_, Some(time)) if token.is_valid(Timestamp::now()) => format!("until {}", day(time)),
            (_, Some(time)) => format!("expired {}", day(time)),
            (None, None) => "valid".into(),
        };
        let [handler, name] = [&token.handler, &token.name].map(|text| text.as_deref().unwrap_or("-"));
        let limit =
            token.projects.as_ref().map(|all| format!(" (only {})", all.join(", "))).unwrap_or_default();
        outln!(
            "{:12}  {:9}  {handler:width$}  {}  {state:18}  {name}{limit}",
            token.id,
            token.role,
            day(token.created_at)
        );
    }
}
