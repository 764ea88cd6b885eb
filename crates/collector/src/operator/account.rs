//! What the control plane is told of a request's work. A command's response may hold rows, and SAP's or the Loader's
//! words about them, so each field that leaves is picked here by name.

use duebridge_control_api::{
    CheckLine, Manifest, ObjectCounts, OpenAmounts, Reason, ReasonKind, Reconciliation, RequestEnd,
    RequestResult, RequestStatus, Share,
};

use super::Response;
use super::check::LOADER_SAID;
use super::counts::Counts;
use super::erase::Erased;
use super::preview::Preview;
use super::still_open::StillOpen;
use crate::{Ending, RunError, RunReport};

pub fn account_of_command(outcome: Result<Response, RunError>) -> RequestEnd {
    match outcome {
        Err(error) => RequestEnd::saying(RequestStatus::Failed, error),
        Ok(Response::Check(checked)) => {
            let failure =
                (!checked.ok).then(|| "a check has failed, and what depends on it was not tried".into());
            let checks = checked.checks.into_iter().map(|it| CheckLine {
                name: it.name,
                ok: it.ok,
                detail: it.detail.split(LOADER_SAID).next().unwrap_or_default().to_owned(),
            });
            end(failure, RequestResult { checks: checks.collect(), ..RequestResult::default() })
        }
        Ok(Response::Preview(preview)) => of_preview(preview),
        Ok(Response::Refresh(refreshed)) => {
            let nothing =
                "SAP returned nothing for this debtor. Check the number, and what the SAP user may see";
            let objects = refreshed.objects.into_iter().map(ObjectCounts::from).collect();
            end((!refreshed.found).then(|| nothing.into()), RequestResult { objects, ..Default::default() })
        }
        Ok(Response::Resend(resent)) => {
            let objects = resent.objects.into_iter().map(|it| marked(it.object, it.marked)).collect();
            end(None, RequestResult { objects, ..RequestResult::default() })
        }
        Ok(Response::StillOpen(open)) => of_still_open(open),
        Ok(Response::Erase(erased)) => of_erasure(erased),
        Ok(_) => {
            RequestEnd::saying(RequestStatus::Failed, "this command's answer is not for the control plane")
        }
    }
}

/// `command` is the account of the command that came before the run, if one did.
pub fn account_of_run(report: &RunReport, command: Option<RequestEnd>) -> RequestEnd {
    let manifests = &report.manifests;
    let mut result = RequestResult {
        run_id: manifests.first().map(|manifest| manifest.run_id.clone()),
        objects: manifests.iter().map(counts_of_manifest).collect(),
        totals: manifests.iter().filter_map(|it| it.reconciliation.as_ref()).flatten().map(amounts).collect(),
        ..RequestResult::default()
    };
    match (&report.ending, command) {
        (Ending::Delivered, _) => end(None, result),
        (Ending::Failed(error), _) => end(Some(error.to_string()), result),
        (Ending::Paused, Some(mut command)) => {
            command.result.message = Some("the first run after the pause sends these rows".into());
            command
        }
        (Ending::Paused, None) => {
            result.message = Some("the data handler is paused; resume it, and ask again".into());
            let status = if manifests.is_empty() { RequestStatus::Declined } else { RequestStatus::Failed };
            RequestEnd { status, result }
        }
    }
}

fn end(failure: Option<String>, result: RequestResult) -> RequestEnd {
    let status = if failure.is_some() { RequestStatus::Failed } else { RequestStatus::Done };
    RequestEnd { status, result: RequestResult { message: failure.or(result.message), ..result } }
}

fn of_preview(preview: Preview) -> RequestEnd {
    let objects = preview.objects.into_iter().map(|object| ObjectCounts {
        new: Some(object.difference.new),
        changed: Some(object.difference.changed),
        deleted: Some(object.difference.deleted),
        rejected: None,
        ..object.counts.into()
    });
    let totals = preview.totals.into_iter().map(|total| OpenAmounts {
        company_code: total.company_code,
        currency: total.currency,
        loader: total.loader,
        after: Some(total.after),
        sap: total.sap,
        dunning: total.dunning,
    });
    let result = RequestResult {
        variant: Some(preview.variant),
        variant_version: preview.variant_version,
        objects: objects.collect(),
        totals: totals.collect(),
        ..RequestResult::default()
    };
    end(preview.error.map(|error| format!("the run would send this, and then fail: {error}")), result)
}

fn of_still_open(StillOpen { objects, open, .. }: StillOpen) -> RequestEnd {
    let is_unknown = objects.iter().all(|object| object.rows == 0);
    let result = RequestResult {
        message: is_unknown.then(|| "the Loader has no row of this debtor; check the number".into()),
        objects: objects.into_iter().map(|it| marked(it.object, it.rows)).collect(),
        totals: open,
        ..RequestResult::default()
    };
    end(None, result)
}

fn of_erasure(erased: Erased) -> RequestEnd {
    let objects = erased.objects.into_iter().map(|it| {
        let refused = erased.refused.iter().filter(|row| row.object == it.object);
        let keys: Vec<String> = refused.map(|row| row.id.clone()).collect();
        let count = keys.len() as u64;
        let reason = Reason { kind: ReasonKind::Rejected, code: String::new(), count, keys, since: None };
        ObjectCounts {
            object: it.object,
            deleted: Some(it.deleted),
            rejected: Some(count),
            reasons: (count > 0).then_some(reason).into_iter().collect(),
            ..ObjectCounts::default()
        }
    });
    let result = RequestResult {
        message: erased.archive_expires.map(|day| {
            format!("the last archived page that holds them is deleted by the first run on or after {day}")
        }),
        objects: objects.collect(),
        totals: erased.open,
        ..RequestResult::default()
    };
    let incomplete = "the Loader refused some deletes, so the erasure is not complete. Have the cause cleared \
                      there, and ask again";
    end((!erased.refused.is_empty()).then(|| incomplete.into()), result)
}

fn marked(object: String, rows: u64) -> ObjectCounts {
    ObjectCounts { object, marked: Some(rows), ..ObjectCounts::default() }
}

fn counts_of_manifest(manifest: &Manifest) -> ObjectCounts {
    let Manifest { object, received, stored, unchanged, held, rejected, rejected_local, reasons, .. } =
        manifest.clone();
    Counts { object, received, stored, unchanged, held, rejected, rejected_local, reasons }.into()
}

fn amounts(line: &Reconciliation) -> OpenAmounts {
    OpenAmounts {
        company_code: line.company_code.clone(),
        currency: line.currency.clone(),
        loader: Share { count: line.loader_count, amount: line.loader_amount },
        after: None,
        sap: Some(Share { count: line.sap_count, amount: line.sap_amount }),
        dunning: line.dunning.clone(),
    }
}
