//! Checks objects against a schema's constraints and CEL rules, as the API server would on their next write.

use std::cell::{LazyCell, RefCell};
use std::collections::HashMap;
use std::hash::{BuildHasher as _, RandomState};

use kube_cel::{CompiledSchema, ErrorKind, Validator};
use regex::Regex;
use serde_json::Value;

use super::prune::Node;
use super::{child_path, entries, items};

pub const RULES: &str = "x-kubernetes-validations";
/// The keywords that can make a value invalid, besides `type` and the CEL rules.
const CONSTRAINTS: [&str; 16] = [
    "enum",
    "pattern",
    "required",
    "minimum",
    "maximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minProperties",
    "maxProperties",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
];

#[derive(Debug, PartialEq, Eq)]
pub struct Violation {
    pub path: String,
    pub rule: String,
}

/// What is left of `new` without the constraints and rules that `old` already enforced, or `None` if nothing is.
///
/// Stored objects passed those when they were written. Leaving them out spares most upgrades a scan,
/// and makes the others several times faster.
pub fn tightened(old: &Value, new: &Value) -> Option<Value> {
    let mut schema = new.clone();
    keep_new(Some(Node::root(old)), &mut schema).then_some(schema)
}

/// `old` is `None` where the old schema pruned the field, so that no stored object has it.
fn keep_new(old: Option<Node<'_>>, schema: &mut Value) -> bool {
    let Some(keywords) = schema.as_object_mut() else { return false };
    let mut tighter = false;
    keywords.retain(|key, value| {
        let before = old.map(|old| &old.schema[key]);
        match key.as_str() {
            "description" => return false,
            "type" => tighter |= before.is_some_and(|before| before != value && !before.is_null()),
            "items" => tighter |= keep_new(old.map(Node::item), value),
            "additionalProperties" => tighter |= keep_new(old.and_then(Node::other_field), value),
            "properties" => {
                for (name, property) in value.as_object_mut().into_iter().flatten() {
                    tighter |= keep_new(old.and_then(|old| old.field(name)), property);
                }
            }
            RULES => {
                let is_new =
                    |rule: &Value| before.is_some_and(|b| items(b).iter().all(|old| old["rule"] != rule["rule"]));
                *value = items(value).iter().filter(|rule| is_new(rule)).cloned().collect();
                tighter |= !items(value).is_empty();
            }
            key if CONSTRAINTS.contains(&key) => {
                let is_new = before.is_some_and(|before| !implies(key, before, value));
                tighter |= is_new;
                return is_new;
            }
            _ => {}
        }
        true
    });
    tighter
}

/// Whether whatever met the old constraint meets the new one.
fn implies(keyword: &str, old: &Value, new: &Value) -> bool {
    let within = |small: &Value, large: &Value| items(small).iter().all(|value| items(large).contains(value));
    match (keyword, old.as_f64(), new.as_f64()) {
        ("enum", ..) => old.is_array() && within(old, new),
        ("required", ..) => within(new, old),
        (_, Some(old), Some(new)) if keyword.starts_with("max") => old <= new,
        (_, Some(old), Some(new)) if keyword.starts_with("min") => old >= new,
        _ => old == new,
    }
}

/// How many values each rule remembers its verdict on.
const REMEMBERED: usize = 256;

/// The CEL rules of one place in a schema.
struct Rules {
    compiled: CompiledSchema,
    /// By the value's hash. Objects of one kind repeat most of their values, and a rule is slow to run.
    verdicts: RefCell<HashMap<u64, Vec<String>>>,
}

/// A schema, compiled to check many objects.
pub struct Checker {
    /// With each list of rules replaced by its index in `rules`.
    schema: Value,
    patterns: HashMap<String, Regex>,
    rules: Vec<Rules>,
    cel: LazyCell<Validator>,
    hasher: RandomState,
}

impl Checker {
    pub fn new(mut schema: Value) -> Self {
        let (patterns, rules, hasher) = Default::default();
        let mut checker = Self { schema: Value::Null, patterns, rules, cel: LazyCell::new(Validator::new), hasher };
        checker.compile(&mut schema);
        Self { schema, ..checker }
    }

    fn compile(&mut self, node: &mut Value) {
        // Children first, so that the rules of this place are compiled without theirs.
        match node {
            Value::Object(keywords) => keywords.values_mut().for_each(|child| self.compile(child)),
            Value::Array(choices) => choices.iter_mut().for_each(|child| self.compile(child)),
            _ => {}
        }
        self.patterns
            .extend(node["pattern"].as_str().and_then(|pattern| Some((pattern.to_owned(), Regex::new(pattern).ok()?))));
        if !items(&node[RULES]).is_empty() {
            self.rules.push(Rules { compiled: kube_cel::compile_schema(node), verdicts: RefCell::default() });
            node[RULES] = (self.rules.len() - 1).into();
        }
    }

    pub fn violations(&self, object: &Value) -> Vec<Violation> {
        let mut found = Vec::new();
        self.walk(&self.schema, object, "", &mut found);
        found
    }

    /// The messages of the rules that a value fails.
    fn failed_rules(&self, schema: &Value, value: &Value) -> Vec<String> {
        let Some(Rules { compiled, verdicts }) =
            schema[RULES].as_u64().and_then(|index| self.rules.get(index as usize))
        else {
            return Vec::new();
        };
        let mut verdicts = verdicts.borrow_mut();
        if verdicts.len() == REMEMBERED {
            verdicts.clear();
        }
        let run = || {
            let errors = self
                .cel
                .validate_compiled(compiled, value, None)
                .err()
                .into_iter()
                .flat_map(|errors| errors.into_vec());
            // A rule that this evaluator cannot run says nothing about the object.
            errors.filter(|error| error.kind == ErrorKind::ValidationFailure).map(|error| error.message).collect()
        };
        verdicts.entry(self.hasher.hash_one(value)).or_insert_with(run).clone()
    }

    fn walk(&self, schema: &Value, value: &Value, path: &str, found: &mut Vec<Violation>) {
        if value.is_null() || !schema.is_object() {
            return;
        }
        let broken = entries(schema).filter_map(|(keyword, limit)| self.broken(keyword, limit, schema, value));
        found.extend(
            broken.chain(self.failed_rules(schema, value)).map(|rule| Violation { path: path.to_owned(), rule }),
        );
        for name in items(&schema["required"]).iter().filter_map(Value::as_str).filter(|_| value.is_object()) {
            if value.get(name).is_none() && schema["properties"][name].get("default").is_none() {
                found.push(Violation { path: child_path(path, name), rule: "is required".into() });
            }
        }
        for (key, child) in entries(value) {
            if let Some(schema) = schema["properties"].get(key).or_else(|| schema.get("additionalProperties")) {
                self.walk(schema, child, &child_path(path, key), found);
            }
        }
        for (index, child) in items(value).iter().enumerate() {
            self.walk(&schema["items"], child, &format!("{path}[{index}]"), found);
        }
    }

    fn accepts(&self, schema: &Value, value: &Value) -> bool {
        let mut found = Vec::new();
        self.walk(schema, value, "", &mut found);
        found.is_empty()
    }

    /// How the value breaks one keyword of its schema, if it does.
    fn broken(&self, keyword: &str, limit: &Value, schema: &Value, value: &Value) -> Option<String> {
        let matching = || items(limit).iter().filter(|choice| self.accepts(choice, value)).count();
        let holds = match keyword {
            "type" => has_type(value, limit.as_str()?),
            "enum" => items(limit).contains(value),
            "pattern" => self.patterns.get(limit.as_str()?)?.is_match(value.as_str()?),
            "multipleOf" => (value.as_f64()? / limit.as_f64()?).fract() == 0.0,
            "minimum" if schema["exclusiveMinimum"] == true => value.as_f64()? > limit.as_f64()?,
            "maximum" if schema["exclusiveMaximum"] == true => value.as_f64()? < limit.as_f64()?,
            "minimum" | "minLength" | "minItems" | "minProperties" => measure(keyword, value)? >= limit.as_f64()?,
            "maximum" | "maxLength" | "maxItems" | "maxProperties" => measure(keyword, value)? <= limit.as_f64()?,
            "allOf" => matching() == items(limit).len(),
            "anyOf" => matching() > 0,
            "oneOf" => matching() == 1,
            "not" => !self.accepts(limit, value),
            _ => true,
        };
        (!holds).then(|| format!("must satisfy {keyword}: {limit}"))
    }
}

fn measure(keyword: &str, value: &Value) -> Option<f64> {
    match keyword.get(3..)? {
        "Length" => Some(value.as_str()?.chars().count() as f64),
        "Items" => Some(value.as_array()?.len() as f64),
        "Properties" => Some(value.as_object()?.len() as f64),
        _ => value.as_f64(),
    }
}

fn has_type(value: &Value, kind: &str) -> bool {
    match kind {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        _ => value.is_number(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn root(spec: Value) -> Value {
        json!({"type": "object", "properties": {"spec": spec}})
    }

    fn violations(old: Value, new: Value, spec: Value) -> Option<Vec<String>> {
        let found = Checker::new(tightened(&root(old), &root(new))?).violations(&json!({"spec": spec}));
        Some(found.into_iter().map(|violation| format!("{}: {}", violation.path, violation.rule)).collect())
    }

    #[test]
    fn a_looser_schema_needs_no_look_at_objects() {
        let old = json!({"type": "string", "enum": ["a"], "maxLength": 3, "pattern": "^a"});
        assert_eq!(violations(old, json!({"type": "string", "enum": ["a", "b"], "maxLength": 9}), json!("a")), None);
        let added = json!({"type": "object", "properties": {"new": {"type": "string", "minLength": 1}}});
        assert_eq!(violations(json!({"type": "object"}), added, json!({})), None);
    }

    #[test]
    fn new_constraints_name_the_path_and_the_rule() {
        let list = |item| json!({"type": "array", "items": item});
        let new = list(json!({"type": "string", "enum": ["a"], "pattern": "^a"}));
        let found = violations(list(json!({"type": "string"})), new, json!(["a", "b"])).unwrap();
        assert_eq!(found, [r#"spec[1]: must satisfy enum: ["a"]"#, r#"spec[1]: must satisfy pattern: "^a""#]);
    }

    #[test]
    fn a_default_satisfies_required() {
        let new = json!({"type": "object", "required": ["a", "b"], "properties": {"a": {"default": 1}, "b": {}}});
        assert_eq!(violations(json!({"type": "object"}), new, json!({})).unwrap(), ["spec.b: is required"]);
    }

    #[test]
    fn new_cel_rules_run_and_transition_rules_do_not() {
        let old = json!({"type": "object", "additionalProperties": {"type": "string"}});
        let mut new = old.clone();
        new[RULES] = json!([{"rule": "self.all(k, k != 'a:b')", "message": "no a:b"}, {"rule": "self == oldSelf"}]);
        assert_eq!(violations(old.clone(), new.clone(), json!({"a:b": "x"})).unwrap(), ["spec: no a:b"]);
        assert_eq!(violations(old, new, json!({"c": "x"})).unwrap(), [""; 0]);
    }
}
