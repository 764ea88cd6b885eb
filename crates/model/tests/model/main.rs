use duebridge_model::{Model, bundled};

#[test]
fn bundled_models_compile_and_show_as_themselves() {
    for name in bundled::names() {
        let model =
            Model::compile(name, bundled::text(name).unwrap()).unwrap_or_else(|error| panic!("{error}"));
        let shown = Model::compile("shown", &model.show()).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(shown.mapping_table(), model.mapping_table());
    }
}

#[test]
fn bundled_models_pass_their_examples() {
    for name in bundled::names() {
        let model = Model::compile(name, bundled::text(name).unwrap()).unwrap();
        let results =
            model.test(name, bundled::examples(name).unwrap()).unwrap_or_else(|error| panic!("{error}"));
        assert!(results.len() >= 10);
        for result in results {
            assert!(result.differences.is_empty(), "{}\n{}", result.name, result.differences.join("\n"));
        }
    }
}
