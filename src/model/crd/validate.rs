//! Checks objects against a schema's constraints and CEL rules, as the API server would on their next write.

use std::cell::{LazyCell, OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher as _, RandomState};

use kube_cel::{CompiledSchema, ErrorKind, Validator};
use regex::Regex;
use serde_json::Value;

use super::{child_path, entries, items};

pub const RULES: &str = "x-kubernetes-validations";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";

#[derive(Debug, PartialEq, Eq)]
pub struct Violation {
    pub path: String,
    pub rule: String,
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
    /// Each is compiled when a value first meets it.
    patterns: HashMap<String, OnceCell<Option<Regex>>>,
    rules: Vec<Rules>,
    cel: LazyCell<Validator>,
    hasher: RandomState,
    counts_errors: bool,
}

impl Checker {
    pub fn new(mut schema: Value) -> Self {
        let mut checker = Self {
            schema: Value::Null,
            patterns: HashMap::new(),
            rules: Vec::new(),
            cel: LazyCell::new(Validator::new),
            hasher: RandomState::new(),
            counts_errors: false,
        };
        checker.compile(&mut schema);
        Self { schema, ..checker }
    }

    /// The API server refuses an object on which a rule cannot be run to its end, as for want of a key. The two
    /// evaluators may differ in that, so nothing that holds back a write counts it.
    pub fn counting_errors(self) -> Self {
        Self { counts_errors: true, ..self }
    }

    fn compile(&mut self, node: &mut Value) {
        // Children first, so that the rules of this place are compiled without theirs.
        match node {
            Value::Object(keywords) => keywords.values_mut().for_each(|child| self.compile(child)),
            Value::Array(choices) => choices.iter_mut().for_each(|child| self.compile(child)),
            _ => {}
        }
        if let Some(pattern) = node["pattern"].as_str() {
            self.patterns.entry(pattern.to_owned()).or_default();
        }
        // A rule that compares with the old value says nothing about one object. This evaluator knows the reserved word
        // `namespace` only as `__namespace__`, and would take such a field to be absent.
        if let Some(Value::Array(rules)) = node.get_mut(RULES) {
            rules.retain(|rule| {
                rule["rule"].as_str().is_some_and(|rule| !rule.contains("oldSelf") && !rule.contains(".namespace)"))
            });
        }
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
            let broken = errors.filter_map(|error| match error.kind {
                ErrorKind::ValidationFailure => Some(error.message),
                ErrorKind::EvaluationError if self.counts_errors => {
                    Some(format!("{}, in {}", error.message, error.rule))
                }
                _ => None,
            });
            broken.collect()
        };
        verdicts.entry(self.hasher.hash_one(value)).or_insert_with(run).clone()
    }

    fn walk(&self, schema: &Value, value: &Value, path: &str, found: &mut Vec<Violation>) {
        if !schema.is_object() {
            return;
        }
        if value.is_null() {
            let is_typed = schema.get("type").is_some() || schema[INT_OR_STRING] == true;
            if is_typed && schema["nullable"] != true && schema.get("default").is_none() {
                found.push(Violation { path: path.to_owned(), rule: "must not be null".into() });
            }
            return;
        }
        let broken = entries(schema).filter_map(|(keyword, limit)| self.broken(keyword, limit, schema, value));
        found.extend(
            broken.chain(self.failed_rules(schema, value)).map(|rule| Violation { path: path.to_owned(), rule }),
        );
        for name in items(&schema["required"]).iter().filter_map(Value::as_str) {
            if value.is_object() && value.get(name).is_none() && schema["properties"][name].get("default").is_none() {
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
            INT_OR_STRING => value.is_string() || has_type(value, "integer"),
            "format" => has_format(value, limit.as_str()?)?,
            "enum" => items(limit).contains(value),
            "pattern" => {
                let pattern = limit.as_str()?;
                self.patterns.get(pattern)?.get_or_init(|| Regex::new(pattern).ok()).as_ref()?.is_match(value.as_str()?)
            }
            "x-kubernetes-list-type" => {
                return Some(format!("must not hold {} twice", repeated_item(schema, items(value))?));
            }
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

/// The first item that a set holds twice, or the first key that a map-like list does.
fn repeated_item(schema: &Value, list: &[Value]) -> Option<Value> {
    let keys = items(&schema["x-kubernetes-list-map-keys"]);
    let identity = |item: &Value| match schema["x-kubernetes-list-type"].as_str() {
        Some("set") => Some(item.clone()),
        Some("map") => Some(keys.iter().filter_map(Value::as_str).map(|key| (key, item[key].clone())).collect()),
        _ => None,
    };
    let mut seen = HashSet::new();
    list.iter().filter_map(identity).find(|identity| !seen.insert(identity.clone()))
}

fn measure(keyword: &str, value: &Value) -> Option<f64> {
    match keyword.get(3..)? {
        "Length" => Some(value.as_str()?.chars().count() as f64),
        "Items" => Some(value.as_array()?.len() as f64),
        "Properties" => Some(value.as_object()?.len() as f64),
        _ => value.as_f64(),
    }
}

/// `None` for a format that is not checked.
fn has_format(value: &Value, format: &str) -> Option<bool> {
    match format {
        "int32" => Some((f64::from(i32::MIN)..=f64::from(i32::MAX)).contains(&value.as_f64()?)),
        "date-time" => Some(value.as_str()?.parse::<k8s_openapi::jiff::Timestamp>().is_ok()),
        "ipv4" => Some(value.as_str()?.parse::<std::net::Ipv4Addr>().is_ok()),
        "ipv6" => Some(value.as_str()?.parse::<std::net::Ipv6Addr>().is_ok()),
        _ => None,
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

    fn violations(schema: Value, spec: Value) -> Vec<String> {
        let found = Checker::new(json!({"properties": {"spec": schema}})).violations(&json!({"spec": spec}));
        found.into_iter().map(|violation| format!("{}: {}", violation.path, violation.rule)).collect()
    }

    #[test]
    fn constraints_name_the_path_and_the_rule() {
        let schema = json!({"type": "array", "items": {"type": "string", "enum": ["a"], "pattern": "^a"}});
        let found = violations(schema, json!(["a", "b"]));
        assert_eq!(found, [r#"spec[1]: must satisfy enum: ["a"]"#, r#"spec[1]: must satisfy pattern: "^a""#]);
    }

    #[test]
    fn a_default_satisfies_required() {
        let schema = json!({"type": "object", "required": ["a", "b"], "properties": {"a": {"default": 1}, "b": {}}});
        assert_eq!(violations(schema, json!({})), ["spec.b: is required"]);
    }

    #[test]
    fn cel_rules_run_and_transition_rules_do_not() {
        let mut schema = json!({"type": "object", "additionalProperties": {"type": "string"}});
        schema[RULES] = json!([{"rule": "self.all(k, k != 'a:b')", "message": "no a:b"}, {"rule": "self != oldSelf"}]);
        assert_eq!(violations(schema.clone(), json!({"a:b": "x"})), ["spec: no a:b"]);
        assert_eq!(violations(schema, json!({"c": "x"})), [""; 0]);
    }

    #[test]
    fn sets_and_maps_hold_nothing_twice() {
        let list = |kind| json!({"x-kubernetes-list-type": kind, "x-kubernetes-list-map-keys": ["name"]});
        let ports = json!([{"name": "a", "port": 1}, {"name": "a", "port": 2}]);
        assert_eq!(violations(list("set"), json!(["a", "b", "a"])), [r#"spec: must not hold "a" twice"#]);
        assert_eq!(violations(list("map"), ports.clone()), [r#"spec: must not hold {"name":"a"} twice"#]);
        assert_eq!([violations(list("set"), ports), violations(list("atomic"), json!([1, 1]))].concat(), [""; 0]);
    }
}
