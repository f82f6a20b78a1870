//! The API server's pruning rules: which values of an object a schema would erase.

use serde_json::Value;

use super::{child_path, entries};

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
const RESOURCE_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// A place in a schema, as pruning sees it.
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    pub schema: &'a Value,
    /// Fields that the schema does not name are kept.
    preserves: bool,
    /// The root of an object, or an embedded resource, whose standard fields are never pruned.
    resource: bool,
}

impl<'a> Node<'a> {
    const KEEPS_ALL: Node<'static> = Node { schema: &Value::Null, preserves: true, resource: false };

    fn new(schema: &'a Value) -> Self {
        Self { schema, preserves: schema[PRESERVE] == true, resource: schema["x-kubernetes-embedded-resource"] == true }
    }

    pub fn root(schema: &'a Value) -> Self {
        Self { resource: true, ..Self::new(schema) }
    }

    /// Where a field leads, or `None` if it is pruned.
    pub fn field(self, key: &str) -> Option<Self> {
        if self.resource && RESOURCE_FIELDS.contains(&key) {
            return Some(Node::KEEPS_ALL);
        }
        let named = self.schema["properties"].get(key).or_else(|| self.schema.get("additionalProperties"));
        named.map(Self::new).or(self.preserves.then_some(Node::KEEPS_ALL))
    }

    /// Where any field leads that the schema does not name.
    pub fn other_field(self) -> Option<Self> {
        self.field("\0")
    }

    /// A list that preserves unknown fields does so for its items too.
    pub fn item(self) -> Self {
        let item = Self::new(&self.schema["items"]);
        Self { preserves: item.preserves || self.preserves, ..item }
    }

    fn may_be(self, kind: &str) -> bool {
        self.schema["type"].as_str().map_or(self.schema["x-kubernetes-int-or-string"] != true, |own| own == kind)
    }

    /// The server fills in a default on every read, so such a value can be neither told from an
    /// absent one nor removed by the user, and it comes back with the field.
    fn defaults_to(self, value: &Value) -> bool {
        self.schema.get("default").is_some_and(|default| kube_cel::apply_defaults(self.schema, default) == *value)
    }
}

/// A change from one schema to another that could erase stored values.
#[derive(Debug)]
pub struct Narrowing {
    old: Value,
    new: Value,
}

impl Narrowing {
    /// `None` if the new schema keeps everything that the old one can hold, so no object needs a look.
    pub fn between(old: &Value, new: &Value, status_counts: bool) -> Option<Self> {
        let mut new = new.clone();
        if !status_counts && new.is_object() {
            new["properties"]["status"] = serde_json::json!({PRESERVE: true});
        }
        may_prune(Node::root(old), Node::root(&new)).then(|| Self { old: old.clone(), new })
    }

    /// The paths of the values that the object would lose.
    pub fn losses(&self, object: &Value) -> Vec<String> {
        let mut lost = Vec::new();
        collect(object, Node::root(&self.old), Node::root(&self.new), &mut Vec::new(), &mut lost);
        lost
    }
}

fn may_prune(old: Node<'_>, new: Node<'_>) -> bool {
    match (old.schema.is_object(), new.schema.is_object()) {
        (_, false) if new.preserves => return false,
        (false, false) => return old.preserves,
        _ => {}
    }
    let loses =
        |old: Option<Node<'_>>, new: Option<Node<'_>>| old.is_some_and(|old| new.is_none_or(|new| may_prune(old, new)));
    let named =
        entries(&old.schema["properties"]).chain(entries(&new.schema["properties"])).map(|(key, _)| key.as_str());
    let mut keys: Vec<&str> = named.chain(RESOURCE_FIELDS).collect();
    keys.sort_unstable();
    keys.dedup();
    (old.may_be("object")
        && (loses(old.other_field(), new.other_field())
            || keys.iter().any(|key| loses(old.field(key), new.field(key)))))
        || (old.may_be("array") && may_prune(old.item(), new.item()))
}

enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

fn collect<'v>(value: &'v Value, old: Node<'_>, new: Node<'_>, path: &mut Vec<Step<'v>>, lost: &mut Vec<String>) {
    if new.preserves && new.schema.is_null() {
        return;
    }
    for (key, child) in entries(value) {
        let old = old.field(key).unwrap_or(Node::KEEPS_ALL);
        path.push(Step::Key(key));
        match new.field(key) {
            Some(new) => collect(child, old, new, path, lost),
            None if child.is_null() || old.defaults_to(child) => {}
            None => lost.push(path.iter().fold(String::new(), |text, step| match step {
                Step::Key(key) => child_path(&text, key),
                Step::Index(index) => format!("{text}[{index}]"),
            })),
        }
        path.pop();
    }
    for (index, child) in super::items(value).iter().enumerate() {
        path.push(Step::Index(index));
        collect(child, old.item(), new.item(), path, lost);
        path.pop();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(properties: Value) -> Value {
        json!({"type": "object", "properties": properties})
    }

    fn losses(old: Value, new: Value, spec: Value) -> Option<Vec<String>> {
        let narrowing = Narrowing::between(&object(json!({"spec": old})), &object(json!({"spec": new})), true)?;
        Some(narrowing.losses(&json!({"kind": "Pool", "metadata": {"name": "a"}, "spec": spec})))
    }

    #[test]
    fn a_new_field_needs_no_look_at_objects() {
        let (old, new) = (object(json!({"a": {"type": "string"}})), object(json!({"a": {"type": "string"}, "b": {}})));
        assert_eq!(losses(old, new, json!({"a": "x"})), None);
    }

    #[test]
    fn a_removed_field_is_found_inside_lists() {
        let list = |item| json!({"type": "array", "items": object(item)});
        let found = losses(list(json!({"a": {"type": "string"}})), list(json!({})), json!([{}, {"a": "x"}]));
        assert_eq!(found.unwrap(), ["spec[1].a"]);
    }

    #[test]
    fn a_field_that_moves_into_a_map_or_a_preserved_object_is_kept() {
        let old = object(json!({"a": {"type": "string"}}));
        let map = json!({"type": "object", "additionalProperties": {"type": "string"}});
        assert_eq!(losses(old.clone(), map.clone(), json!({"a": "x"})), None);
        assert_eq!(losses(old.clone(), json!({"type": "object", PRESERVE: true}), json!({"a": "x"})), None);
        assert_eq!(losses(map, old, json!({"a": "x", "b": "y"})).unwrap(), ["spec.b"]);
    }

    #[test]
    fn a_value_that_is_only_the_default_is_no_loss() {
        let old = object(json!({"size": {"type": "integer", "default": 3}}));
        assert_eq!(losses(old.clone(), object(json!({})), json!({"size": 3})).unwrap(), [""; 0]);
        assert_eq!(losses(old, object(json!({})), json!({"size": 4})).unwrap(), ["spec.size"]);
    }

    #[test]
    fn a_retired_status_field_counts_only_when_asked() {
        let old = object(json!({"status": object(json!({"nodes": {"type": "integer"}}))}));
        let new = object(json!({"status": object(json!({}))}));
        assert!(Narrowing::between(&old, &new, false).is_none());
        assert_eq!(
            Narrowing::between(&old, &new, true).unwrap().losses(&json!({"status": {"nodes": 1}})),
            ["status.nodes"]
        );
    }
}
