//! The files in `examples/`, and the steps of the guides.

use std::fs;

use support::*;

use crate::operator_chart::*;

#[test]
fn opentofu_moves_karpenter_from_0_37_to_1_0() {
    let Some(releases) = Releases::aws() else { return };
    let (cluster, module, program) = (Cluster::start(), scratch(), tool("tofu", "tofu"));
    for file in ["main.tf", "variables.tf"] {
        fs::copy(repo("examples/terraform").join(file), module.path().join(file)).unwrap();
    }
    let tofu =
        |args: &[&str]| Outcome::of(cluster.command(&program).current_dir(module.path()).args(args).arg("-no-color"));
    let choose = |version: &str| {
        let chart = Chart::karpenter(&releases, version).package(cluster.folder());
        let variables = json!({
            "kubeconfig": cluster.kubeconfig(), "operator_chart": repo("deploy/chart"), "operator_image": "never-pulled",
            "karpenter_chart": chart, "karpenter_version": version, "wait": false,
        });
        write_file(module.path().join("terraform.tfvars.json"), variables.to_string());
    };
    let plugins = program.ancestors().nth(2).unwrap().join("plugins");
    tofu(&["init", &format!("-plugin-dir={}", plugins.display())]).succeeds();

    // Upstream's chart gives Karpenter its rights, and the stand-in has only the workload.
    cluster.vouch_for(&releases.workload("0.37.0").in_namespace("karpenter"));
    choose("0.37.0");
    tofu(&["apply", "-auto-approve"]).succeeds();
    cluster.create_all(&[node_pool("v1beta1", "default"), node_claim("v1beta1", "node")]);
    let _operator = cluster.operator(&releases).start();
    cluster.await_in_sync("karpenter", "0.37.0");

    choose("1.0.6");
    tofu(&["apply", "-auto-approve"]).succeeds().mentions(&["1 changed"]);
    let _webhook = Webhook::start(&cluster, &releases.workload("1.0.6").in_namespace("karpenter"));
    cluster.await_in_sync("karpenter", "1.0.6");
    cluster.assert_crds(&releases, "1.0.6");
    assert_eq!(
        cluster.crd(NODEPOOLS)["spec"]["conversion"]["webhook"]["clientConfig"]["service"]["namespace"],
        "karpenter"
    );
    assert_eq!(cluster.stored_versions(NODECLAIMS), ["v1"]);
    let pool = cluster.get(&path_of(&node_pool("v1", "default")));
    assert_eq!(pool["spec"]["template"]["spec"]["nodeClassRef"]["group"], "karpenter.k8s.aws");
    tofu(&["plan", "-detailed-exitcode"]).succeeds().mentions(&["No changes"]);
}

#[test]
fn forgetting_the_crd_chart_keeps_the_nodes_and_can_be_undone() {
    let (cluster, releases) = (Cluster::start(), Releases::samples());
    let install_crd_chart = |version| {
        cluster
            .helm_install(Helm::V4, "karpenter-crd", &Chart::karpenter_crd(&releases, version), "karpenter")
            .succeeds()
    };
    install_crd_chart("1.6.0");
    cluster.deploy(&releases.workload("1.6.0").in_namespace("karpenter"));
    let claim = cluster.create(&node_claim("v1", "node"));
    let _operator = cluster.operator(&releases).start();
    cluster.await_in_sync("karpenter", "1.6.0");

    cluster.run_kubectl("delete secret -n karpenter -l owner=helm,name=karpenter-crd").succeeds();
    assert_eq!(cluster.helm(Helm::V4, &["list", "-q", "-n", "karpenter"]).succeeds().stdout, "");
    cluster.deploy(&releases.workload("1.9.0").in_namespace("karpenter"));
    cluster.await_in_sync("karpenter", "1.9.0");
    install_crd_chart("1.9.0");
    assert_eq!(cluster.get(&path_of(&claim)), claim);
}

#[test]
fn the_argo_cd_health_check_reads_real_statuses() {
    let Some(lua) = optional_program("lua5.1") else { return };
    let (cluster, releases) = (Cluster::start(), Releases::samples());
    let patch = read_yaml(repo("examples/argocd/health.yaml")).remove(0);
    let check = text(&patch["data"]["resource.customizations.health.karpenter-crd-operator.dev_CRDSync"]);
    let health = || {
        let sync = to_lua(&cluster.get(&format!("{CRDSYNCS}/karpenter")));
        let script = cluster.file("health.lua", format!("obj = {sync}\nprint((function()\n{check}\nend)().status)"));
        Outcome::of(cluster.command(&lua).arg(script)).succeeds().stdout.trim().to_owned()
    };
    let await_health = |wanted: &str| eventually(wanted, || Some(health()).filter(|found| found == wanted));

    let mut operator = cluster.operator(&releases).start();
    cluster.await_not_ready("karpenter", "DeploymentNotFound");
    assert_eq!(health(), "Progressing");
    cluster.apply(&read_yaml(repo("examples/argocd/crdsync.yaml"))[0], "argocd-controller");
    cluster.deploy(&releases.workload("1.6.0").with_image("controller:9.9.9"));
    await_health("Degraded");
    cluster.deploy(&releases.workload("1.6.0").in_namespace("kube-system"));
    await_health("Healthy");
    cluster.set_crdsync("karpenter", json!({"suspend": true, "version": "1.9.0"}));
    await_health("Suspended");
    operator.terminate();
    cluster.set_crdsync("karpenter", json!({}));
    assert_eq!(health(), "Progressing");
}

fn to_lua(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(", "));
    match value {
        Value::Null => "nil".into(),
        Value::Array(list) => table(list.iter().map(to_lua).collect()),
        Value::Object(map) => table(map.iter().map(|(key, value)| format!("[{key:?}] = {}", to_lua(value))).collect()),
        scalar => scalar.to_string(),
    }
}

/// Argo CD and Flux do not run here, but the values that their examples pass must suit the chart.
#[test]
fn the_gitops_examples_fit_the_chart() {
    let application = read_yaml(repo("examples/argocd/operator.yaml")).remove(0)["spec"]["source"].take();
    let release = first_of(&read_yaml(repo("examples/flux/operator.yaml")), "HelmRelease")["spec"].clone();
    for (version, values) in [
        (&application["targetRevision"], &application["helm"]["valuesObject"]),
        (&release["chart"]["spec"]["version"], &release["values"]),
    ] {
        let objects = render(values);
        let image = &first_of(&objects, "Deployment")["spec"]["template"]["spec"]["containers"][0]["image"];
        assert_eq!(*image, format!("{}:{}", text(&values["image"]["repository"]), text(version)));
    }
}
