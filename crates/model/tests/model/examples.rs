use crate::{SMALL, compile};

fn model_with(example: &str) -> String {
    format!(
        "{SMALL}name = 'name'\namount = 'amount'\nlines = 'lines'\ntwin = \"lookup('thing', blank).name\"\n\
         [[examples]]\nname = 'One'\n\
         load.row = [{{ no = '1', name = 'A', amount = 1.50, lines.kind = 'k' }}, {{ no = '2', blank = '1' }}]\n{example}"
    )
}

fn differences(example: &str) -> String {
    let text = model_with(example);
    compile(&text).test("test.toml", &text).unwrap().remove(0).differences.join("\n")
}

#[test]
fn an_example_in_the_model_file_compares_only_the_fields_that_it_names() {
    assert_eq!(
        differences("rows.things = [{ id = '2', name = '', twin = 'A' }, { id = '1', amount = 1.50 }]"),
        ""
    );
}

#[test]
fn a_failure_says_where_and_what_came_instead() {
    let example = "rows.things = [{ id = '1', amount = '1.5', lines = [{ kind = 'x' }] }]\n\
                   held.things.3 = ['name']\ndropped.things = ['old']\nset_aside = 1";
    let expected = r#"raw rows set aside
  - expected 1
  + got      0 []
things 1, amount
  - expected "1.5"
  + got      "1.50"
things 1, lines no. 1, kind
  - expected "x"
  + got      "k"
things 2
  - expected no row
  + got      the row {"id":"2","name":null,"amount":null,"lines":null,"twin":"A"}
things 3
  - expected held for name
  + got      no row
things, dropped
  - expected ["old"]
  + got      []"#;
    assert_eq!(differences(example), expected);
}

#[test]
fn a_mistake_in_an_example_never_passes_for_success() {
    for (example, message) in [
        ("", "expects nothing"),
        ("row.things = []", "did you mean `rows`?"),
        ("rows.thing = []", "did you mean `things`?"),
        ("rows.things = [{ id = '1', nmae = 'A' }]", "did you mean `name`?"),
        ("rows.things = [{ name = 'A' }]", "`id` is missing"),
        ("rows.things = [{ id = '1' }, { id = '1' }]", "twice"),
        ("[example_defaults.row]\nnme = 'A'", "did you mean `name`?"),
        ("[example_defaults.rows]", "did you mean `row`?"),
    ] {
        let text = model_with(example);
        let error = compile(&text).test("test.toml", &text).unwrap_err();
        assert!(error.message.contains(message), "{error}");
    }
}
