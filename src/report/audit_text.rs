//! An audit for a terminal: one table for the whole fleet, and then what to do in each cluster.

use anstyle::Style;

use super::audit::{AddOn, AddOnKind, Audit, ClusterAudit, Upgrade};
use super::text::{BOLD, GREEN, RED, YELLOW, paint};
use crate::model::finding::{Finding, counted, plain};
use crate::plan::health::Fixable;
use crate::plan::standing::Standing;

type Cell = (Style, String);

pub fn audit(audit: &Audit) -> String {
    let mut sections = vec![table(audit)];
    sections.extend(audit.clusters.iter().map(details).filter(|lines| lines.len() > 1));
    sections.push(vec![totals(audit)]);
    Vec::from_iter(sections.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n") + "\n")).join("\n")
}

fn context(cluster: &ClusterAudit) -> &str {
    cluster.context.as_deref().unwrap_or("this cluster")
}

fn name(add_on: &AddOn) -> String {
    add_on.namespace.as_ref().map_or(add_on.name.clone(), |namespace| format!("{namespace}/{}", add_on.name))
}

fn table(audit: &Audit) -> Vec<String> {
    let add_ons = || audit.clusters.iter().flat_map(|cluster| &cluster.add_ons);
    let to = add_ons().find_map(|add_on| add_on.upgrade.as_ref()).map(|upgrade| format!("TO {}", upgrade.to));
    let header = ["CONTEXT", "ADD-ON", "FROM", "VERSION", "CRDS"].map(String::from).into_iter().chain(to);
    let mut rows: Vec<Vec<Cell>> = vec![header.map(|title| (BOLD, title)).collect()];
    for cluster in &audit.clusters {
        let first = (Style::new(), plain(context(cluster)));
        rows.extend(cluster.add_ons.iter().map(|add_on| [vec![first.clone()], cells(add_on)].concat()));
        if cluster.add_ons.is_empty() {
            let why =
                if cluster.error.is_some() { (RED, "(not read)".into()) } else { (Style::new(), "(none)".into()) };
            rows.push(vec![first, why]);
        }
    }
    let width =
        |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|(_, text)| text.chars().count()).max();
    let widths: Vec<_> = (0..).map_while(width).collect();
    let line = |row: &Vec<Cell>| {
        let padded = row
            .iter()
            .zip(&widths)
            .map(|((style, text), width)| paint(*style, text) + &" ".repeat(width + 2 - text.chars().count()));
        padded.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

fn cells(add_on: &AddOn) -> Vec<Cell> {
    let from = match add_on.kind {
        AddOnKind::Karpenter => "Deployment",
        AddOnKind::CRDSync => "CRDSync",
        AddOnKind::HelmRelease => "Helm",
    };
    let version = add_on.version.as_ref().map_or("-".into(), ToString::to_string);
    let state = match add_on.state {
        Standing::Current => (GREEN, "current"),
        Standing::Ahead => (GREEN, "ahead"),
        Standing::Stale => (RED, "stale"),
        Standing::Unknown => (YELLOW, "unknown"),
    };
    let upgrade = add_on.upgrade.as_ref().map(|upgrade| match upgrade.allowed {
        Some(true) => (GREEN, "allowed"),
        Some(false) => (RED, "blocked"),
        None => (YELLOW, "unknown"),
    });
    let plain_cells = [plain(&name(add_on)), from.into(), version].map(|text| (Style::new(), text));
    plain_cells
        .into_iter()
        .chain([state].into_iter().chain(upgrade).map(|(style, word)| (style, word.into())))
        .collect()
}

/// The cluster's name, and what there is to say of it.
fn details(cluster: &ClusterAudit) -> Vec<String> {
    let mut lines = vec![paint(BOLD, context(cluster))];
    lines.extend(cluster.error.iter().map(|error| format!("  {} {}", paint(RED, "Error:"), plain(error))));
    for add_on in &cluster.add_ons {
        lines.extend(add_on.findings.iter().map(|fixable| with_command(&format!("{}: ", name(add_on)), fixable)));
        if let Some(first) = add_on.warnings.first() {
            lines.push(told(YELLOW, &format!("{}: ", name(add_on)), first));
            let more = add_on.warnings.len() - 1;
            lines.extend((more > 0).then(|| format!("    `-o json` has {}.", counted(more, "further warning"))));
        }
        if let Some(Upgrade { to, blockers, warnings, .. }) = &add_on.upgrade {
            let about = format!("{} to {to}: ", name(add_on));
            lines.extend(blockers.iter().map(|blocker| told(RED, &about, blocker)));
            lines.extend(warnings.iter().map(|warning| told(YELLOW, &about, warning)));
        }
    }
    lines.extend(cluster.findings.iter().map(|fixable| with_command("", fixable)));
    lines.extend(cluster.left_out.iter().map(|gap| told(YELLOW, "", gap)));
    lines
}

fn told(style: Style, about: &str, Finding { reason, message, remedy, .. }: &Finding) -> String {
    format!("  {} {message}\n    {remedy}", paint(style, format!("{about}{reason}.")))
}

fn with_command(about: &str, Fixable { finding, command }: &Fixable) -> String {
    format!("{}\n    $ {command}", told(RED, about, finding))
}

fn totals(Audit { clusters, .. }: &Audit) -> String {
    let attention: usize = clusters.iter().map(ClusterAudit::attention).sum();
    let (unread, partial) = (
        clusters.iter().filter(|cluster| cluster.error.is_some()).count(),
        clusters.iter().filter(|cluster| !cluster.left_out.is_empty()).count(),
    );
    let mut parts = vec![match attention {
        0 => "Nothing that was read needs attention".to_owned(),
        1 => "1 add-on or CRD needs attention".to_owned(),
        several => format!("{several} add-ons and CRDs need attention"),
    }];
    parts.extend((unread > 0).then(|| format!("{} could not be read", counted(unread, "cluster"))));
    parts.extend((partial > 0).then(|| format!("{} could be read only in part", counted(partial, "cluster"))));
    paint(if attention + unread == 0 { GREEN } else { RED }.bold(), parts.join("; ") + ".")
}
