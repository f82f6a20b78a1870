//! A plan as a comment on a pull request. Text from a cluster, a source or a manifest is set as code, so that it can
//! neither add markup nor mention anyone.

use super::summary::{Action, Summary};
use super::text::Detail;
use super::{changes, verdict};
use crate::model::finding::{Finding, counted, plain};

/// GitHub refuses a comment of more than 65,536 characters.
const MAX_BYTES: usize = 60_000;
const FINDINGS_SHOWN: usize = 20;

/// A run of backticks that the text does not hold.
fn backticks(text: &str, at_least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    "`".repeat(at_least.max(longest + 1))
}

fn code(text: &str) -> String {
    let (text, ticks) = (plain(text), backticks(text, 1));
    if ticks.len() > 1 { format!("{ticks} {text} {ticks}") } else { format!("`{text}`") }
}

pub fn plan(summary: &Summary, detail: Detail) -> String {
    let mut lines = vec![format!("### {}", verdict::headline(summary)), String::new()];
    lines.extend(verdict::facts(summary).iter().map(|(label, text)| format!("- **{label}:** {}", code(text))));
    lines.extend(findings("In the way", &summary.blockers, detail));
    lines.extend(findings("Warnings", &summary.warnings, detail));

    let (current, listed): (Vec<_>, Vec<_>) =
        summary.crds.iter().partition(|crd| crd.action == Action::None && !crd.changes_something());
    if !listed.is_empty() {
        lines.extend(["", "| CRD | State | Change |", "|---|---|---|"].map(String::from));
    }
    for crd in listed {
        let change = Vec::from_iter([changes::fate(crd).1].into_iter().chain(changes::in_short(crd))).join(", ");
        lines.push(format!("| `{}` | {} | {change} |", crd.name, crd.state));
    }
    let up_to_date = (!current.is_empty()).then(|| format!("{} up to date.", counted(current.len(), "CRD")));
    lines.extend(up_to_date.into_iter().chain(verdict::totals(summary)).flat_map(|line| [String::new(), line]));

    let mut comment = String::new();
    let every_change = (detail == Detail::Verbose).then(|| every_change(summary)).flatten();
    // Each line is whole by itself, so a comment that is cut between two stays well-formed.
    for line in lines.into_iter().chain(every_change) {
        if comment.len() + line.len() > MAX_BYTES {
            return comment + "\nThe rest is too long for a comment; `plan --verbose` shows it.\n";
        }
        comment = comment + &line + "\n";
    }
    comment
}

fn findings(heading: &str, all: &[Finding], detail: Detail) -> Vec<String> {
    if all.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![String::new(), format!("#### {heading}"), String::new()];
    for group in verdict::grouped(all) {
        let shown = detail.findings().max(FINDINGS_SHOWN);
        lines.push(format!("- **{}**: {}", group[0].reason, code(&group[0].remedy)));
        lines.extend(group.iter().take(shown).map(|finding| format!("  - {}", code(&finding.message))));
        lines.extend((group.len() > shown).then(|| format!("  - and {} more", group.len() - shown)));
    }
    lines
}

fn every_change(summary: &Summary) -> Option<String> {
    let mut lines = Vec::new();
    for crd in summary.crds.iter().filter(|crd| !crd.changes.is_empty()) {
        lines.push(format!("@@ {} @@", crd.name));
        lines.extend(crd.changes.iter().map(changes::line).map(|(sign, text)| format!("{sign} {}", plain(&text))));
    }
    let diff = Some(lines.join("\n")).filter(|diff| !diff.is_empty())?;
    let fence = backticks(&diff, 3);
    Some(format!("\n<details><summary>Every change</summary>\n\n{fence}diff\n{diff}\n{fence}\n\n</details>"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_its_code_span() {
        assert_eq!(code("a"), "`a`");
        assert_eq!(code("`` @team\n# <b>`"), "``` `` @team # <b>` ```");
    }
}
