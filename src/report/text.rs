//! Plans and findings for a terminal. The stream that prints them drops the colours anywhere else.

use anstyle::{AnsiColor, Style};
use serde_json::Value;

use super::summary::{Action, CrdSummary, Summary, Verdict};
use crate::model::crd::diff::{Change, Kind};
use crate::model::finding::{Class, Finding, counted, plain, shortened};
use crate::model::version::Version;
use crate::model::workload::VersionFrom;
use crate::plan::DryRun;

const BOLD: Style = Style::new().bold();
const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();
const RED: Style = AnsiColor::Red.on_default();
/// The most that a value or a rule takes of a line. The JSON has them whole.
const VALUE_WIDTH: usize = 110;

/// All text passes through here, so that none from a cluster or a source can steer the terminal.
fn paint(style: Style, text: impl AsRef<str>) -> String {
    format!("{style}{}{style:#}", plain(text.as_ref()))
}

pub fn problem(finding: &Finding) -> String {
    match finding.reason.class() {
        Class::Notice | Class::Pending => warning(finding),
        Class::Blocked | Class::Waiting => labelled(RED, "Blocked", finding),
        Class::Broken | Class::Transient | Class::Usage => labelled(RED, "Error", finding),
    }
}

pub fn warning(finding: &Finding) -> String {
    labelled(YELLOW, if finding.reason.class() == Class::Pending { "Left for later" } else { "Warning" }, finding)
}

fn labelled(style: Style, word: &str, Finding { reason, message, remedy, .. }: &Finding) -> String {
    format!("{} {message}\n  {remedy}", paint(style.bold(), format!("{word} ({reason}):")))
}

pub fn route(route: &[Version]) -> Option<String> {
    let releases: Vec<_> = route.iter().map(Version::to_string).collect();
    (!route.is_empty()).then(|| paint(BOLD, format!("Route: {}", releases.join(" → "))))
}

pub fn plan(summary: &Summary) -> String {
    let mut sections = vec![heading(summary)];
    sections.extend(summary.crds.iter().map(crd));
    if !summary.crds.is_empty() {
        let count = |action| summary.crds.iter().filter(|crd| crd.action == action).count();
        let objects = |of: fn(&CrdSummary) -> usize| summary.crds.iter().map(of).sum::<usize>();
        let work = format!(
            "{} to create, {} to update, {} to adopt; {} to migrate, {} to fix.",
            count(Action::Create),
            count(Action::Update),
            count(Action::Adopt),
            counted(objects(|crd| crd.objects_to_migrate), "object"),
            objects(|crd| crd.objects_to_fix),
        );
        let total = match summary.outcome {
            Verdict::Unchanged => paint(GREEN.bold(), "No changes."),
            Verdict::Changes => paint(BOLD, format!("Plan: {work}")),
            Verdict::Blocked | Verdict::Failed => paint(RED.bold(), format!("Plan, held back: {work}")),
        };
        let untried = "No dry run was made, as you may not write CRDs, so the API server may still refuse one.";
        let untried = (summary.dry_run == DryRun::NotAllowed).then(|| untried.to_owned());
        sections.push([total].into_iter().chain(route(&summary.route)).chain(untried).collect());
    }
    // An error goes to standard error instead.
    let blockers = summary.blockers.iter().skip(usize::from(summary.outcome == Verdict::Failed));
    sections.push(blockers.map(problem).collect());
    sections.push(summary.warnings.iter().map(warning).collect());
    sections
        .iter()
        .filter(|lines| !lines.is_empty())
        .map(|lines| lines.join("\n") + "\n")
        .collect::<Vec<_>>()
        .join("\n")
}

fn heading(summary: &Summary) -> Vec<String> {
    let deployment = summary.deployment.clone().map(|deployment| {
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
    let installed = summary.installed_version.as_ref().map(ToString::to_string);
    let rows = [("Controller:", deployment), ("CRDs now:", installed), ("CRDs wanted:", wanted)];
    rows.into_iter()
        .filter_map(|(label, text)| Some(format!("{} {}", paint(BOLD, format!("{label:12}")), plain(&text?))))
        .collect()
}

fn crd(crd: &CrdSummary) -> Vec<String> {
    let (sign, style, fate) = match crd.action {
        Action::Create => ('+', GREEN, "will be created".into()),
        Action::Update if crd.changes.is_empty() => ('~', YELLOW, "will be updated, in wording only".into()),
        Action::Update => ('~', YELLOW, "will be updated".into()),
        Action::Adopt => ('~', YELLOW, "will get its labels and annotations".into()),
        Action::None => ('=', Style::new(), "is up to date".into()),
        Action::Ahead => {
            let release =
                crd.release.as_ref().map_or("a newer release".into(), |release| format!("the newer release {release}"));
            ('=', Style::new(), format!("is of {release}, and stays"))
        }
        Action::Leave if crd.changes.is_empty() => ('=', Style::new(), "is not ours, and stays".to_owned()),
        Action::Leave => ('=', Style::new(), "is not ours, and stays; the release differs by".to_owned()),
    };
    let mut lines = vec![paint(style.bold(), format!("{sign} {} ({}) {fate}", crd.name, crd.state))];
    lines.extend(crd.changes.iter().map(change));
    lines.extend(
        crd.migrates.then(|| {
            format!("    {} will be migrated to the storage version", counted(crd.objects_to_migrate, "object"))
        }),
    );
    lines.extend(
        (crd.objects_to_fix > 0)
            .then(|| format!("    {} will have managedFields fixed", counted(crd.objects_to_fix, "object"))),
    );
    lines
}

fn change(change: &Change) -> String {
    let shown = |value: &Value| match value {
        Value::Null => "none".to_owned(),
        Value::String(text) if !text.is_empty() => shortened(text, VALUE_WIDTH),
        other => shortened(&other.to_string(), VALUE_WIDTH),
    };
    let (from, to) = (shown(&change.from), shown(&change.to));
    let place =
        [change.api_version.as_deref(), change.path.as_deref()].into_iter().flatten().collect::<Vec<_>>().join(" ");
    let (sign, text) = match change.kind {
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
        Kind::RuleChanged => {
            let [from, to] = differing_parts([&change.from, &change.to].map(|rule| rule.as_str().unwrap_or_default()));
            ('~', format!("{place}: rule {from} → {to}"))
        }
        Kind::ConstraintChanged => {
            ('~', format!("{place}: {} {from} → {to}", change.keyword.as_deref().unwrap_or_default()))
        }
    };
    let style = match sign {
        '+' => GREEN,
        '-' => RED,
        _ => YELLOW,
    };
    format!("    {} {}", paint(style, sign.to_string()), plain(&text))
}

/// Two long texts without most of the start and the end that they share.
fn differing_parts(texts: [&str; 2]) -> [String; 2] {
    const CONTEXT: usize = 20;
    let [old, new] = texts.map(|text| text.chars().collect::<Vec<_>>());
    let start = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(a, b)| a == b).count();
    let (start, end) = (start.saturating_sub(CONTEXT), end.saturating_sub(CONTEXT));
    [old, new].map(|text| {
        let middle: String = text[start..text.len() - end].iter().collect();
        let cut = |count: usize| if count > 0 { "…" } else { "" };
        shortened(&format!("{}{middle}{}", cut(start), cut(end)), VALUE_WIDTH)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_in_a_long_rule_stays_in_view() {
        let rule = |middle: &str| format!("{}{middle}{}", "é".repeat(300), "z".repeat(300));
        let shown = |middle: &str| format!("…{}{middle}{}…", "é".repeat(20), "z".repeat(20));
        assert_eq!(differing_parts([&rule(""), &rule("new")]), [shown(""), shown("new")]);
        assert_eq!(differing_parts(["a < 1", "a < 2"]), ["a < 1", "a < 2"]);
    }
}
