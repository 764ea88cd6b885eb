//! How long the texts of a heartbeat and of a request's result may be, in characters.

pub(crate) const NAME: usize = 200;
pub(crate) const MESSAGE: usize = 4000;

pub(crate) fn cut(text: &mut String, most: usize) {
    if text.chars().nth(most).is_some() {
        *text = text.chars().take(most - 1).chain(['…']).collect();
    }
}
