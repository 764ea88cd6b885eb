//! Writes the tree as TOML.

use crate::tree::{Content, Node};

/// `without` are top-level keys to leave out.
pub(super) fn toml(tree: &Node, without: &[&str]) -> String {
    let mut tree = tree.clone();
    for key in without {
        tree.remove(key);
    }
    let mut out = String::new();
    table(&tree, "", &mut out);
    out.trim_start().to_owned()
}

/// A small table of plain values reads best on one line.
fn is_section(node: &Node) -> bool {
    node.table()
        .is_ok_and(|entries| inline(node).len() > 60 || entries.values().any(|entry| entry.table().is_ok()))
}

fn table(node: &Node, path: &str, out: &mut String) {
    let Ok(entries) = node.table() else { return };
    // Tables keep their order, which decides between feeds: after one section, all are sections.
    let mut in_sections = path.is_empty();
    let (sections, values): (Vec<_>, Vec<_>) = entries.iter().partition(|(_, node)| {
        in_sections |= is_section(node);
        in_sections && node.table().is_ok()
    });
    if !path.is_empty() && (!values.is_empty() || sections.is_empty()) {
        out.push_str(&format!("\n[{path}]\n"));
    }
    for (name, node) in values {
        out.push_str(&format!("{} = {}\n", key(name), inline(node)));
    }
    for (name, node) in sections {
        table(node, format!("{path}.{}", key(name)).trim_start_matches('.'), out);
    }
}

fn key(name: &str) -> String {
    let bare = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if bare {
        name.to_owned()
    } else {
        serde_json::Value::from(name).to_string().replace('\u{7f}', "\\u007F")
    }
}

pub(super) fn inline(node: &Node) -> String {
    match &node.content {
        Content::Text(text, _) => toml::Value::from(text.as_str()).to_string(),
        Content::Integer(number) => number.to_string(),
        Content::Decimal(text) | Content::Date(text) => text.clone(),
        Content::Boolean(value) => value.to_string(),
        Content::List(nodes) => format!("[{}]", nodes.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Content::Table(entries) => {
            let pairs: Vec<_> =
                entries.iter().map(|(name, node)| format!("{} = {}", key(name), inline(node))).collect();
            format!("{{ {} }}", pairs.join(", "))
        }
    }
}
