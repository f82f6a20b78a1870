//! New defaults: the API server fills them in on every read, so they alter what stored objects read as.

use serde_json::Value;

use super::{child_path, entries, items};

/// Whether `new` has a default that could show in an object which was stored under `old`.
pub fn are_added(old: &Value, new: &Value) -> bool {
    if !old.is_object() {
        return false;
    }
    let in_fields = entries(&new["properties"]).any(|(name, field)| {
        let before = &old["properties"][name];
        is_added(before, field) || are_added(before, field)
    });
    in_fields || ["items", "additionalProperties"].iter().any(|key| are_added(&old[key], &new[key]))
}

fn is_added(old: &Value, new: &Value) -> bool {
    new.get("default").is_some() && old.get("default").is_none()
}

/// Each field that `value` lacks and that `new` would fill in, as `PATH: DEFAULT`.
pub fn filled_in(value: &Value, old: &Value, new: &Value, path: &str) -> Vec<String> {
    let mut filled = Vec::new();
    if value.is_object() {
        for (name, field) in entries(&new["properties"]) {
            if value.get(name).is_none() && is_added(&old["properties"][name], field) {
                filled.push(format!("{}: {}", child_path(path, name), field["default"]));
            }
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
        assert!(are_added(&old, &new) && !are_added(&new, &new) && !are_added(&json!({"properties": {}}), &new));
        assert_eq!(filled_in(&json!({"ports": [{"tls": false}, {}]}), &old, &new, ""), ["ports[1].tls: true"]);
        assert_eq!(filled_in(&json!({}), &old, &new, ""), [""; 0]);
    }
}
