use crate::{compile, sample_row, with_field};

const LANGUAGE: &str = include_str!("../../../../docs/model-language.md");
const FICA: &str = include_str!("../../../../docs/fica.md");

#[test]
fn every_model_in_the_docs_compiles_and_passes_its_examples() {
    let blocks = [LANGUAGE, FICA].into_iter().flat_map(|page| page.split("```toml\n").skip(1));
    let mut examples = 0;
    for text in blocks.map(|block| block.split("```").next().unwrap()) {
        for result in compile(text).test("docs", text).unwrap_or_else(|error| panic!("{error}")) {
            assert!(result.differences.is_empty(), "{}\n{}", result.name, result.differences.join("\n"));
            examples += 1;
        }
    }
    assert!(examples >= 3);
}

#[test]
fn every_function_gives_what_the_docs_say() {
    let tables = LANGUAGE.split("| Example | Gives | Note |\n").skip(1);
    let lines: Vec<&str> =
        tables.flat_map(|table| table.lines().skip(1).take_while(|line| !line.is_empty())).collect();
    for line in &lines {
        let cells: Vec<&str> = line.split('`').collect();
        assert_eq!(
            sample_row(&compile(&with_field(cells[1]))).unwrap()["value"].to_string(),
            cells[3],
            "{line}"
        );
    }
    assert!(lines.len() >= 40);
}
