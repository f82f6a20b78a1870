//! Whether the wanted release's CRDs would take the manifests that a person keeps.

use std::collections::BTreeMap;

use super::{ClusterState, CrdPlan, Findings};
use crate::model::crd::admission::Admission;
use crate::model::crd::{Definition, entries, group_of};
use crate::model::finding::{Finding, Reason, first_few};
use crate::model::manifest::{Manifest, Manifests};
use crate::model::version::Version;

pub struct Checked {
    pub findings: Findings,
    /// How many manifests are of the release's groups.
    pub count: usize,
}

pub fn check(cluster: &ClusterState, crds: &[CrdPlan], target: &Version, manifests: &Manifests) -> Checked {
    let defs: Vec<&Definition> = crds.iter().filter(|crd| crd.is_managed()).map(|crd| &*crd.wanted).collect();
    let mut findings = Findings::default();
    for (unreadable, text) in &manifests.unreadable {
        if defs.iter().any(|def| text.contains(&format!("{}/v", group_of(&def.name)))) {
            findings.blockers.push(unreadable.clone());
        }
    }

    let (mut admissions, mut count) = (BTreeMap::new(), 0);
    for manifest in manifests.objects.iter().filter(|manifest| is_meant_for(&defs, manifest)) {
        count += 1;
        let (group, version) = manifest.group_and_version();
        let is_its = |def: &Definition| group_of(&def.name) == group && def.kind == manifest.kind();
        match defs.iter().find(|def| is_its(def)) {
            Some(def) if def.serves(version) => {
                let admission = admissions.entry((&def.name, version)).or_insert_with(|| Admission::new(def, version));
                findings.blockers.extend(refusals(admission, manifest, target));
            }
            Some(def) => {
                let predicate = format!("has the apiVersion {group}/{version}, which {target} does not serve");
                let remedy = format!("Convert it to {}", def.resource(def.storage()).api_version());
                findings.blockers.push(about(manifest, Reason::ManifestVersionNotServed, predicate, remedy));
            }
            // Its CRD stays, since none is ever deleted.
            None if cluster.installed.values().any(|live| is_its(&live.def) && live.def.serves(version)) => {
                let predicate = format!("is of a kind that {target} no longer has, so its controller ignores it");
                findings.warnings.push(about(manifest, Reason::CRDRetired, predicate, "Replace or remove it"));
            }
            None => findings.blockers.push(unknown_kind(&defs, manifest, target)),
        }
    }
    if count == 0 {
        let message = format!("No manifest of --objects is of a kind that release {target} defines");
        findings.warnings.push(Finding::new(Reason::NoManifestChecked, message, "Check the paths"));
    }
    Checked { findings, count }
}

/// A typing error in `apiVersion` or `kind` must not make an object pass as someone else's.
fn is_meant_for(defs: &[&Definition], manifest: &Manifest) -> bool {
    let api_version = entries(&manifest.object).find(|(key, _)| key.trim().eq_ignore_ascii_case("apiVersion"));
    match api_version.and_then(|(_, value)| value.as_str()) {
        Some(api_version) => {
            let group = api_version.split('/').next().unwrap_or_default().trim_matches(|c: char| !c.is_alphanumeric());
            defs.iter().any(|def| group_of(&def.name).eq_ignore_ascii_case(group))
        }
        None => defs.iter().any(|def| def.kind == manifest.kind()),
    }
}

fn about(manifest: &Manifest, reason: Reason, predicate: String, remedy: impl AsRef<str>) -> Finding {
    Finding::about(reason, &manifest.title(), predicate, remedy).in_file(Some(&manifest.file))
}

fn refusals(admission: &Admission, manifest: &Manifest, target: &Version) -> Vec<Finding> {
    let verdict = admission.judge(&manifest.object);
    let dropped = Vec::from_iter(verdict.dropped.iter().map(ToString::to_string)).join(", ");
    let dropped = (!dropped.is_empty()).then(|| {
        let predicate = format!("sets {dropped}, which {target} does not know");
        let remedy =
            "Remove or correct the field; the API server drops it, or with strict validation refuses the object";
        about(manifest, Reason::ManifestFieldDropped, predicate, remedy)
    });
    let broken = verdict.violations.iter().map(|broken| format!("{}: {}", broken.path, broken.rule));
    let refused = first_few(broken.collect(), "; ").map(|broken| {
        about(
            manifest,
            Reason::ManifestRefused,
            format!("would be refused under {target}: {broken}"),
            "Correct the value",
        )
    });
    dropped.into_iter().chain(refused).collect()
}

fn unknown_kind(defs: &[&Definition], manifest: &Manifest, target: &Version) -> Finding {
    let (api_version, kind) = (&manifest.object["apiVersion"], &manifest.object["kind"]);
    let predicate = format!("has the apiVersion {api_version} and the kind {kind}, which {target} does not serve");
    let known = defs.iter().map(|def| format!("{} {}", def.resource(def.storage()).api_version(), def.kind));
    let remedy = format!(
        "Check how both keys and their values are spelt; it has {}",
        first_few(known.collect(), ", ").unwrap_or_default()
    );
    about(manifest, Reason::ManifestVersionNotServed, predicate, remedy)
}
