//! The first lines of a plan, in words that the terminal's form and the Markdown share.

use super::changes;
use super::summary::{Action, CrdSummary, Summary, Verdict};
use crate::model::finding::{Finding, counted};
use crate::model::version::Version;
use crate::model::workload::VersionFrom;
use crate::plan::DryRun;

/// One sentence, which holds no text from a cluster or a source but versions.
pub fn headline(summary: &Summary) -> String {
    let release = summary.target_version.as_ref().map_or("the release".into(), |target| format!("release {target}"));
    let stale = if summary.stale { "The CRDs are stale. " } else { "" };
    let warnings = counted(summary.warnings.len(), "warning");
    let with_warnings = if summary.warnings.is_empty() { String::new() } else { format!(", with {warnings}") };
    match summary.outcome {
        Verdict::Failed => "Failed: no whole plan could be made.".into(),
        Verdict::Blocked if summary.blockers.is_empty() => {
            format!("{stale}Blocked: {release} has {warnings}, and --strict allows none.")
        }
        Verdict::Blocked => {
            format!("{stale}Blocked: {} in the way of {release}.", counted(summary.blockers.len(), "problem"))
        }
        Verdict::Changes => format!("{stale}Safe: nothing blocks {release}{with_warnings}."),
        Verdict::Unchanged if summary.crds.iter().any(|crd| crd.action == Action::Ahead) => {
            format!("{stale}No changes. The CRDs are ahead of {release}, and stay{with_warnings}.")
        }
        Verdict::Unchanged => format!("No changes. The CRDs suit {release}{with_warnings}."),
    }
}

/// What the plan rests on, each with its label.
pub fn facts(summary: &Summary) -> Vec<(&'static str, String)> {
    let controller = summary.deployment.clone().map(|deployment| {
        let [namespace, name, container] =
            [deployment.namespace, deployment.name, deployment.container].map(Option::unwrap_or_default);
        let version = match summary.controller_version.as_ref().zip(summary.version_from) {
            Some((version, VersionFrom::ImageTag)) => format!("{version}, by the image tag of container {container}"),
            Some((version, VersionFrom::Label)) => format!("{version}, by the label app.kubernetes.io/version"),
            Some((version, VersionFrom::ChartLabel)) => format!("{version}, by its chart label"),
            Some((version, VersionFrom::HelmRelease)) => format!("{version}, by its Helm release"),
            None => "an unknown version".into(),
        };
        format!("{} {namespace}/{name} runs {version}", deployment.kind.unwrap_or_default())
    });
    let wanted = summary
        .target_version
        .as_ref()
        .zip(summary.source.as_ref())
        .map(|(target, source)| format!("{target}, from {source}"));
    let rows = [
        ("Controller", controller),
        ("CRDs now", summary.installed_version.as_ref().map(ToString::to_string)),
        ("They lack", changes::lacking(&summary.crds).filter(|_| summary.stale && summary.runs_target)),
        ("CRDs wanted", wanted),
        (
            "Supports",
            summary.supported_kubernetes.as_ref().map(|[oldest, newest]| format!("Kubernetes {oldest} to {newest}")),
        ),
        ("Manifests", summary.manifests_checked.map(|count| format!("{count} checked"))),
        ("Route", route(&summary.route)),
    ];
    rows.into_iter().filter_map(|(label, text)| Some((label, text?))).collect()
}

pub fn route(route: &[Version]) -> Option<String> {
    (!route.is_empty()).then(|| Vec::from_iter(route.iter().map(ToString::to_string)).join(" → "))
}

/// Findings that share a reason and a remedy, in the order in which they first came up.
pub fn grouped(findings: &[Finding]) -> Vec<Vec<&Finding>> {
    let mut groups: Vec<Vec<&Finding>> = Vec::new();
    for finding in findings {
        match groups.iter_mut().find(|group| (group[0].reason, &group[0].remedy) == (finding.reason, &finding.remedy)) {
            Some(group) => group.push(finding),
            None => groups.push(vec![finding]),
        }
    }
    groups
}

/// The last lines: the work in numbers, and what was not tried.
pub fn totals(summary: &Summary) -> Vec<String> {
    if !summary.crds.iter().any(CrdSummary::changes_something) {
        return Vec::new();
    }
    let count = |action| summary.crds.iter().filter(|crd| crd.action == action).count();
    let objects = |of: fn(&CrdSummary) -> usize| summary.crds.iter().map(of).sum::<usize>();
    let work = format!(
        "{}: {} to create, {} to update, {} to adopt; {} to migrate, {} to fix.",
        if summary.outcome == Verdict::Changes { "Plan" } else { "Plan, held back" },
        count(Action::Create),
        count(Action::Update),
        count(Action::Adopt),
        counted(objects(|crd| crd.objects_to_migrate), "object"),
        objects(|crd| crd.objects_to_fix),
    );
    let untried = match summary.dry_run {
        DryRun::NotAllowed => {
            Some("No dry run was made, as you may not write CRDs, so the API server may still refuse one.")
        }
        DryRun::NotMade => {
            Some("No cluster was read, so objects that are not among the manifests may still stand in the way.")
        }
        DryRun::NotNeeded | DryRun::Passed | DryRun::Failed => None,
    };
    [work].into_iter().chain(untried.map(Into::into)).collect()
}
