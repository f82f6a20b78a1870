//! What becomes of a CRD, in words that the terminal's form of a plan and the Markdown share.

use serde_json::Value;

use super::summary::{Action, CrdSummary};
use crate::model::crd::diff::{Change, Kind};
use crate::model::finding::{add_new, counted, first_few};

/// Its sign, and what happens to it.
pub fn fate(crd: &CrdSummary) -> (char, String) {
    match crd.action {
        Action::Create => ('+', "will be created".into()),
        Action::Update if crd.changes.is_empty() => ('~', "will be updated, in wording only".into()),
        Action::Update => ('~', "will be updated".into()),
        Action::Adopt => ('~', "will get its labels and annotations".into()),
        Action::None => ('=', "is up to date".into()),
        Action::Ahead => {
            let release =
                crd.release.as_ref().map_or("a newer release".into(), |release| format!("the newer release {release}"));
            ('=', format!("is of {release}, and stays"))
        }
        Action::Leave => ('=', "is not ours, and stays".into()),
    }
}

/// Its API versions and storage change by change, and the rest in numbers. It has no text from a schema.
pub fn in_short(crd: &CrdSummary) -> Vec<String> {
    let changes = if crd.action == Action::Update { crd.changes.as_slice() } else { &[] };
    let count = |kinds: &[Kind]| changes.iter().filter(|change| kinds.contains(&change.kind)).count();
    let mut parts = Vec::new();
    for Change { kind, api_version, to, .. } in changes {
        let version = api_version.as_deref().unwrap_or_default();
        match kind {
            Kind::VersionAdded => parts.push(format!("{version} added")),
            Kind::VersionRemoved => parts.push(format!("{version} removed")),
            Kind::StorageChanged => parts.push(format!("stored as {}", to.as_str().unwrap_or_default())),
            Kind::ConversionChanged => parts.push("conversion changed".into()),
            _ => {}
        }
    }
    for (kinds, noun, verb) in [
        (&[Kind::FieldAdded][..], "field", "added"),
        (&[Kind::FieldRemoved], "field", "removed"),
        (&[Kind::EnumAdded], "value", "added"),
        (&[Kind::EnumRemoved], "value", "removed"),
        (&[Kind::DefaultChanged], "default", "changed"),
        (&[Kind::RuleAdded, Kind::RuleRemoved, Kind::RuleChanged, Kind::ConstraintChanged], "rule", "changed"),
        (&[Kind::SettingChanged], "setting", "changed"),
    ] {
        parts.extend((count(kinds) > 0).then(|| format!("{} {verb}", counted(count(kinds), noun))));
    }
    parts.extend(work_on_objects(crd));
    parts
}

pub fn work_on_objects(crd: &CrdSummary) -> Vec<String> {
    let objects =
        if crd.objects_to_migrate > 0 { counted(crd.objects_to_migrate, "object") } else { "its objects".into() };
    let migrated = crd.migrates.then(|| format!("{objects} to migrate"));
    let fixed =
        (crd.objects_to_fix > 0).then(|| format!("managedFields to fix on {}", counted(crd.objects_to_fix, "object")));
    migrated.into_iter().chain(fixed).collect()
}

/// The first of the CRDs, API versions, values and fields that the installed CRDs lack. The shallowest say the most.
pub fn lacking(crds: &[CrdSummary]) -> Option<String> {
    let mut ranked = Vec::new();
    for crd in crds {
        if crd.action == Action::Create {
            ranked.push((2, format!("the kind {}", crd.kind)));
        }
        for change in crd.changes.iter().filter(|_| crd.action == Action::Update) {
            let path = change.path.as_deref().unwrap_or_default();
            let (depth, last) = (path.split('.').count(), path.rsplit('.').next().unwrap_or_default());
            match change.kind {
                Kind::VersionAdded => {
                    ranked.push((0, format!("{} {}", crd.kind, change.api_version.as_deref().unwrap_or_default())))
                }
                // A value that the CRD does not know has the controller's whole write refused.
                Kind::EnumAdded => ranked.push((
                    if path.starts_with("spec.") { 1 } else { 3 },
                    format!("{} {last}: {}", crd.kind, change.to),
                )),
                Kind::FieldAdded => ranked.push((depth, format!("{} {path}", crd.kind))),
                _ => {}
            }
        }
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    // Enough of them to fill the list, without comparing thousands with each other.
    let (mut first, rest) = (Vec::new(), ranked.split_off(ranked.len().min(50)));
    add_new(&mut first, ranked.into_iter().map(|(_, part)| part));
    first_few(first.into_iter().chain(rest.into_iter().map(|(_, part)| part)).collect(), ", ")
}

/// The sign of a change, and its words.
pub fn line(change: &Change) -> (char, String) {
    let shown = |value: &Value| match value {
        Value::Null => "none".to_owned(),
        Value::String(text) if !text.is_empty() => text.split_whitespace().collect::<Vec<_>>().join(" "),
        other => other.to_string(),
    };
    let (from, to) = (shown(&change.from), shown(&change.to));
    let place =
        [change.api_version.as_deref(), change.path.as_deref()].into_iter().flatten().collect::<Vec<_>>().join(" ");
    match change.kind {
        Kind::VersionAdded => ('+', format!("API version {place}")),
        Kind::VersionRemoved => ('-', format!("API version {place}")),
        Kind::StorageChanged => ('~', format!("storage version: {from} → {to}")),
        Kind::ConversionChanged => ('~', format!("conversion: {from} → {to}")),
        Kind::SettingChanged => ('~', format!("{place}: {from} → {to}")),
        Kind::FieldAdded | Kind::FieldRemoved => (if change.kind == Kind::FieldAdded { '+' } else { '-' }, place),
        Kind::EnumAdded => ('+', format!("{place}: value {to}")),
        Kind::EnumRemoved => ('-', format!("{place}: value {from}")),
        Kind::DefaultChanged => ('~', format!("{place}: default {from} → {to}")),
        Kind::RuleAdded => ('+', format!("{place}: rule {to}")),
        Kind::RuleRemoved => ('-', format!("{place}: rule {from}")),
        Kind::RuleChanged => ('~', format!("{place}: rule {from} → {to}")),
        Kind::ConstraintChanged => {
            ('~', format!("{place}: {} {from} → {to}", change.keyword.as_deref().unwrap_or_default()))
        }
    }
}
