//! What the content of two forms of a CRD says about which is the older.
//!
//! Releases add API versions, fields and enum values far more often than they remove them.

use serde_json::Value;

use super::{Definition, entries, is_later, items};

/// The signs that the installed form is older than the wanted one, and that it is newer. Both may be there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Signs {
    pub older: bool,
    pub newer: bool,
}

impl Signs {
    pub const OLDER: Self = Self { older: true, newer: false };
    pub const NEWER: Self = Self { older: false, newer: true };

    pub fn between(installed: &Definition, wanted: &Definition) -> Self {
        let mut signs = Self { older: has_later_apis(wanted, installed), newer: has_later_apis(installed, wanted) };
        for version in installed.versions.iter().filter_map(|version| wanted.version(&version.name)) {
            let [installed, wanted] = installed.differences(&version.name, wanted, &version.name);
            signs = signs.and(Self { older: has_more(&wanted, &installed), newer: has_more(&installed, &wanted) });
        }
        signs
    }

    pub fn and(self, other: Self) -> Self {
        Self { older: self.older || other.older, newer: self.newer || other.newer }
    }
}

/// Whether `one` has an API version later than all of `other`'s, or has dropped an early one.
fn has_later_apis(one: &Definition, other: &Definition) -> bool {
    let follows_all = |name: &str| other.versions.iter().all(|version| is_later(name, &version.name));
    let precedes_all = |name: &str| one.versions.iter().all(|version| is_later(&version.name, name));
    one.versions.iter().any(|version| follows_all(&version.name))
        || other.versions.iter().any(|version| precedes_all(&version.name))
}

/// Whether `one` has a field or an enum value that `other` lacks.
fn has_more(one: &Value, other: &Value) -> bool {
    if !one.is_object() {
        return false;
    }
    let has_value = other["enum"].is_array() && items(&one["enum"]).iter().any(|v| !items(&other["enum"]).contains(v));
    let has_field = entries(&one["properties"])
        .any(|(name, field)| other["properties"].get(name).is_none_or(|theirs| has_more(field, theirs)));
    has_value || has_field || ["items", "additionalProperties"].iter().any(|key| has_more(&one[key], &other[key]))
}
