//! The forms of a plan: short by default, whole with `--verbose`, and JSON whatever goes wrong.

use support::*;

#[track_caller]
fn assert_at_a_glance(plan: impl Fn(&[&str]) -> Outcome) {
    let short = plan(&[]).succeeds().stdout;
    assert!(short.lines().count() <= 45 && short.starts_with("The CRDs are stale. Safe"), "{short}");
    assert_mentions(&short, &["They lack"]);
    let changes: usize =
        items(&plan(&["-o", "json"]).json()["crds"]).iter().map(|crd| items(&crd["changes"]).len()).sum();
    assert!(changes > 30 && plan(&["--verbose"]).stdout.lines().count() > changes);
}

#[test]
fn a_long_jump_fits_on_a_screen() {
    let (Some(releases), Some(kuberay)) = (Releases::aws(), AddOn::named("kuberay-operator")) else { return };
    let cluster = Cluster::start();
    cluster.install_crds(&releases, "1.5.0");
    cluster.create_all(&[node_pool("v1", "default"), ec2_node_class("v1", "default")]);
    cluster.deploy(&releases.workload("1.5.0"));
    let ahead = cluster.plan(&releases, &["--to", "1.14.1"]).succeeds().stdout;
    assert!(ahead.lines().count() <= 45 && ahead.starts_with("Safe"), "{ahead}");
    cluster.deploy(&releases.workload("1.14.1"));
    assert_at_a_glance(|args| cluster.plan(&releases, args));

    ["1.3.2", "1.7.0"].iter().for_each(|version| kuberay.install(&cluster, Helm::V3, version));
    assert_at_a_glance(|args| {
        cluster.cli_without_source("plan").args(&["--release", &kuberay.release()]).args(args).output()
    });
}

#[test]
fn markdown_keeps_a_manifests_text_as_text() {
    let folder = scratch();
    let pool = merged(node_pool("v1", "a"), json!({"spec": {"`@team`\n# <b>": 1}}));
    let args = ["--objects", &write_file(folder.path().join("a.json"), pool.to_string()), "-o", "markdown"];
    let comment = offline_plan(Releases::samples(), ["1.6.0", "1.8.0"], &args).exits(3).stdout;
    assert!(comment.starts_with("### Blocked: 1 problem"), "{comment}");
    assert_mentions(&comment, &["| `nodepools.karpenter.sh` |"]);
    let lines: Vec<_> = comment.lines().filter(|line| line.contains("@team") || line.contains("<b>")).collect();
    assert!(matches!(lines[..], [line] if line.starts_with("  - `` ") && line.ends_with(" ``")), "{comment}");
}

#[test]
fn strict_makes_a_warning_fail() {
    let plan = |pair, args| offline_plan(Releases::samples(), pair, args);
    plan(["1.6.0", "1.7.0"], &[]).succeeds().mentions(&["iam:ListInstanceProfiles"]);
    plan(["1.6.0", "1.7.0"], &["--strict"]).exits(3).mentions(&["--strict allows none"]);
    plan(["1.7.0", "1.8.0"], &["--strict"]).succeeds();
}

#[test]
fn every_failure_has_json_and_an_exit_status() {
    let (fleet, source) = (Contexts::default(), Releases::samples());
    let run = |line: &str| fleet.shell(&format!("karpenter-crd-operator {line} --source {source}"));
    let fields = |plan: &Value| Vec::from_iter(plan.as_object().unwrap().keys().cloned());
    let good = run("plan --from 1.6.0 --to 1.7.0 -o json").succeeds().json();
    for (line, code) in [
        ("plan --to '' -o json", 2),
        ("plan -ojson --no-such-flag", 2),
        ("plan --output=json", 1),
        ("sync -o json", 1),
        ("plan --from 1.6.0 --to 1.7.0 --objects nowhere -o json", 2),
        ("plan --from 1.6.0 --to 9.9.9 -o json", 3),
    ] {
        let failed = run(line).exits(code).json();
        assert!(!items(&failed["blockers"]).is_empty(), "{line}: {failed}");
        assert_eq!(fields(&failed), fields(&good), "{line}");
    }
    assert_mentions(text(&run("audit --to x -o json").exits(2).json()["error"]), &["--to"]);
    run("plan --from 1.6.0 --to 1.7.0 -o json >/dev/full").exits(1);
}
