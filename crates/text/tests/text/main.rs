use duebridge_text::{UTF_8, decode};
use encoding_rs::{WINDOWS_1250, WINDOWS_1251, WINDOWS_1252};

fn utf_16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[track_caller]
fn assert_refused(bytes: &[u8], declared: Option<&str>, says: &str) {
    let error = decode(bytes, declared).unwrap_err().to_string();
    assert!(error.contains(says), "{error}");
}

#[test]
fn a_mark_decides_before_a_declared_charset() {
    for bytes in [utf_16("\u{feff}Köln"), "\u{feff}Köln".into()] {
        assert_eq!(decode(&bytes, Some("latin1")).unwrap(), "Köln");
    }
}

#[test]
fn what_spreadsheets_save_is_read_without_a_declaration() {
    for (encoding, text) in [
        (WINDOWS_1252, "1;Müller & Söhne;Köln\r\n"),
        (WINDOWS_1250, "1;Spółdzielnia Mleczarska Łowicz;Łódź\r\n"),
        (WINDOWS_1251, "1;Общество Ромашка;Москва\r\n"),
        (encoding_rs::UTF_8, "1;Müller;Łódź\r\n"),
    ] {
        assert_eq!(decode(&encoding.encode(text).0, None).unwrap(), text);
    }
}

#[test]
fn bytes_that_contradict_their_charset_are_refused_with_the_one_to_declare() {
    let polish = WINDOWS_1250.encode("name;city\nSpółdzielnia Mleczarska;Łódź\n").0;
    assert_refused(&polish, UTF_8, "line 2 is not UTF-8");
    assert_refused(&polish, UTF_8, "`windows-1250`");
    assert_refused(&polish, Some("klingon"), "unknown");
    assert!(decode(&polish, Some("windows-1250")).unwrap().ends_with("Łódź\n"));
}

#[test]
fn utf_16_needs_a_mark_or_a_declaration() {
    assert_refused(&utf_16("id;Köln"), None, "`UTF-16LE`");
    assert_eq!(decode(&utf_16("id;Köln"), Some("UTF-16LE")).unwrap(), "id;Köln");
}

#[test]
fn utf_8_that_is_cut_off_is_not_taken_for_another_encoding() {
    assert_refused(&"Köln\nMü".as_bytes()[..8], None, "line 2 ends inside a character");
}

#[test]
fn utf_8_overrules_a_usual_charset_and_contradicts_a_declared_one() {
    let chosen = |bytes: &[u8]| duebridge_text::usual_or_utf_8(bytes, "windows-1250").unwrap();
    for text in ["Köln", "Москва", "Ko\u{308}ln", "緑"] {
        assert_eq!(chosen(text.as_bytes()), "utf-8");
        assert_refused(text.as_bytes(), Some("iso-8859-1"), "declare `utf-8`");
    }
    for text in ["Ulm", "Łódź", "SPÓŁKA"] {
        let bytes = WINDOWS_1250.encode(text).0;
        assert_eq!(decode(&bytes, Some(chosen(&bytes))).unwrap(), text);
    }
}
