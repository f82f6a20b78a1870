//! Plans and findings for a terminal. The stream that prints them drops the colours anywhere else.

use anstyle::{AnsiColor, Style};

use super::summary::{Action, CrdSummary, Summary, Verdict};
use super::{changes, verdict};
use crate::model::finding::{Class, Finding, counted, plain};
use crate::model::version::Version;

pub(super) const BOLD: Style = Style::new().bold();
pub(super) const GREEN: Style = AnsiColor::Green.on_default();
pub(super) const YELLOW: Style = AnsiColor::Yellow.on_default();
pub(super) const RED: Style = AnsiColor::Red.on_default();

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    AtAGlance,
    /// Every change, and every object that was named.
    Verbose,
}

impl Detail {
    /// How many findings are shown of those that share a remedy.
    pub(super) fn findings(self) -> usize {
        if self == Self::Verbose { usize::MAX } else { 4 }
    }
}

/// All text passes through here, so that none from a cluster or a source can steer the terminal.
pub(super) fn paint(style: Style, text: impl AsRef<str>) -> String {
    format!("{style}{}{style:#}", plain(text.as_ref()))
}

pub fn finding(finding: &Finding) -> String {
    group(&[finding], Detail::Verbose)
}

/// Something that `sync` or `plan` goes on in spite of, whatever its reason means elsewhere.
pub fn warning(finding: &Finding) -> String {
    labelled(YELLOW, warning_word(finding), &[finding], Detail::Verbose)
}

fn warning_word(finding: &Finding) -> &'static str {
    if finding.reason.class() == Class::Pending { "Left for later" } else { "Warning" }
}

fn group(findings: &[&Finding], detail: Detail) -> String {
    match findings[0].reason.class() {
        Class::Notice | Class::Pending => labelled(YELLOW, warning_word(findings[0]), findings, detail),
        Class::Blocked | Class::Waiting => labelled(RED, "Blocked", findings, detail),
        Class::Broken | Class::Transient | Class::Usage => labelled(RED, "Error", findings, detail),
    }
}

/// For findings that share a reason and a remedy.
fn labelled(style: Style, word: &str, findings: &[&Finding], detail: Detail) -> String {
    let Finding { reason, remedy, .. } = findings[0];
    let mut lines: Vec<_> = findings.iter().take(detail.findings()).map(|finding| finding.message.as_str()).collect();
    lines.extend((findings.len() > lines.len()).then_some("There are more; --verbose shows them."));
    lines.push(remedy);
    format!("{} {}", paint(style.bold(), format!("{word} ({reason}):")), lines.join("\n  "))
}

pub fn route(route: &[Version]) -> Option<String> {
    verdict::route(route).map(|route| paint(BOLD, format!("Route: {route}")))
}

/// The verdict, what is at risk, and then each CRD. Of a plan that failed, the error itself is left to the caller.
pub fn plan(summary: &Summary, detail: Detail) -> String {
    let style = match summary.outcome {
        Verdict::Blocked | Verdict::Failed => RED,
        _ if summary.stale => YELLOW,
        Verdict::Changes | Verdict::Unchanged => GREEN,
    };
    let has_failed = summary.outcome == Verdict::Failed;
    let headline = (!has_failed || !summary.crds.is_empty()).then(|| paint(style.bold(), verdict::headline(summary)));
    let facts = verdict::facts(summary)
        .into_iter()
        .map(|(label, text)| format!("{} {}", paint(BOLD, format!("{:12}", format!("{label}:"))), plain(&text)));
    let blockers = verdict::grouped(&summary.blockers[usize::from(has_failed)..]);
    let warnings = verdict::grouped(&summary.warnings);
    let sections: [Vec<String>; 6] = [
        headline.into_iter().collect(),
        facts.collect(),
        blockers.iter().map(|findings| group(findings, detail)).collect(),
        warnings.iter().map(|findings| labelled(YELLOW, warning_word(findings[0]), findings, detail)).collect(),
        crds(&summary.crds, detail),
        verdict::totals(summary),
    ];
    Vec::from_iter(sections.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n") + "\n")).join("\n")
}

fn style_of(sign: char) -> Style {
    match sign {
        '+' => GREEN,
        '-' => RED,
        '~' => YELLOW,
        _ => Style::new(),
    }
}

fn crds(crds: &[CrdSummary], detail: Detail) -> Vec<String> {
    let (mut lines, mut up_to_date) = (Vec::new(), 0);
    for crd in crds {
        if detail == Detail::AtAGlance && crd.action == Action::None && !crd.changes_something() {
            up_to_date += 1;
            continue;
        }
        let (sign, fate) = changes::fate(crd);
        let heading = paint(style_of(sign).bold(), format!("{sign} {} ({}) {fate}", crd.name, crd.state));
        match (detail, changes::in_short(crd)) {
            (Detail::AtAGlance, parts) if parts.is_empty() => lines.push(heading),
            (Detail::AtAGlance, parts) => lines.push(format!("{heading}: {}", parts.join(", "))),
            (Detail::Verbose, _) => {
                let has_difference = crd.action == Action::Leave && !crd.changes.is_empty();
                lines.push(if has_difference { heading + "; the release differs by" } else { heading });
                let changes = crd.changes.iter().map(changes::line);
                lines.extend(
                    changes.map(|(sign, text)| {
                        format!("    {} {}", paint(style_of(sign), sign.to_string()), plain(&text))
                    }),
                );
                lines.extend(changes::work_on_objects(crd).iter().map(|work| format!("    {work}")));
            }
        }
    }
    lines.extend((up_to_date > 0).then(|| format!("= {} up to date", counted(up_to_date, "CRD"))));
    lines
}
