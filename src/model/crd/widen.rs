//! Schemas that keep all that another one does, for the time in which two controllers write the same objects.

use serde_json::Value;

use super::entries;

/// Adds to `schema` each field of `other` that it would prune. No rule is added, so it refuses nothing new.
pub fn widen(schema: &mut Value, other: &Value) {
    if !schema.is_object() || schema["type"] != other["type"] {
        return;
    }
    for keyword in ["nullable", "x-kubernetes-preserve-unknown-fields"] {
        if other[keyword] == true {
            schema[keyword] = true.into();
        }
    }
    // A schema names its fields or is a map, and never both.
    if schema.get("additionalProperties").is_none() {
        for (name, field) in entries(&other["properties"]) {
            match &mut schema["properties"][name] {
                absent @ Value::Null => *absent = field.clone(),
                own => widen(own, field),
            }
        }
    }
    for keyword in ["items", "additionalProperties"] {
        if let Some(own) = schema.get_mut(keyword) {
            widen(own, &other[keyword]);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_would_be_pruned_is_added() {
        let list = |fields| json!({"type": "array", "items": {"type": "object", "properties": fields}});
        let mut new = list(json!({"both": {"type": "string"}, "new": {"type": "string"}}));
        let mut old = list(json!({"both": {"type": "string", "nullable": true}, "old": {"type": "integer"}}));
        old["items"]["required"] = json!(["old"]);
        widen(&mut new, &old);
        let both = json!({"type": "string", "nullable": true});
        assert_eq!(new, list(json!({"both": both, "new": {"type": "string"}, "old": {"type": "integer"}})));
    }
}
