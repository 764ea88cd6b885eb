//! Has a pause been forgotten?

use jiff::SignedDuration;

use super::finding::FindingCode::PausedTooLong;
use super::review::Review;
use crate::history::Summary;

const LONGEST_PAUSE: SignedDuration = SignedDuration::from_hours(3 * 24);

pub(super) fn check(review: &mut Review, summary: &Summary) {
    let Some(pause) = &summary.pause else { return };
    if let Some(until) = pause.until {
        // The handler is then looked at again, which is what resumes it.
        review.has_passed(until, SignedDuration::ZERO);
    }
    if review.has_passed(pause.since, LONGEST_PAUSE) {
        let since = review.local(pause.since);
        let message = format!("Paused since {since}. Dunning goes on, without the payments made since then.");
        review.add(PausedTooLong, None, None, message);
    }
}
