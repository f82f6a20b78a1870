//! Help and completions, which need no cluster.

use support::*;

fn run(args: &[&str]) -> Outcome {
    Outcome::of(isolated(binary(), scratch().path()).args(args))
}

#[test]
fn help_has_examples() {
    run(&["--help"]).succeeds().mentions(&["run", "sync", "plan", "completions", "Examples"]);
    for command in ["run", "sync", "plan", "audit"] {
        let help = run(&[command, "--help"]).succeeds().stdout;
        let (options, examples) = help.split_once("Examples").unwrap_or_else(|| panic!("no examples in:\n{help}"));
        assert_mentions(options, &["--source", "--kubeconfig"]);
        assert_mentions(examples, &[&format!("{OPERATOR} {command}")]);
    }
}

#[test]
fn the_chart_has_the_version_of_the_binary() {
    let chart = read_yaml(repo("deploy/chart/Chart.yaml")).remove(0);
    assert_eq!(run(&["--version"]).succeeds().stdout.trim(), format!("{OPERATOR} {}", text(&chart["appVersion"])));
}

#[test]
fn bash_completes_commands_and_flags() {
    let home = scratch();
    let script = write_file(home.path().join("completions"), run(&["completions", "bash"]).succeeds().stdout);
    let press_tab = r#"
        source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        $(complete -p "$1" | sed 's/.* -F \([^ ]*\) .*/\1/') "$1" "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"
        echo "${COMPREPLY[@]}""#;
    for (typed, offered) in [(&["pl"][..], "plan"), (&["sync", "--allow"], "--allow-downgrade")] {
        let mut bash = isolated("bash", home.path());
        assert_eq!(Outcome::of(bash.args(["-c", press_tab, &script, OPERATOR]).args(typed)).stdout.trim(), offered);
    }
}

#[test]
fn other_shells_get_completions() {
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        run(&["completions", shell]).succeeds().mentions(&["allow-downgrade"]);
    }
    run(&["completions", "csh"]).exits(2).mentions(&["bash"]);
}

#[test]
fn a_broken_kubeconfig_is_named_without_its_token() {
    let (folder, source) = (scratch(), Releases::samples().to_string());
    let file = write_file(folder.path().join("config"), "users:\n- user:\n    token: s3cret\n   name: [\n");
    let said = run(&["plan", "--source", &source, "--kubeconfig", &file]).exits(1).mentions(&["kubeconfig", "line 4"]);
    assert!(!said.text().contains("s3cret"), "{said:?}");
}
