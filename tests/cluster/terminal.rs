//! What only a terminal gets: colour, and a progress bar.

use support::*;

#[test]
fn a_terminal_gets_colour_and_a_progress_bar() {
    let Some(script) = optional_program("script") else { return };
    let cluster = Cluster::start();
    let releases = widget_releases(&[widget_crd_with(&["v1alpha1"], &[]), widget_crd_with(&["v1alpha1", "v1"], &[])]);
    cluster.for_widgets("sync", &releases, "1.0.0").output().succeeds();
    cluster.create_all(&(0..37).map(|index| widget("v1alpha1", &format!("w{index}"), json!({}))).collect::<Vec<_>>());

    let in_terminal = |invocation: Invocation| in_terminal(&script, &invocation.into_command()).succeeds();
    let upgrade = |command| cluster.for_widgets(command, &releases, "2.0.0");

    in_terminal(upgrade("plan")).mentions(&["\x1b[", "37"]);
    assert!(!in_terminal(upgrade("plan").env("NO_COLOR", "1")).stdout.contains('\x1b'));
    in_terminal(upgrade("sync")).mentions(&["/37"]);
    assert_eq!(cluster.count_stored_as(WIDGETS, "v1"), 37);
}
