//! Imports point only downwards, so that no circle can form among the modules.

#![allow(clippy::unwrap_used)]

use regex::Regex;

/// From the bottom up.
const LAYERS: [&str; 11] =
    ["memory", "model", "cluster", "source", "plan", "observe", "execute", "report", "reconcile", "operator", "cli"];
/// These do no I/O.
const PURE: [&str; 3] = ["model", "plan", "report"];

#[test]
fn no_module_imports_one_above_it_and_no_pure_one_a_client() {
    let (import, source) = (Regex::new(r"crate::(\w+)").unwrap(), support::repo("src"));
    let height = |module: &str| LAYERS.iter().position(|layer| *layer == module).unwrap();
    let mut files = 0;
    for entry in walkdir::WalkDir::new(&source)
        .min_depth(2)
        .into_iter()
        .map(Result::unwrap)
        .filter(|entry| entry.file_type().is_file())
    {
        let path = entry.path().strip_prefix(&source).unwrap();
        let own = path.iter().next().unwrap().to_str().unwrap();
        for found in import.captures_iter(&std::fs::read_to_string(entry.path()).unwrap()) {
            let imported = &found[1];
            let is_allowed = height(imported) <= height(own) && (!PURE.contains(&own) || PURE.contains(&imported));
            assert!(is_allowed, "{} imports {imported}", path.display());
        }
        files += 1;
    }
    assert!(files > 50, "only {files} files were read");
}
