//! `plan --objects`, on manifests as people keep them.

use support::*;

fn yaml(object: &Value) -> String {
    serde_saphyr::to_string(object).unwrap()
}

/// The JSON of the plan from 1.8.0 back to 1.7.0, which lacks `spec.replicas`, for a folder of these files.
fn plan_for(files: &[(&str, String)], code: i32) -> Value {
    let folder = scratch();
    files.iter().for_each(|(name, contents)| drop(write_file(folder.path().join(name), contents)));
    let args = ["--objects", folder.path().to_str().unwrap(), "-o", "json"];
    offline_plan(Releases::samples(), ["1.8.0", "1.7.0"], &args).exits(code).json()
}

fn reasons(list: &Value) -> Vec<&str> {
    items(list).iter().map(|finding| text(&finding["reason"])).collect()
}

#[test]
fn each_fault_names_its_file_and_its_object() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {key: s3cret}\n";
    let heavy = merged(node_pool("v1", "heavy"), json!({"spec": {"weight": 1000}}));
    let plan = plan_for(
        &[
            (
                "a/b/pools.yml",
                [secret.into(), yaml(&node_pool("v1", "fine")), yaml(&static_node_pool("fixed"))].join("---\n"),
            ),
            ("heavy.json", heavy.to_string()),
            ("old.yaml", yaml(&node_pool("v1beta1", "old"))),
            ("chart/templates/other.yaml", "kind: Role\n{{- if .Values.a }}\n".into()),
            (".git/ignored.yaml", yaml(&heavy)),
            ("README.md", "kind: NodePool".into()),
        ],
        3,
    );
    assert_eq!(plan["manifestsChecked"], 4);
    assert_eq!(items(&plan["blockers"]).len(), 3, "{plan:#}");
    for (reason, phrases) in [
        ("ManifestFieldDropped", ["a/b/pools.yml", "\"fixed\"", "spec.replicas"]),
        ("ManifestRefused", ["heavy.json", "\"heavy\"", "spec.weight"]),
        ("ManifestVersionNotServed", ["old.yaml", "\"old\"", "karpenter.sh/v1beta1"]),
    ] {
        assert_mentions(&findings(&plan["blockers"], reason), &phrases);
    }
    assert!(!plan.to_string().contains("s3cret"));
}

#[test]
fn a_slip_does_not_pass_as_another_projects_object() {
    let pool = yaml(&node_pool("v1", "fine"));
    assert_eq!(plan_for(&[("a.yaml", pool.clone())], 0)["manifestsChecked"], 1);
    for (right, wrong) in [
        ("karpenter.sh/v1", "karpenter/v1"),
        ("karpenter.sh/v1", "v1"),
        ("karpenter.sh/v1", "Karpenter.sh/v1"),
        ("apiVersion", "apiversion"),
        ("kind: NodePool", "kind: Nodepool"),
    ] {
        let plan = plan_for(&[("a.yaml", pool.replacen(right, wrong, 1))], 3);
        assert_eq!(reasons(&plan["blockers"]), ["ManifestVersionNotServed"], "{wrong}");
    }
    let template = "apiVersion: {{ .Values.api }}\nkind: NodePool\n{{- if .Values.a }}\n".to_owned();
    assert_mentions(&findings(&plan_for(&[("a.yaml", template)], 2)["blockers"], "InvalidSpec"), &["helm template"]);
    let plan = plan_for(&[("a.yaml", pool.replace("karpenter.sh", "hypershift.example"))], 0);
    assert!(reasons(&plan["warnings"]).contains(&"NoManifestChecked"));
}

#[test]
fn a_kustomize_patch_is_not_taken_for_a_whole_object() {
    let patch = |field: &str| {
        format!("apiVersion: karpenter.sh/v1\nkind: NodePool\nmetadata: {{name: a}}\nspec: {{{field}: 3}}\n")
    };
    let files = |field| {
        [("prod/kustomization.yaml", "patches:\n- path: ./pool.yaml\n".into()), ("prod/pool.yaml", patch(field))]
    };
    assert_mentions(&findings(&plan_for(&files("weight"), 0)["warnings"], "ManifestIsPatch"), &["kustomize build"]);
    assert_eq!(reasons(&plan_for(&files("replicas"), 3)["blockers"]), ["ManifestFieldDropped"]);
}

#[test]
fn rendered_manifests_come_on_standard_input_with_or_without_a_cluster() {
    let (cluster, releases, mut fleet) = (Cluster::start(), Releases::samples(), Contexts::default());
    let chart = Chart::new("pools", "1.0.0");
    chart.write("templates/pool.yaml", yaml(&static_node_pool("RELEASE")).replace("RELEASE", "{{ .Release.Name }}"));
    let render = format!("{} template fixed {}", Helm::V3.program().display(), chart.path());
    let plan = format!("{render} | karpenter-crd-operator plan --source {releases} --objects -");
    let dropped = ["standard input", "\"fixed\"", "spec.replicas"];
    fleet.shell(&format!("{plan} --from 1.6.0 --to 1.7.0")).exits(3).mentions(&dropped);
    fleet.shell(&format!("{plan} --from 1.6.0 --to 1.8.0")).succeeds().mentions(&["Safe", "1 checked"]);

    fleet.add("only", &cluster, PIPELINE);
    cluster.install_crds(&releases, "1.6.0");
    cluster.deploy(&releases.workload("1.6.0"));
    cluster.no_crd_changes(|| fleet.shell(&format!("{plan} --to 1.7.0")).exits(3).mentions(&dropped));
    fleet.shell(&format!("{plan} --to 1.8.0")).succeeds();
}

#[test]
fn a_jump_past_the_stored_version_is_blocked_whatever_manifests_are_given() {
    let Some(releases) = Releases::aws() else { return };
    let folder = scratch();
    let file = |version| write_file(folder.path().join(version), yaml(&ec2_node_class(version, "a")));
    for (pair, file) in [(["0.37.0", "1.1.0"], file("v1")), (["1.1.0", "0.36.0"], file("v1beta1"))] {
        for args in [&["-o", "json"][..], &["-o", "json", "--objects", &file]] {
            let plan = offline_plan(&releases, pair, args).exits(3).json();
            assert!(reasons(&plan["blockers"]).contains(&"StoredVersionDropped"), "{pair:?} {args:?}: {plan:#}");
        }
    }
    offline_plan(&releases, ["0.31.5", "1.14.1"], &[]).exits(3).mentions(&["ProvisionersPresent", "Route"]);
    let allowed = offline_plan(&releases, ["0.37.8", "1.0.14"], &["--objects", &file("v1beta1")]).succeeds();
    assert!(!allowed.text().contains("Left for later"), "{allowed:?}");
}

#[test]
fn other_projects_kinds_in_a_shared_group_are_passed_over() {
    let Some(releases) = Releases::aws() else { return };
    let (folder, request) =
        (scratch(), "apiVersion: autoscaling.x-k8s.io/v1\nkind: ProvisioningRequest\nmetadata: {name: a}\n");
    offline_plan(&releases, ["1.13.0", "1.14.1"], &["--objects", &write_file(folder.path().join("a.yaml"), request)])
        .succeeds();
}
