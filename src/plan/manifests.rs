//! Whether the wanted release's CRDs would take the manifests that a person keeps.

use std::collections::BTreeMap;

use super::{ClusterState, CrdPlan, Findings};
use crate::model::crd::admission::{Admission, Verdict};
use crate::model::crd::{Definition, entries, group_of};
use crate::model::finding::{Finding, Reason, first_few};
use crate::model::manifest::{Manifest, Manifests};
use crate::model::version::Version;

pub struct Checked {
    pub findings: Findings,
    /// How many manifests are of the release's groups.
    pub count: usize,
}

/// A CRD that manifests would meet.
struct Judge<'a> {
    def: &'a Definition,
    /// How a message names it.
    title: String,
}

/// Kinds of Kubernetes itself whose `apiVersion` has no dot, and which some CRDs have too.
const BUILT_IN_KINDS: &str =
    "Binding ConfigMap CronJob DaemonSet Deployment Endpoints Event Job Namespace Node Pod Secret Service StatefulSet";

pub fn check(cluster: &ClusterState, crds: &[CrdPlan], target: &Version, manifests: &Manifests) -> Checked {
    let judges: Vec<_> = crds
        .iter()
        .map(|crd| match crd.live.as_ref().filter(|_| !crd.is_managed()) {
            Some(live) => Judge { def: &live.def, title: "the installed CRD".into() },
            None => Judge { def: &crd.wanted, title: target.to_string() },
        })
        .collect();
    let defs: Vec<_> = judges.iter().map(|judge| judge.def).collect();
    let mut findings = Findings::default();
    for (unreadable, text) in &manifests.unreadable {
        let is_named = |def: &&Definition| {
            text.contains(&format!("{}/v", group_of(&def.name))) || text.contains(&format!("\nkind: {}\n", def.kind))
        };
        if defs.iter().any(is_named) {
            findings.blockers.push(unreadable.clone());
        }
    }

    let (mut admissions, mut count) = (BTreeMap::new(), 0);
    let all = manifests.objects.iter().map(|it| (it, false)).chain(manifests.patches.iter().map(|it| (it, true)));
    for (manifest, is_patch) in all.filter(|(manifest, _)| is_meant_for(cluster, &defs, manifest)) {
        count += 1;
        let (group, version) = manifest.group_and_version();
        let is_its = |def: &Definition| group_of(&def.name) == group && def.kind == manifest.kind();
        match judges.iter().find(|judge| is_its(judge.def)) {
            Some(Judge { def, title }) if def.serves(version) => {
                let admission = admissions.entry((&def.name, version)).or_insert_with(|| Admission::new(def, version));
                let verdict = admission.judge(&manifest.object);
                findings.blockers.extend(dropped_fields(&verdict, manifest, title));
                if is_patch {
                    findings.warnings.push(partly_checked(manifest));
                } else {
                    findings.blockers.extend(refusal(&verdict, manifest, title));
                }
            }
            Some(Judge { def, title }) => {
                let predicate = format!("has the apiVersion {group}/{version}, which {title} does not serve");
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
fn is_meant_for(cluster: &ClusterState, defs: &[&Definition], manifest: &Manifest) -> bool {
    let api_version = entries(&manifest.object).find(|(key, _)| key.trim().eq_ignore_ascii_case("apiVersion"));
    let api_version = api_version.and_then(|(_, value)| value.as_str()).unwrap_or_default();
    let group = api_version.split('/').next().unwrap_or_default().trim_matches(|c: char| !c.is_alphanumeric());
    let is_built_in = BUILT_IN_KINDS.split(' ').any(|kind| kind == manifest.kind());
    defs.iter().any(|def| {
        let has_its_kind = def.kind == manifest.kind();
        if group.contains('.') {
            // In a group that is shared, other projects have kinds of their own.
            group_of(&def.name).eq_ignore_ascii_case(group) && (has_its_kind || cluster.owns(&def.name))
        } else {
            has_its_kind && !is_built_in
        }
    })
}

fn about(manifest: &Manifest, reason: Reason, predicate: String, remedy: impl AsRef<str>) -> Finding {
    Finding::about(reason, &manifest.title(), predicate, remedy).in_file(Some(&manifest.file))
}

fn dropped_fields(verdict: &Verdict, manifest: &Manifest, crd: &str) -> Option<Finding> {
    // Such as `$patch`, which Kustomize acts on and removes.
    let is_field = |path: &String| !path.contains("$patch");
    let dropped = Vec::from_iter(verdict.dropped.iter().map(ToString::to_string).filter(is_field)).join(", ");
    let predicate = format!("sets {dropped}, which {crd} does not know");
    let remedy = "Remove or correct the field; the API server drops it, or with strict validation refuses the object";
    (!dropped.is_empty()).then(|| about(manifest, Reason::ManifestFieldDropped, predicate, remedy))
}

fn refusal(verdict: &Verdict, manifest: &Manifest, crd: &str) -> Option<Finding> {
    let broken = verdict.violations.iter().map(|broken| format!("{}: {}", broken.path, broken.rule));
    let predicate = format!("would be refused under {crd}: {}", first_few(broken.collect(), "; ")?);
    Some(about(manifest, Reason::ManifestRefused, predicate, "Correct the value"))
}

fn partly_checked(patch: &Manifest) -> Finding {
    let predicate = "is a Kustomize patch, so its fields are checked and its values are not".into();
    about(patch, Reason::ManifestIsPatch, predicate, "Pipe `kustomize build` into --objects -")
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
