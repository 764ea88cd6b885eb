//! What a program offers, by its own help. The tests of `duebridge-aws` include this file.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

/// The help of each command, with the words that call it.
pub struct CommandLine(Vec<(String, String)>);

impl CommandLine {
    pub fn of(program: &str) -> Self {
        Self(helps(Path::new(program), &[]))
    }

    pub fn record(&self, file: &Path) {
        std::fs::write(file, self.lines().into_iter().map(|line| line + "\n").collect::<String>()).unwrap();
    }

    #[track_caller]
    pub fn assert_offers_all_of(&self, file: &Path) {
        let (recorded, now) = (std::fs::read_to_string(file).unwrap(), self.lines());
        assert!(recorded.contains(" run --moved resend\n"), "{} is incomplete", file.display());
        // A required argument may become an optional one.
        let is_offered =
            |line: &str| now.contains(line) || now.contains(&line.replace('<', "[").replace('>', "]"));
        let gone: Vec<_> = recorded.lines().filter(|line| !is_offered(line)).collect();
        assert!(gone.is_empty(), "gone since {}: {gone:#?}", file.display());
    }

    pub fn without_an_example(&self) -> Vec<&str> {
        self.0.iter().filter(|(_, help)| !help.contains("Example")).map(|(command, _)| &**command).collect()
    }

    /// A line for each command, each of its flags and arguments, and their listed values and variables.
    fn lines(&self) -> BTreeSet<String> {
        let mut lines = BTreeSet::new();
        for (command, help) in &self.0 {
            lines.insert(command.clone());
            let entries = help.lines().skip_while(|line| !["Arguments:", "Options:"].contains(line));
            let mut name = "";
            for line in entries.take_while(|line| !line.starts_with("Example")).map(str::trim) {
                let is_note = ["[possible", "[default", "[env"].iter().any(|note| line.starts_with(note));
                if line.starts_with(['-', '<', '[']) && !is_note {
                    let head = line.split("  ").next().unwrap();
                    name = head.split(' ').find(|word| word.starts_with("--")).unwrap_or(head);
                    lines.insert(format!("{command} {name}"));
                }
                let note = |start| line.split_once(start).and_then(|(_, rest)| rest.split([']', '=']).next());
                let values = note("[possible values: ").into_iter().flat_map(|values| values.split(", "));
                lines.extend(values.map(|value| format!("{command} {name} {value}")));
                lines.extend(note("[env: ").map(|variable| format!("{command} {name} ${variable}")));
            }
        }
        lines
    }
}

fn helps(program: &Path, words: &[&str]) -> Vec<(String, String)> {
    let output = Command::new(program).args(words).arg("-h").output().unwrap();
    let help = String::from_utf8(output.stdout).unwrap();
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    let below: Vec<_> = commands.flat_map(|name| helps(program, &[words, &[name]].concat())).collect();
    let name = program.file_stem().unwrap().to_str().unwrap();
    [([&[name], words].concat().join(" "), help)].into_iter().chain(below).collect()
}
