//! Reads and rewrites `metadata.managedFields`, the server's record of who set which field.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use serde_json::{Value, json};

use super::{Installed, entries};
use crate::model::api::OPERATOR;

pub const SCHEMA: &[&str] = &["spec", "versions"];

fn fields(entry: &ManagedFieldsEntry) -> &Value {
    entry.fields_v1.as_ref().map_or(&Value::Null, |fields| &fields.0)
}

fn is_apply_by(entry: &ManagedFieldsEntry, manager: &str) -> bool {
    entry.manager.as_deref() == Some(manager) && entry.operation.as_deref() == Some("Apply")
}

/// The entries of those who hold a CRD's `spec.versions`.
pub fn schema_holders(crd: &Installed) -> impl Iterator<Item = &ManagedFieldsEntry> {
    crd.managed_fields().iter().filter(|entry| holds(fields(entry), SCHEMA))
}

/// The field managers that hold any part of a CRD's spec.
pub fn spec_writers(crd: &Installed) -> impl Iterator<Item = &str> {
    crd.managed_fields().iter().filter(|entry| holds(fields(entry), &["spec"])).filter_map(|e| e.manager.as_deref())
}

/// Who, apart from `manager`'s apply and our own updates, has written the field at `path` last.
pub fn other_writer<'a>(crd: &'a Installed, manager: &str, path: &[&str]) -> Option<&'a str> {
    let is_ours =
        |entry: &ManagedFieldsEntry| is_apply_by(entry, manager) || entry.manager.as_deref() == Some(OPERATOR);
    let others = crd.managed_fields().iter().filter(|entry| !is_ours(entry) && holds(fields(entry), path));
    others.max_by_key(|entry| entry.time.clone())?.manager.as_deref()
}

fn holds(set: &Value, path: &[&str]) -> bool {
    path.iter().try_fold(set, |set, key| set.get(format!("f:{key}"))).is_some()
}

/// The fields that `manager` has applied, which its next apply removes unless it repeats them.
fn applied_by<'a>(crd: &'a Installed, manager: &str) -> &'a Value {
    crd.managed_fields().iter().find(|entry| is_apply_by(entry, manager)).map_or(&Value::Null, fields)
}

/// Whether `manager` has applied the field at `path`, or one below it.
pub fn has_applied(crd: &Installed, manager: &str, path: &[&str]) -> bool {
    holds(applied_by(crd, manager), path)
}

/// The entries with which `manager` alone holds the fields of `claimed`, or `None` if it already does.
///
/// An apply only removes what nobody else holds, and Helm 4 fails on any field that it shares with another
/// manager. `claimed` is a partial object; lists in a CRD's spec are atomic, so they are leaves.
pub fn taken_over(crd: &Installed, manager: &str, claimed: &Value) -> Option<Vec<ManagedFieldsEntry>> {
    let claimed = field_set(claimed);
    let (mut own, mut others): (Vec<_>, Vec<_>) =
        crd.managed_fields().iter().cloned().partition(|entry| is_apply_by(entry, manager));
    let mut changed = own.is_empty();
    others.retain_mut(|entry| {
        let Some(FieldsV1(set)) = &mut entry.fields_v1 else { return true };
        changed |= subtract(set, &claimed);
        entries(set).next().is_some()
    });
    let mut own = own.pop().unwrap_or_else(|| ManagedFieldsEntry {
        manager: Some(manager.to_owned()),
        operation: Some("Apply".into()),
        api_version: Some(super::API_VERSION.into()),
        fields_type: Some("FieldsV1".into()),
        ..ManagedFieldsEntry::default()
    });
    add(&mut own, &claimed);
    others.push(own);
    changed.then_some(others)
}

/// The entries with each dropped API version replaced by `current`, or `None` if none names one.
///
/// One such entry makes every later server-side apply of the object fail.
pub fn fixed(before: &[ManagedFieldsEntry], known: &[String], current: &str) -> Option<Vec<ManagedFieldsEntry>> {
    let stale = |entry: &ManagedFieldsEntry| entry.api_version.as_ref().is_some_and(|version| !known.contains(version));
    if !before.iter().any(stale) {
        return None;
    }
    let mut after: Vec<ManagedFieldsEntry> = Vec::new();
    for mut entry in before.iter().cloned() {
        if stale(&entry) {
            entry.api_version = Some(current.to_owned());
        }
        // The server keeps one entry for each of these, and would drop the fields of a second.
        let identity =
            |e: &ManagedFieldsEntry| [&e.manager, &e.operation, &e.api_version, &e.subresource].map(Clone::clone);
        match after.iter_mut().find(|twin| identity(twin) == identity(&entry)) {
            Some(twin) => {
                add(twin, fields(&entry));
                twin.time = twin.time.take().max(entry.time);
            }
            None => after.push(entry),
        }
    }
    Some(after)
}

fn field_set(value: &Value) -> Value {
    Value::Object(entries(value).map(|(key, child)| (format!("f:{key}"), field_set(child))).collect())
}

fn add(entry: &mut ManagedFieldsEntry, set: &Value) {
    fn unite(into: &mut Value, from: &Value) {
        let Some(into) = into.as_object_mut() else { return };
        for (key, child) in entries(from) {
            unite(into.entry(key).or_insert_with(|| json!({})), child);
        }
    }
    unite(&mut entry.fields_v1.get_or_insert_with(|| FieldsV1(json!({}))).0, set);
}

/// Removes the claimed fields, and the parents that have nothing else. Says whether there were any.
fn subtract(set: &mut Value, claimed: &Value) -> bool {
    let Some(set) = set.as_object_mut() else { return false };
    let mut changed = false;
    set.retain(|key, held| {
        let Some(claimed) = claimed.get(key) else { return true };
        changed |= subtract(held, claimed);
        let holds_more = entries(held).any(|(key, _)| key != ".");
        changed |= !holds_more;
        holds_more
    });
    changed
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, operation: &str, version: &str, set: Value) -> ManagedFieldsEntry {
        serde_json::from_value(
            json!({"manager": manager, "operation": operation, "apiVersion": version, "fieldsV1": set}),
        )
        .unwrap()
    }

    #[test]
    fn fixing_keeps_every_owner_and_field() {
        let before = [
            entry("flux", "Apply", "g/v1beta1", json!({"f:spec": {"f:a": {}}})),
            entry("controller", "Update", "g/v1beta1", json!({"f:spec": {"f:b": {}}})),
            entry("controller", "Update", "g/v1", json!({"f:spec": {"f:c": {}}})),
        ];
        let after = fixed(&before, &["g/v1".into()], "g/v1").unwrap();
        assert_eq!(
            after,
            [
                entry("flux", "Apply", "g/v1", json!({"f:spec": {"f:a": {}}})),
                entry("controller", "Update", "g/v1", json!({"f:spec": {"f:b": {}, "f:c": {}}})),
            ]
        );
        assert_eq!(fixed(&after, &["g/v1".into()], "g/v1"), None);
    }

    #[test]
    fn a_claim_leaves_the_other_fields_with_their_holder() {
        let mut held = json!({"f:spec": {"f:versions": {}, "f:conversion": {".": {}, "f:strategy": {}, "f:ca": {}}},
            "f:metadata": {"f:labels": {".": {}, "f:team": {}}}});
        let claimed = field_set(&json!({"spec": {"versions": [1], "conversion": {"strategy": "Webhook"}}}));
        assert!(subtract(&mut held, &claimed));
        assert_eq!(
            held,
            json!({"f:spec": {"f:conversion": {".": {}, "f:ca": {}}},
            "f:metadata": {"f:labels": {".": {}, "f:team": {}}}})
        );
        assert!(!subtract(&mut held, &claimed));
    }
}
