//! The operator's commands on this machine's folders.

use std::sync::Arc;

use duebridge_clock::SystemClock;
use duebridge_collector::operator::{self, Program, RejectsRequest, Request};

use crate::exit::{Failure, Outcome};
use crate::handler::{HandlerArgs, failure};
use crate::local_command::LocalCommand;
use crate::output::Stdout;
use crate::progress::show_progress;
use crate::stop::stop_on_signals;

pub(crate) type Command = operator::Command<Request, HandlerArgs>;

impl Program for HandlerArgs {
    fn example(arguments: &str) -> String {
        format!("duebridge {arguments} --config handler.toml --data ./data --secrets ./secrets")
    }
}

pub(crate) fn run(Command { mut request, flags: args }: Command) -> Outcome {
    if args.json && matches!(request, Request::Rejects(RejectsRequest { csv: true, .. })) {
        return Err(Failure::usage("give either --json or --csv"));
    }
    let document = args.document()?;
    if let Request::Preview(preview) = &mut request {
        preview.variant_is_stated = document["variant"].is_string();
    }
    let (config, variant_file) = args.read(document)?;
    let mut command =
        LocalCommand::open(&args.folders, config, Arc::new(SystemClock), &request).map_err(failure)?;
    command.host.variant_file = variant_file;
    let is_preview = matches!(request, Request::Preview(_));
    if is_preview {
        // Its temporary folder holds debtors' details, so Ctrl-C must leave the time to remove it.
        stop_on_signals(&command.host.stop)?;
    }
    let status = operator::present(&request, args.json, &mut Stdout, &mut |request| {
        command.perform(request, |host| {
            if is_preview {
                show_progress(host);
            }
        })
    });
    let status = status.map_err(failure)?;
    command.finish(&request).map_err(failure)?;
    match status {
        0 => Ok(()),
        _ => Err(Failure::failed("")),
    }
}
