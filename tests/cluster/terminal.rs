//! What only a terminal gets: colour, and a progress bar.

use std::process::Command;

use support::*;

#[test]
fn a_terminal_gets_colour_and_a_progress_bar() {
    let Some(script) = optional_program("script") else { return };
    let cluster = Cluster::start();
    let releases = widget_releases(&[widget_crd_with(&["v1alpha1"], &[]), widget_crd_with(&["v1alpha1", "v1"], &[])]);
    cluster.for_widgets("sync", &releases, "1.0.0").output().succeeds();
    cluster.create_all(&(0..37).map(|index| widget("v1alpha1", &format!("w{index}"), json!({}))).collect::<Vec<_>>());

    // `script` runs a command line on a pseudo-terminal.
    let in_terminal = |invocation: Invocation| {
        let inner: Command = invocation.env("TERM", "xterm").into_command();
        let words = [inner.get_program()].into_iter().chain(inner.get_args());
        let line: Vec<_> = words.map(|word| format!("'{}'", word.display())).collect();
        let mut outer = cluster.command(&script);
        outer.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Outcome::of(outer.args(["-qec", &line.join(" "), "/dev/null"])).succeeds()
    };
    let upgrade = |command| cluster.for_widgets(command, &releases, "2.0.0");

    in_terminal(upgrade("plan")).mentions(&["\x1b[", "37"]);
    assert!(!in_terminal(upgrade("plan").env("NO_COLOR", "1")).stdout.contains('\x1b'));
    in_terminal(upgrade("sync")).mentions(&["/37"]);
    assert_eq!(cluster.count_stored_as(WIDGETS, "v1"), 37);
}
