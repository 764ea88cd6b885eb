//! From a request to its output and exit status, wherever it is performed.

use std::fmt::Display;
use std::io::Write;

use serde::Serialize;

use super::counts::Counts;
use super::listing::Listing;
use super::{Request, Response};
use crate::RunError;

/// Has `perform` answer the request, for `rejects` page after page, and writes the result as text or JSON. Gives
/// the exit status: 0, or 1 if the result itself is bad news.
pub fn present(
    request: &Request,
    json: bool,
    out: &mut dyn Write,
    perform: &mut dyn FnMut(&Request) -> Result<Response, RunError>,
) -> Result<u8, RunError> {
    let (mut request, mut listing) = (request.clone(), None);
    loop {
        let (text, failed) = match (perform(&request)?, &mut request) {
            (Response::Rejects(page), Request::Rejects(request)) => {
                let text = listing.get_or_insert_with(|| Listing::new(json, request.csv)).page(&page)?;
                request.cursor = page.next;
                if request.cursor.is_some() {
                    out.write_all(text.as_bytes()).map_err(unwritten)?;
                    continue;
                }
                (text, false)
            }
            (Response::Rejects(_), _) => {
                return Err(RunError::Failed("the answer is to another command than was given".to_owned()));
            }
            (Response::Check(result), _) => (render(&result, json)?, !result.ok),
            (Response::Preview(result), _) => (render(&result, json)?, result.error.is_some()),
            (Response::Status(result), _) => (render(&result, json)?, false),
            (Response::Row(result), _) => (render(&result, json)?, false),
            (Response::Rows(result), _) => (render(&result, json)?, false),
            (Response::History(result), _) => (render(&result, json)?, false),
            (Response::Refresh(result), _) => {
                (render(&result, json)?, !result.found || result.objects.iter().any(Counts::falls_short))
            }
            (Response::Resend(result), _) => (render(&result, json)?, false),
            (Response::StillOpen(result), _) => (render(&result, json)?, false),
            (Response::Erase(result), _) => (render(&result, json)?, !result.refused.is_empty()),
        };
        out.write_all(text.as_bytes()).map_err(unwritten)?;
        return Ok(failed.into());
    }
}

fn render(result: &(impl Display + Serialize), json: bool) -> Result<String, RunError> {
    Ok(if json { serde_json::to_string_pretty(result)? + "\n" } else { result.to_string() })
}

fn unwritten(error: std::io::Error) -> RunError {
    RunError::Failed(format!("cannot write the output: {error}"))
}
