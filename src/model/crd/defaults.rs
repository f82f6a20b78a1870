//! New defaults: the API server fills them in on every read, so they alter what stored objects read as.

use serde_json::Value;

use super::{child_path, entries, items};

/// Whether `new` has a default that could show in an object which was stored under `old`.
pub fn differ(old: &Value, new: &Value) -> bool {
    if !old.is_object() {
        return false;
    }
    let in_fields = entries(&new["properties"]).any(|(name, field)| {
        let before = &old["properties"][name];
        is_new(before, field) || differ(before, field)
    });
    in_fields || ["items", "additionalProperties"].iter().any(|key| differ(&old[key], &new[key]))
}

fn is_new(old: &Value, new: &Value) -> bool {
    new.get("default").is_some_and(|default| old.get("default") != Some(default))
}

/// Each field that `new` would fill in, as `PATH: DEFAULT`.
///
/// A value that equals the old default may be stored, or be filled in on every read. No request tells which.
pub fn filled_in(value: &Value, old: &Value, new: &Value, path: &str) -> Vec<String> {
    let mut filled = Vec::new();
    for (name, field) in entries(&new["properties"]).filter(|_| value.is_object()) {
        let (before, path) = (&old["properties"][name], child_path(path, name));
        match value.get(name) {
            _ if !is_new(before, field) => {}
            None => filled.push(format!("{path}: {}", field["default"])),
            Some(now) if before.get("default") == Some(now) => {
                filled.push(format!(
                    "{path}: {} (if it was last written before {now} became the default)",
                    field["default"]
                ));
            }
            Some(_) => {}
        }
    }
    for (key, child) in entries(value) {
        let [old, new] =
            [old, new].map(|schema| schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]));
        if new.is_object() {
            filled.extend(filled_in(child, old, new, &child_path(path, key)));
        }
    }
    for (index, child) in items(value).iter().enumerate() {
        filled.extend(filled_in(child, &old["items"], &new["items"], &format!("{path}[{index}]")));
    }
    filled
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_absent_field_of_a_present_parent_is_filled_in() {
        let ports = |field| json!({"properties": {"ports": {"items": {"properties": {"tls": field}}}}});
        let (old, new) = (ports(json!({})), ports(json!({"default": true})));
        assert!(differ(&old, &new) && !differ(&new, &new) && !differ(&json!({"properties": {}}), &new));
        assert_eq!(filled_in(&json!({"ports": [{"tls": false}, {}]}), &old, &new, ""), ["ports[1].tls: true"]);
        assert_eq!(filled_in(&json!({}), &old, &new, ""), [""; 0]);
    }

    #[test]
    fn a_changed_default_concerns_the_objects_that_read_as_the_old_one() {
        let size = |default| json!({"properties": {"size": {"default": default}}});
        let filled = |value| filled_in(&json!({"size": value}), &size(3), &size(5), "");
        assert!(differ(&size(3), &size(5)) && filled(3)[0].starts_with("size: 5 (if it was last written before 3"));
        assert_eq!(filled(4), [""; 0]);
    }
}
