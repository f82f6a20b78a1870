//! The API server's pruning rules: which values of an object a schema would erase.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize as _;
use serde_json::{Value, json};

use super::path::{Path, Step};
use super::validate::RULES;
use super::{entries, items};

pub(super) const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
const RESOURCE_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// A place in a schema, as pruning sees it.
#[derive(Clone, Copy)]
struct Node<'a> {
    schema: &'a Value,
    /// Fields that the schema does not name are kept.
    preserves: bool,
    /// The root of an object, or an embedded resource, whose standard fields follow rules of their own.
    resource: bool,
}

impl<'a> Node<'a> {
    const KEEPS_ALL: Node<'static> = Node { schema: &Value::Null, preserves: true, resource: false };

    fn new(schema: &'a Value) -> Self {
        Self { schema, preserves: schema[PRESERVE] == true, resource: schema["x-kubernetes-embedded-resource"] == true }
    }

    fn root(schema: &'a Value) -> Self {
        Self { resource: true, ..Self::new(schema) }
    }

    /// Where a field leads, or `None` if it is pruned.
    fn field(self, key: &str) -> Option<Self> {
        if self.resource && RESOURCE_FIELDS.contains(&key) {
            return Some(Node::KEEPS_ALL);
        }
        let named = self.schema["properties"].get(key).or_else(|| self.schema.get("additionalProperties"));
        named.map(Self::new).or(self.preserves.then_some(Node::KEEPS_ALL))
    }

    /// Where any field leads that the schema does not name.
    fn other_field(self) -> Option<Self> {
        self.field("\0")
    }

    /// A list that preserves unknown fields does so for its items too.
    fn item(self) -> Self {
        let item = Self::new(&self.schema["items"]);
        Self { preserves: item.preserves || self.preserves, ..item }
    }

    fn may_be(self, kind: &str) -> bool {
        self.schema["type"].as_str().map_or(self.schema["x-kubernetes-int-or-string"] != true, |own| own == kind)
    }

    /// A null in a field whose schema is not nullable is removed, or replaced by the default.
    fn keeps_null(self) -> bool {
        !self.schema.is_object() || self.schema["nullable"] == true
    }

    /// A null in a list is never removed, but a default replaces it.
    fn keeps_null_item(self) -> bool {
        self.keeps_null() || self.schema.get("default").is_none()
    }

    /// The server fills in a default on every read, so such a value can be neither told from an
    /// absent one nor removed by the user, and it comes back with the field.
    fn defaults_to(self, value: &Value) -> bool {
        self.schema.get("default").is_some_and(|default| kube_cel::apply_defaults(self.schema, default) == *value)
    }
}

/// Prunes an object as the server does before it validates. Gives the paths of the unknown fields; a null goes silently.
pub fn prune(object: &mut Value, schema: &Value) -> Vec<Path> {
    let mut unknown = Vec::new();
    prune_below(object, Node::root(schema), &Path::default(), &mut unknown);
    unknown
}

fn prune_below(value: &mut Value, node: Node<'_>, path: &Path, unknown: &mut Vec<Path>) {
    match value {
        _ if node.preserves && node.schema.is_null() => {}
        // What is of another type than its schema's is refused as a whole.
        Value::Object(fields) if node.may_be("object") => fields.retain(|key, child| {
            let Some(field) = node.field(key) else {
                unknown.push(path.key(key));
                return false;
            };
            prune_below(child, field, &path.key(key), unknown);
            !child.is_null() || field.keeps_null()
        }),
        Value::Array(list) if node.may_be("array") => {
            for (index, item) in list.iter_mut().enumerate() {
                prune_below(item, node.item(), &path.then(Step::Index(index)), unknown);
            }
        }
        _ => {}
    }
}

/// Whether values under `status` count as lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatusValues {
    Count,
    /// A newer controller has no use for a status field that it retired.
    MayGo,
}

/// A change from one schema to another that could erase stored values.
#[derive(Debug)]
pub struct Narrowing {
    old: Value,
    new: Value,
    /// The places where a value could be lost, whether or not an object has one.
    pub places: Vec<Path>,
}

impl Narrowing {
    /// `None` if the new schema keeps everything that the old one can hold, so no object needs a look.
    pub fn between(old: Value, mut new: Value, status: StatusValues) -> Option<Self> {
        if status == StatusValues::MayGo && new.is_object() {
            new["properties"]["status"] = json!({PRESERVE: true, "nullable": true});
        }
        let mut places = Vec::new();
        narrower_places(Node::root(&old), Node::root(&new), &Path::default(), &mut places);
        (!places.is_empty()).then_some(Self { old, new, places })
    }

    /// The paths of the values that the object would lose.
    pub fn losses(&self, object: &Value) -> Vec<Path> {
        let mut lost = Vec::new();
        lost_values(object, Node::root(&self.old), Node::root(&self.new), &mut Vec::new(), &mut lost);
        lost
    }

    /// Whether a lost value would not just go, but fail every read of its object, and so every list. The server does
    /// that for an embedded resource whose `metadata` is no object.
    pub fn breaks_reading(&self, lost: &Path) -> bool {
        let Some((Step::Key(key), parents)) = lost.0.split_last() else { return false };
        let parent = parents.iter().try_fold(Node::root(&self.new), |node, step| match step {
            Step::Key(key) => node.field(key),
            Step::Index(_) | Step::Item => Some(node.item()),
        });
        key == "metadata" && parent.is_some_and(|parent| parent.resource)
    }

    /// Whether the old schema is likely to refuse an edit that removes the value: it is required, or a rule on the
    /// way to it compares with the old value.
    pub fn forbids_removing(&self, path: &Path) -> bool {
        let mut node = Node::root(&self.old);
        for (at, step) in path.0.iter().enumerate() {
            let Step::Key(key) = step else {
                node = node.item();
                continue;
            };
            let is_required = at + 1 == path.0.len() && items(&node.schema["required"]).iter().any(|name| name == key);
            let pins_it = |rule: &str| {
                rule.replace(' ', "").contains("self==oldSelf") || rule.contains(&format!("oldSelf.{key}"))
            };
            if is_required || items(&node.schema[RULES]).iter().filter_map(|rule| rule["rule"].as_str()).any(pins_it) {
                return true;
            }
            node = node.field(key).unwrap_or(Node::KEEPS_ALL);
        }
        false
    }
}

fn narrower_places(old: Node<'_>, new: Node<'_>, path: &Path, places: &mut Vec<Path>) {
    if !new.schema.is_object() && new.preserves {
        return;
    }
    if !new.schema.is_object() && !old.schema.is_object() {
        places.extend(old.preserves.then(|| path.key("*")));
        return;
    }
    if old.may_be("object") {
        if new.resource && !old.resource {
            places.push(path.key("metadata"));
        }
        let named = entries(&old.schema["properties"]).chain(entries(&new.schema["properties"]));
        let mut keys: Vec<&str> = named.map(|(key, _)| key.as_str()).chain(RESOURCE_FIELDS).collect();
        keys.sort_unstable();
        keys.dedup();
        let fields = keys.into_iter().map(|key| (key, old.field(key), new.field(key)));
        for (key, old, new) in fields.chain([("*", old.other_field(), new.other_field())]) {
            match (old, new) {
                (None, _) => {}
                (Some(_), None) => places.push(path.key(key)),
                (Some(old), Some(new)) if old.keeps_null() && !new.keeps_null() => places.push(path.key(key)),
                (Some(old), Some(new)) => narrower_places(old, new, &path.key(key), places),
            }
        }
    }
    if old.may_be("array") {
        if old.item().keeps_null() && !new.item().keeps_null_item() {
            places.push(path.then(Step::Item));
        }
        narrower_places(old.item(), new.item(), &path.then(Step::Item), places);
    }
}

fn lost_values(value: &Value, old: Node<'_>, new: Node<'_>, path: &mut Vec<Step>, lost: &mut Vec<Path>) {
    if new.preserves && new.schema.is_null() {
        return;
    }
    if new.resource && !old.resource {
        lost.extend(lost_by_embedding(value, &Path(path.clone())));
    }
    for (key, child) in entries(value) {
        let old = old.field(key).unwrap_or(Node::KEEPS_ALL);
        path.push(Step::Key(key.clone()));
        match new.field(key) {
            Some(new) if child.is_null() && !new.keeps_null() => lost.push(Path(path.clone())),
            Some(new) => lost_values(child, old, new, path, lost),
            None if old.defaults_to(child) => {}
            None => lost.push(Path(path.clone())),
        }
        path.pop();
    }
    for (index, child) in items(value).iter().enumerate() {
        path.push(Step::Index(index));
        if child.is_null() && !new.item().keeps_null_item() {
            lost.push(Path(path.clone()));
        }
        lost_values(child, old.item(), new.item(), path, lost);
        path.pop();
    }
}

/// An embedded resource keeps `apiVersion` and `kind` only as strings, and of `metadata` only what ObjectMeta holds.
fn lost_by_embedding(value: &Value, path: &Path) -> Vec<Path> {
    let is_misshapen = |key: &&str| match value.get(key) {
        Some(field) if *key == "metadata" => !field.is_object(),
        Some(field) => !field.is_string(),
        None => false,
    };
    let mut lost: Vec<_> = RESOURCE_FIELDS.into_iter().filter(is_misshapen).map(|key| path.key(key)).collect();
    for (key, field) in entries(&value["metadata"]) {
        let kept = ObjectMeta::deserialize(json!({key: field})).map(|meta| json!(meta)[key].take());
        let is_empty = [json!(null), json!(""), json!({}), json!([]), json!(0)].contains(field);
        if is_empty || kept.ok().as_ref() != Some(field) {
            lost.push(path.key("metadata").key(key));
        }
    }
    lost
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(properties: Value) -> Value {
        json!({"type": "object", "properties": properties})
    }

    fn narrowing(old: Value, new: Value) -> Option<Narrowing> {
        Narrowing::between(object(json!({"spec": old})), object(json!({"spec": new})), StatusValues::Count)
    }

    fn losses(old: Value, new: Value, spec: Value) -> Option<Vec<String>> {
        let lost = narrowing(old, new)?.losses(&json!({"kind": "Pool", "metadata": {"name": "a"}, "spec": spec}));
        Some(lost.iter().map(Path::to_string).collect())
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
        assert!(Narrowing::between(old.clone(), new.clone(), StatusValues::MayGo).is_none());
        let lost = Narrowing::between(old, new, StatusValues::Count).unwrap().losses(&json!({"status": {"nodes": 1}}));
        assert_eq!(lost, [Path::of_keys("status.nodes")]);
    }

    #[test]
    fn a_null_is_lost_with_nullable() {
        let timeout = |schema| object(json!({"timeout": schema}));
        let (old, new) = (json!({"type": "integer", "nullable": true}), json!({"type": "integer", "default": 30}));
        assert_eq!(losses(timeout(old), timeout(new), json!({"timeout": null})).unwrap(), ["spec.timeout"]);
    }

    #[test]
    fn an_embedded_resource_keeps_only_object_metadata() {
        let old = json!({"type": "object", PRESERVE: true});
        let new = json!({"type": "object", PRESERVE: true, "x-kubernetes-embedded-resource": true});
        let spec = json!({"kind": 1, "metadata": {"name": "a", "owner": "b", "labels": {"c": 2}}, "other": 3});
        assert_eq!(losses(old, new, spec).unwrap(), ["spec.kind", "spec.metadata.labels", "spec.metadata.owner"]);
    }

    #[test]
    fn a_required_or_pinned_field_cannot_be_removed() {
        let mut old = object(json!({"free": {}, "needed": {}, "replicas": {}}));
        old["required"] = json!(["needed"]);
        old[RULES] = json!([{"rule": "has(self.replicas) == has(oldSelf.replicas)"}]);
        let narrowing = narrowing(old, object(json!({}))).unwrap();
        let forbidden = narrowing.places.iter().map(|path| narrowing.forbids_removing(path));
        assert_eq!(forbidden.collect::<Vec<_>>(), [false, true, true]);
    }
}
