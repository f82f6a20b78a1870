//! Paths of values in an object, and the entries of `spec.acceptLoss` that name them.

use serde_json::Value;

use super::{child_path, entries};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Key(String),
    Index(usize),
    /// Any item of a list, in a path that is about a schema.
    Item,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Path(pub Vec<Step>);

impl Path {
    /// From keys that are joined by dots.
    pub fn of_keys(keys: &str) -> Self {
        Self(keys.split('.').map(|key| Step::Key(key.to_owned())).collect())
    }

    pub fn key(&self, key: &str) -> Self {
        self.then(Step::Key(key.to_owned()))
    }

    pub fn then(&self, step: Step) -> Self {
        Self([self.0.as_slice(), &[step]].concat())
    }

    pub fn is_in_status(&self) -> bool {
        matches!(self.0.first(), Some(Step::Key(key)) if key == "status")
    }

    /// The entry of `spec.acceptLoss` that gives this value up, such as `NodePool.spec.disruption.budgets[].reasons`.
    pub fn entry(&self, kind: &str) -> String {
        let any_item = |step: &Step| if matches!(step, Step::Index(_)) { Step::Item } else { step.clone() };
        format!("{kind}.{}", Self(self.0.iter().map(any_item).collect()))
    }

    /// The brackets of a list may be left out of an entry.
    pub fn is_accepted(&self, kind: &str, accepted: &[String]) -> bool {
        let bare = |entry: &str| entry.trim().replace("[]", "").replace("[*]", "");
        let own = bare(&self.entry(kind));
        accepted.iter().any(|entry| bare(entry) == own)
    }
}

/// The values of `before` that `after` lacks or has otherwise. What it has in addition does not count.
pub fn changed(before: &Value, after: &Value, path: &Path) -> Vec<Path> {
    match (before, after) {
        _ if before == after => Vec::new(),
        (Value::Object(_), Value::Object(now)) => entries(before)
            .flat_map(|(key, old)| now.get(key).map_or(vec![path.key(key)], |new| changed(old, new, &path.key(key))))
            .collect(),
        (Value::Array(old), Value::Array(new)) if old.len() <= new.len() => {
            (0..old.len()).flat_map(|at| changed(&old[at], &new[at], &path.then(Step::Index(at)))).collect()
        }
        _ => vec![path.clone()],
    }
}

impl std::fmt::Display for Path {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.iter().fold(String::new(), |text, step| match step {
            Step::Key(key) => child_path(&text, key),
            Step::Index(index) => format!("{text}[{index}]"),
            Step::Item => format!("{text}[]"),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_accepts_its_own_path_and_no_other() {
        let path = Path::of_keys("spec.budgets").then(Step::Index(2)).key("reasons");
        assert_eq!(
            (path.to_string().as_str(), path.entry("Pool").as_str()),
            ("spec.budgets[2].reasons", "Pool.spec.budgets[].reasons")
        );
        for (entry, accepted) in [
            ("Pool.spec.budgets[].reasons", true),
            ("Pool.spec.budgets.reasons", true),
            ("Pool.spec.budgets", false),
            ("Claim.spec.budgets[].reasons", false),
            ("spec.budgets[].reasons", false),
        ] {
            assert_eq!(path.is_accepted("Pool", &[entry.into()]), accepted, "{entry}");
        }
    }
}
