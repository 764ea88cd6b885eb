//! Made-up German names, addresses and texts. Some hold the characters that break careless encoders.

use compact_str::{CompactString, format_compact};
use fastrand::Rng;

use super::records::{Address, Email};

#[rustfmt::skip]
const FIRST_NAMES: &[&str] = &[
    "Anna", "Jürgen", "Sabine", "Mehmet", "Käthe", "Lukas", "Zoë", "Günther", "Ayşe", "Hans-Peter", "Marie",
    "Björn", "Ursula", "Paweł", "Lena", "Matthias", "Renée", "Sören", "Ingrid", "Felix",
];
#[rustfmt::skip]
const LAST_NAMES: &[&str] = &[
    "Müller", "Schmidt", "Schneider", "Weiß", "Yılmaz", "Becker", "Schäfer", "Hoffmann", "Krüger", "von Arnim",
    "Groß", "Nowak", "D'Angelo", "Köhler", "Meyer-Lüdenscheid", "Wagner", "Zimmermann", "Braun", "Jäger", "Voß",
];
const TRADES: &[&str] = &["Bäckerei", "Autohaus", "Gasthof \"Zur Post\"", "Hausverwaltung", "Elektro"];
const LEGAL_FORMS: &[&str] = &["GmbH", "GmbH & Co. KG", "e. K.", "& Söhne, OHG"];
#[rustfmt::skip]
const STREETS: &[&str] = &[
    "Hauptstraße", "Bahnhofstraße", "Am Mühlbach", "Goethestraße", "Lindenallee", "Schloßplatz", "Kirchgasse",
    "Straße des 17. Juni", "Gärtnerweg", "An der Alten Brücke", "Robert-Koch-Str.", "Im Winkel",
];
#[rustfmt::skip]
const TOWNS: &[(&str, &str, &str)] = &[
    ("01067", "Dresden", "DE"), ("04109", "Leipzig", "DE"), ("10115", "Berlin", "DE"), ("23552", "Lübeck", "DE"),
    ("35390", "Gießen", "DE"), ("40213", "Düsseldorf", "DE"), ("50667", "Köln", "DE"),
    ("60311", "Frankfurt am Main", "DE"), ("80331", "München", "DE"), ("90402", "Nürnberg", "DE"),
    ("06108", "Halle (Saale)", "DE"), ("5020", "Salzburg", "AT"),
];
const ACCOUNT_NAMES: &[&str] = &["Strom", "Gas", "Wasser", "Fernwärme", "Strom und Gas", "Ladesäule", ""];
#[rustfmt::skip]
const ITEM_TEXTS: &[&str] = &[
    "Abschlag Strom", "Abschlag Gas", "Jahresrechnung", "Wasser; Abwasser", "Fernwärme", "Zählerwechsel", "",
];

fn any<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    // Drawn as u32, so that a seed gives the same utility on every platform.
    choices[rng.u32(..choices.len() as u32) as usize]
}

pub(super) fn name(rng: &mut Rng) -> CompactString {
    if rng.u8(..10) == 0 {
        format_compact!("{} {} {}", any(rng, TRADES), any(rng, LAST_NAMES), any(rng, LEGAL_FORMS))
    } else {
        format_compact!("{} {}", any(rng, FIRST_NAMES), any(rng, LAST_NAMES))
    }
}

pub(super) fn account_name(rng: &mut Rng) -> &'static str {
    any(rng, ACCOUNT_NAMES)
}

pub(super) fn item_text(rng: &mut Rng) -> &'static str {
    any(rng, ITEM_TEXTS)
}

pub(super) fn address(rng: &mut Rng, resident: &str) -> Address {
    let (postal_code, city, country) = any(rng, TOWNS);
    let mut address = Address {
        postal_code: postal_code.into(),
        city: city.into(),
        country: country.into(),
        ..Address::default()
    };
    let form = rng.u8(..20);
    if form < 2 {
        address.po_box = format_compact!("{}", rng.u32(1_000..999_999));
        address.po_box_postal_code = format_compact!("{}9", &postal_code[..postal_code.len() - 1]);
    }
    if form > 0 {
        address.street = any(rng, STREETS).into();
    }
    if form > 0 && form != 2 {
        address.house_number = format_compact!("{}{}", rng.u8(1..180), any(rng, &["", "", "", "a", " b"]));
    }
    if form == 3 {
        address.care_of = format_compact!("c/o {}", any(rng, LAST_NAMES));
    }
    let mailbox: CompactString =
        resident.chars().filter(char::is_ascii_alphabetic).take(12).map(|c| c.to_ascii_lowercase()).collect();
    let defaults: &[bool] = any(rng, &[&[][..], &[true], &[true], &[true], &[false, true], &[false, false]]);
    address.emails = defaults
        .iter()
        .zip(["example.com", "example.org"])
        .map(|(&default, domain)| Email { address: format_compact!("{mailbox}@{domain}"), default })
        .collect();
    address
}
