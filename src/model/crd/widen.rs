//! Schemas that keep all that another one does, for the time in which two controllers write the same objects.

use serde_json::{Value, json};

use super::entries;
use super::prune::PRESERVE;

/// Adds to `schema` each field of `other` that it would prune. No rule is added, so it refuses nothing new.
pub fn widen(root: &mut Value, other: &Value) {
    widen_fields(root, other, true);
}

/// What a schema has for a field that it does not name.
fn unnamed(schema: &Value) -> Option<Value> {
    schema.get("additionalProperties").cloned().or((schema[PRESERVE] == true).then(|| json!({PRESERVE: true})))
}

fn widen_node(schema: &mut Value, other: &Value) {
    if !schema.is_object() || (other.get("type").is_some() && schema["type"] != other["type"]) {
        return;
    }
    if other["nullable"] == true {
        schema["nullable"] = true.into();
    }
    let unnamed = unnamed(other);
    if let Some(own) = schema.get_mut("items") {
        widen_node(own, other.get("items").or(unnamed.as_ref()).unwrap_or(&Value::Null));
    } else if let Some(own) = schema.get_mut("additionalProperties") {
        entries(&other["properties"]).map(|(_, field)| field).chain(&unnamed).for_each(|field| widen_node(own, field));
    } else if schema["type"] == "object" {
        widen_fields(schema, other, schema["x-kubernetes-embedded-resource"] == true);
    }
}

/// The `metadata` of a resource is never pruned, and its schema may say little.
fn widen_fields(schema: &mut Value, other: &Value, is_resource: bool) {
    let unnamed = unnamed(other);
    let own_fields = schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
    for (name, own) in own_fields.filter(|(name, _)| !is_resource || *name != "metadata") {
        widen_node(own, other["properties"].get(name).or(unnamed.as_ref()).unwrap_or(&Value::Null));
    }
    if unnamed.is_some() {
        schema[PRESERVE] = true.into();
    }
    // Where unknown fields are kept, naming one could only take from it.
    if schema[PRESERVE] == true {
        return;
    }
    for (name, field) in entries(&other["properties"]) {
        if let absent @ Value::Null = &mut schema["properties"][name] {
            *absent = field.clone();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_would_be_pruned_is_added() {
        let list = |fields| json!({"type": "array", "items": {"type": "object", "properties": fields}});
        let mut new = list(json!({"both": {"type": "string"}, "new": {"type": "string"}}));
        let mut old = list(json!({"both": {"type": "string", "nullable": true}, "old": {"type": "integer"}}));
        old["items"]["required"] = json!(["old"]);
        widen_node(&mut new, &old);
        let both = json!({"type": "string", "nullable": true});
        assert_eq!(new, list(json!({"both": both, "new": {"type": "string"}, "old": {"type": "integer"}})));
    }

    #[test]
    fn what_either_keeps_is_kept() {
        let object = |fields| json!({"type": "object", "properties": fields});
        let (text, open) = (json!({"type": "string"}), json!({"type": "object", PRESERVE: true}));
        let map = |values: Value| json!({"type": "object", "additionalProperties": values});
        let forms = [
            (open, json!({"metadata": {"b": "x"}})),
            (object(json!({"metadata": object(json!({"a": text}))})), json!({"metadata": {"a": "x"}})),
            (map(object(json!({"c": text}))), json!({"metadata": {"c": "x"}, "any": {"c": "x"}})),
        ];
        for ((own, ours), (other, theirs)) in forms.iter().flat_map(|one| forms.iter().map(move |two| (one, two))) {
            let mut wide = object(json!({"spec": own}));
            widen(&mut wide, &object(json!({"spec": other})));
            for spec in [ours, theirs] {
                assert_eq!(crate::model::crd::prune::prune(&mut json!({"spec": spec}), &wide), [], "{wide}");
            }
        }
    }
}
