//! What changes between two forms of a CRD, with descriptions left out.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use super::validate::RULES;
use super::{Definition, child_path, entries, items};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    VersionAdded,
    VersionRemoved,
    StorageChanged,
    ConversionChanged,
    SettingChanged,
    FieldAdded,
    FieldRemoved,
    EnumAdded,
    EnumRemoved,
    DefaultChanged,
    RuleAdded,
    RuleRemoved,
    RuleChanged,
    ConstraintChanged,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub kind: Kind,
    pub api_version: Option<String>,
    /// A field of the objects, or for a setting, a field of the CRD.
    pub path: Option<String>,
    /// For a constraint, the schema keyword.
    pub keyword: Option<String>,
    pub from: Value,
    pub to: Value,
}

/// The changes from the installed CRD, if any, to `new` with the given conversion.
pub fn changes(old: Option<&Definition>, new: &Definition, conversion: &Value) -> Vec<Change> {
    let mut diff = Diff::default();
    let (old_spec, new_spec) = (old.map(Definition::spec).unwrap_or_default(), new.spec());
    let find = |spec: &'_ Value, name: &Value| items(&spec["versions"]).iter().position(|v| v["name"] == *name);
    for version in items(&old_spec["versions"]).iter().filter(|version| find(&new_spec, &version["name"]).is_none()) {
        diff.api_version = version["name"].as_str().map(str::to_owned);
        diff.note(Kind::VersionRemoved, "", &Value::Null, &Value::Null);
    }
    for after in items(&new_spec["versions"]) {
        diff.api_version = after["name"].as_str().map(str::to_owned);
        match find(&old_spec, &after["name"]).map(|index| &old_spec["versions"][index]) {
            None => diff.note(Kind::VersionAdded, "", &Value::Null, &Value::Null),
            Some(before) => {
                diff.settings(before, after, &["schema", "storage"]);
                diff.schema("", &before["schema"]["openAPIV3Schema"], &after["schema"]["openAPIV3Schema"]);
            }
        }
    }
    diff.api_version = None;
    if let Some(old) = old {
        diff.compare(Kind::StorageChanged, "", &old.storage().into(), &new.storage().into());
        diff.settings(&old_spec, &new_spec, &["versions"]);
    }
    let before = old.map_or(&Value::Null, |old| &old.conversion);
    diff.compare(Kind::ConversionChanged, "", &address(before).into(), &address(conversion).into());
    diff.changes
}

/// A conversion in a few words, without its CA.
fn address(conversion: &Value) -> String {
    let client = &conversion["webhook"]["clientConfig"];
    let service = &client["service"];
    match (client["url"].as_str(), service["name"].as_str(), service["namespace"].as_str()) {
        (Some(url), ..) => format!("Webhook {url}"),
        (_, Some(name), Some(namespace)) => format!("Webhook {name}.{namespace}:{}", service["port"]),
        _ => "None".into(),
    }
}

#[derive(Default)]
struct Diff {
    api_version: Option<String>,
    changes: Vec<Change>,
}

impl Diff {
    fn note(&mut self, kind: Kind, path: &str, from: &Value, to: &Value) {
        let (api_version, path) = (self.api_version.clone(), Some(path.to_owned()).filter(|path| !path.is_empty()));
        self.changes.push(Change { kind, api_version, path, keyword: None, from: from.clone(), to: to.clone() });
    }

    fn compare(&mut self, kind: Kind, path: &str, from: &Value, to: &Value) {
        if from != to {
            self.note(kind, path, from, to);
        }
    }

    fn enum_values(&mut self, path: &str, old: &[Value], new: &[Value]) {
        old.iter()
            .filter(|v| !new.contains(v))
            .for_each(|value| self.note(Kind::EnumRemoved, path, value, &Value::Null));
        new.iter().filter(|v| !old.contains(v)).for_each(|value| self.note(Kind::EnumAdded, path, &Value::Null, value));
    }

    /// A removed rule and an added one that have half of their words in common count as one that was edited.
    fn rules(&mut self, path: &str, old: &[Value], new: &[Value]) {
        let mut removed: Vec<_> = old.iter().filter(|rule| !new.contains(rule)).collect();
        for added in new.iter().filter(|rule| !old.contains(rule)) {
            let scores = removed.iter().map(|rule| percent_alike(rule, added)).enumerate();
            match scores.filter(|(_, percent)| *percent >= 50).max_by_key(|(_, percent)| *percent) {
                Some((index, _)) => self.note(Kind::RuleChanged, path, removed.remove(index), added),
                None => self.note(Kind::RuleAdded, path, &Value::Null, added),
            }
        }
        removed.into_iter().for_each(|rule| self.note(Kind::RuleRemoved, path, rule, &Value::Null));
    }

    fn settings(&mut self, old: &Value, new: &Value, skipped: &[&str]) {
        for key in keys(old, new).into_iter().filter(|key| !skipped.contains(key)) {
            match key {
                "additionalPrinterColumns" => {
                    self.compare(
                        Kind::SettingChanged,
                        key,
                        &each(&old[key], "name").into(),
                        &each(&new[key], "name").into(),
                    );
                }
                _ => self.compare(Kind::SettingChanged, key, &old[key], &new[key]),
            }
        }
    }

    fn field(&mut self, path: &str, old: &Value, new: &Value) {
        match (old.is_null(), new.is_null()) {
            (true, false) => {
                self.note(Kind::FieldAdded, path, old, &new["type"]);
                self.compare(Kind::DefaultChanged, path, old, &new["default"]);
            }
            (false, true) => self.note(Kind::FieldRemoved, path, &old["type"], new),
            _ => self.schema(path, old, new),
        }
    }

    fn schema(&mut self, path: &str, old: &Value, new: &Value) {
        for key in keys(old, new).into_iter().filter(|key| old[key] != new[key]) {
            let (before, after) = (&old[key], &new[key]);
            match key {
                "description" | "title" | "example" | "externalDocs" => {}
                "properties" => {
                    for name in keys(before, after) {
                        self.field(&child_path(path, name), &before[name], &after[name]);
                    }
                }
                "items" => self.field(&format!("{path}[]"), before, after),
                "additionalProperties" if !before.is_boolean() && !after.is_boolean() => {
                    self.field(&child_path(path, "*"), before, after);
                }
                "default" => self.note(Kind::DefaultChanged, path, before, after),
                "enum" if before.is_array() && after.is_array() => {
                    self.enum_values(path, items(before), items(after));
                }
                RULES => self.rules(path, &each(before, "rule"), &each(after, "rule")),
                _ => {
                    self.note(Kind::ConstraintChanged, path, before, after);
                    self.changes.last_mut().into_iter().for_each(|change| change.keyword = Some(key.to_owned()));
                }
            }
        }
    }
}

fn percent_alike(old: &Value, new: &Value) -> usize {
    fn words(rule: &Value) -> BTreeSet<&str> {
        rule.as_str()
            .unwrap_or_default()
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect()
    }
    let (old, new) = (words(old), words(new));
    100 * old.intersection(&new).count() / old.union(&new).count().max(1)
}

fn keys<'a>(old: &'a Value, new: &'a Value) -> BTreeSet<&'a str> {
    entries(old).chain(entries(new)).map(|(key, _)| key.as_str()).collect()
}

fn each(list: &Value, key: &str) -> Vec<Value> {
    items(list).iter().map(|item| item[key].clone()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_of_schema_change_is_named_and_descriptions_are_not() {
        let old = json!({"description": "a", "properties": {
            "gone": {"type": "string"},
            "mode": {"enum": ["A", "B"], "default": "A", "maxLength": 3, RULES: [{"rule": "old", "message": "x"}, {"rule": "self in [1]"}]}}});
        let new = json!({"description": "b", "properties": {
            "mode": {"enum": ["B", "C"], "default": "B", "maxLength": 4, RULES: [{"rule": "new"}, {"rule": "self in [1, 2]"}]},
            "size": {"type": "integer"}}});
        let mut diff = Diff::default();
        diff.schema("spec", &old, &new);
        let lines: Vec<_> = diff
            .changes
            .iter()
            .map(|c| format!("{:?} {} {} {}", c.kind, c.path.as_ref().unwrap(), c.from, c.to))
            .collect();
        assert_eq!(
            lines,
            [
                r#"FieldRemoved spec.gone "string" null"#,
                r#"DefaultChanged spec.mode "A" "B""#,
                r#"EnumRemoved spec.mode "A" null"#,
                r#"EnumAdded spec.mode null "C""#,
                "ConstraintChanged spec.mode 3 4",
                r#"RuleAdded spec.mode null "new""#,
                r#"RuleChanged spec.mode "self in [1]" "self in [1, 2]""#,
                r#"RuleRemoved spec.mode "old" null"#,
                r#"FieldAdded spec.size null "integer""#,
            ]
        );
    }
}
