//! The number formats with which a spreadsheet shows a number as a code, such as `00000` for a postal code.

/// With fewer zeros, a format such as `0 "EUR"` shows a quantity.
const FEWEST_ZEROS: usize = 2;
const LONGEST_FORMAT: usize = 100;

/// What the sheet shows, if `format` makes a code of the number.
pub(crate) fn code(number: f64, format: &str) -> Option<String> {
    if number.fract() != 0.0 || number < 0.0 || format.len() > LONGEST_FORMAT || !format.contains("00") {
        return None;
    }
    let mut digits = number.abs().to_string();
    let zeros = |places: &Vec<Option<char>>| places.iter().filter(|place| place.is_none()).count();
    // Conditions choose among codes of several lengths, as in `[<=99999]00000;00000-0000`.
    let sections = if format.contains("[<") || format.contains("[>") { 3 } else { 1 };
    let places = (format.split(';').take(sections).filter_map(places))
        .filter(|places| zeros(places) >= FEWEST_ZEROS)
        .min_by_key(|places| (zeros(places) < digits.len(), zeros(places)))?;
    let first = places.iter().position(Option::is_none)?;
    let mut backwards = String::new();
    for (index, place) in places.iter().enumerate().rev() {
        backwards.push(place.or_else(|| digits.pop()).unwrap_or('0'));
        if index == first {
            backwards.extend(digits.chars().rev());
        }
    }
    Some(backwards.trim().chars().rev().collect())
}

/// Each character that a section shows, with `None` for a digit. There are none if it is more than zeros and text.
fn places(section: &str) -> Option<Vec<Option<char>>> {
    let mut places = Vec::new();
    let mut rest = section.chars();
    while let Some(c) = rest.next() {
        match c {
            '0' => places.push(None),
            '[' => drop(rest.find(|&c| c == ']')),
            '_' | '*' => drop(rest.next()),
            '"' => places.extend(rest.by_ref().take_while(|&c| c != '"').map(Some)),
            '\\' => places.push(Some(rest.next()?)),
            '-' | ' ' | '(' | ')' | '/' => places.push(Some(c)),
            _ => return None,
        }
    }
    places.iter().flatten().all(|&c| c != '"' && !c.is_control()).then_some(places)
}
