use duebridge_model::Model;

use crate::{SMALL, compile, mistake, with_field};

/// The text that the report underlines.
fn underlined(text: &str) -> (String, String) {
    let error = mistake(text);
    let report = error.to_string();
    assert!(report.contains(&format!("{}:{}:{}", error.file, error.line, error.column)), "{report}");
    let lines: Vec<&str> = report.lines().collect();
    let marks = lines.iter().position(|line| line.ends_with('^')).unwrap_or_else(|| panic!("{report}"));
    let marked = lines[marks - 1].chars().zip(lines[marks].chars()).filter(|(_, mark)| *mark == '^');
    (marked.map(|(character, _)| character).collect(), error.message)
}

fn check(text: &str, place: &str, message: &str) {
    let got = underlined(text);
    assert!(got.0 == place && got.1.contains(message), "wanted `{place}`, {message}:\n{}", mistake(text));
}

#[test]
fn a_mistake_in_an_expression_is_underlined_with_its_remedy() {
    for (expression, place, message) in [
        ("'ü' + nmae", "nmae", "did you mean `name`?"),
        ("lines.first().Kind", "Kind", "did you mean `kind`?"),
        ("lines.kind", "kind", "use `.first()`"),
        ("uper(name)", "uper", "did you mean `upper`?"),
        ("contry(name)", "contry", "did you mean `country`?"),
        ("pad(name)", "pad", "write pad(text, integer)"),
        ("name + 1", "name + 1", "text and integer do not go together"),
        ("since - since", "since - since", "days_between()"),
        ("name ? 1 : 2", "name", "boolean is needed"),
        ("name = 'x'", "=", "`==`"),
        ("amount / 2", "/", "divide("),
        ("true and false", "and", "`&&`"),
        ("name == „x“", "„", "straight quotes"),
        ("name == 'x", "'", "never closed"),
        ("name in 'x'", "name in 'x'", "needs a list"),
        ("lines.sum(l, l.kind)", "l.kind", "only numbers"),
        ("lines.filter(kind)", "filter", "list.filter(x, ...)"),
        ("join('', lines)", "lines", "single value"),
        ("join('', [codes])", "[codes]", "single value"),
        ("lookup('thing', codes)", "codes", "single value"),
        ("lookup('ting', no)", "'ting'", "did you mean `thing`?"),
        ("{a: 1, a: 2}", "a", "twice"),
    ] {
        check(&with_field(expression), place, message);
    }
}

#[test]
fn a_mistake_in_a_setting_is_underlined_with_its_remedy() {
    for (old, new, place, message) in [
        ("[constants]", "[konstants]", "konstants", "did you mean `constants`?"),
        ("[constants]", "format = 2\n[newer]", "2", "upgrade"),
        ("[constants]", "extends = 's4fica'\n[constants]", "'s4fica'", "did you mean `s4-fica`?"),
        ("0.19", "1e3", "1e3", "plain decimal"),
        ("\"02\"]", "2]", "2", "the others are text"),
        ("no = \"text\"", "no = 'txt'", "'txt'", "did you mean `text`?"),
        ("no = \"text\"", "no = text", "text", "not TOML"),
        ("no = \"text\"", "no = { type = 'text', format = '%Y' }", "format", "date field"),
        ("blank = \"text\"", "blank = { type = 'text', from = 'no' }", "blank", "already"),
        ("blank =", "'my blank' =", "'my blank'", "a name is"),
        ("from.row", "from.rows", "rows", "did you mean `row`?"),
        ("[\"number\"]", "['number', \"number\"]", "\"number\"", "its own name"),
        ("[\"no\"]", "['no', 'name']", "['no', 'name']", "1 parts"),
        ("copy = true", "set.x = 'null'", "'null'", "`attributes`"),
        ("copy = true", "set.x = \"lookup('thing', no)\"", "'thing'", "only under `rows`"),
        ("id = \"number\"", "", "things", "`id` is missing"),
        ("id = \"number\"", "id = 1", "1", "in quotes"),
        ("id = \"number\"", "id = 'no'\nlet = { a = 'b', b = 'a' }", "b", "from each other"),
        ("id = \"number\"", "id = 'no'\nlet = { a = 'b', b = 'nme' }", "nme", "did you mean `name`?"),
    ] {
        check(&SMALL.replacen(old, new, 1), place, message);
    }
}

#[test]
fn the_line_is_right_inside_a_long_string_however_the_file_was_saved() {
    let text = format!("{SMALL}value = \"\"\"\n  name +\n  nme\"\"\"\n");
    for saved in [text.clone(), format!("{}\u{1a}", text.replace('\n', "\r\n")), text.replace('\n', "\r")] {
        let error = mistake(&saved);
        assert_eq!((&*error.file, error.line, error.column), ("test.toml", SMALL.lines().count() + 3, 3));
        assert_eq!(compile(&saved.replace("nme", "no")).show(), compile(&text.replace("nme", "no")).show());
    }
}

#[test]
fn a_mistake_names_the_file_that_it_stands_in() {
    let own = "extends = 's4-fica'\n[rows.debtors.fields]\ncity = 'address.City'";
    check(own, "City", "did you mean `CityName`?");
    assert_eq!((mistake(own).file, mistake(own).line), ("test.toml".to_owned(), 3));

    let inherited = "extends = 's4-fica'\nraw.item.fields.CABPItemText = false";
    check(inherited, "CABPItemText", "there is no field");
    assert_eq!(mistake(inherited).file, "s4-fica (bundled)");

    check("extends = 's4-fica'\nrows.debtors.fields.emial = false", "emial", "did you mean `email`?");
}

#[test]
fn a_service_is_only_ever_a_path_below_the_base() {
    for service in
        ["@other/x", ".other/x", "//other", "http://other", "/a/../b", "/a/%2e%2e/b", "/a?b", "/a\nb", ""]
    {
        let text = format!("extends = 's4-fica'\nraw.plan.odata.service = {service:?}");
        assert_eq!(mistake(&text).line, 2, "{service}");
    }
    compile("extends = 's4-fica'\nraw.plan.odata.service = '/sap/opu/odata/sap/Z_PLAN_SRV;v=0002'");
}

#[test]
fn a_no_break_space_is_named() {
    for spaced in ["rate\u{a0}= 0.19", "\u{a0}rate = 0.19", "rate =\u{a0}0.19"] {
        assert!(mistake(&SMALL.replace("rate = 0.19", spaced)).message.contains("no-break space"));
    }
}

#[test]
fn an_empty_file_says_what_is_missing() {
    assert_eq!(Model::compile("empty.toml", "").unwrap_err().message, "`raw` is missing here; add it");
}
