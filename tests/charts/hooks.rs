//! The hooks in `examples/hooks`. No kubelet runs here, so the test runs each Job's command under its ServiceAccount.

use support::*;

use crate::widget_charts::*;

/// `in_pod` gives what an argument stands for on this machine.
fn run_job(cluster: &Cluster, job: &Value, in_pod: impl Fn(&str) -> String) -> Outcome {
    let (namespace, pod) = (text(&job["metadata"]["namespace"]), &job["spec"]["template"]["spec"]);
    let kubeconfig =
        cluster.kubeconfig_for(&cluster.token_of(namespace, text(&pod["serviceAccountName"])), namespace, None);
    let args: Vec<_> = items(&pod["containers"][0]["args"]).iter().map(|arg| in_pod(text(arg))).collect();
    let rest: Vec<_> = args[1..].iter().map(String::as_str).collect();
    cluster.cli_without_source(&args[0]).kubeconfig(&kubeconfig).args(&rest).output()
}

/// Reports how the Job ended, as the Job controller would.
fn end_job(cluster: &Cluster, job: &Value, has_succeeded: bool) {
    let now = &job["metadata"]["creationTimestamp"];
    let kinds = if has_succeeded { ["SuccessCriteriaMet", "Complete"] } else { ["FailureTarget", "Failed"] };
    let conditions = kinds.map(|kind| json!({"type": kind, "status": "True"}));
    let status = json!({"startTime": now, "completionTime": has_succeeded.then_some(now), "conditions": conditions});
    cluster.patch(&format!("{}/status", path_of(job)), &json!({"status": status}));
}

/// `helm upgrade`, and the result of each Job that it has started.
fn upgrade_with_hook(cluster: &Cluster, helm: Helm, chart: Chart) -> (Outcome, Vec<Value>) {
    chart.write("templates/crd-sync.yaml", std::fs::read(repo("examples/hooks/helm.yaml")).unwrap());
    chart.write("values.yaml", json!({"crdSync": {"image": "never-pulled", "groups": [GROUP]}}).to_string());
    std::thread::scope(|scope| {
        let (upgrade, mut results) =
            (scope.spawn(|| cluster.helm_install(helm, "widgets", &chart, "widgets")), Vec::new());
        eventually("Helm has finished", || {
            let job = cluster.try_get("/apis/batch/v1/namespaces/widgets/jobs/widgets-crd-sync").ok();
            if let Some(job) = job.filter(|job| job["status"]["startTime"].is_null()) {
                let sync = run_job(cluster, &job, str::to_owned);
                end_job(cluster, &job, sync.code == Some(0));
                results.push(sync.json());
            }
            upgrade.is_finished()
        });
        (upgrade.join().unwrap(), results)
    })
}

#[test]
fn a_helm_hook_upgrades_the_crds_or_fails_the_upgrade() {
    for helm in [Helm::V3, Helm::V4] {
        let cluster = Cluster::start();
        upgrade_with_hook(&cluster, helm, widget_chart("1.0.0", &["a"])).0.succeeds();
        cluster.create(&widget("v1", "first", json!({"a": "kept"})));

        let (upgrade, results) = upgrade_with_hook(&cluster, helm, widget_chart("2.0.0", &["a", "b"]));
        upgrade.succeeds();
        assert_eq!([&results[0]["outcome"], &results[1]["outcome"]], ["changes", "unchanged"], "{results:?}");
        assert_eq!(results[0]["done"][0]["reason"], "CRDsApplied");
        assert_eq!(widget_fields(&cluster), ["a", "b"]);

        let (upgrade, results) = upgrade_with_hook(&cluster, helm, widget_chart("3.0.0", &["b", "c"]));
        upgrade.exits(1);
        assert_mentions(&findings(&results[0]["blockers"], "ValueWouldBeLost"), &["first", "spec.a"]);
        let deployment = cluster.get(&path_of(&labelled_controller("2.0.0")));
        assert_eq!(deployment["metadata"]["labels"]["helm.sh/chart"], "widgets-2.0.0");
    }
}

#[test]
fn the_argo_cd_hook_has_the_rights_that_it_needs() {
    let Some(velero) = AddOn::named("velero") else { return };
    let (cluster, repository) = (Cluster::start(), ChartRepository::of(&[velero.chart("12.1.0")]));
    cluster.ensure_namespace("velero");
    cluster.install_crds(&velero.releases, "7.2.1");
    cluster.create_all(&read_yaml(velero.releases.path().join("7.2.1/workload.yaml")));
    cluster.create(&velero.object().1);
    let objects = read_yaml(repo("examples/hooks/argocd.yaml"));
    objects.iter().for_each(|object| drop(cluster.create(object)));

    let mut spec = parse_yaml(text(&objects[0]["data"]["crdsync.yaml"])).remove(0)["spec"].take();
    spec["source"]["url"] = repository.url.clone().into();
    let file = cluster.spec_file(spec);
    let result = run_job(&cluster, objects.last().unwrap(), |arg| arg.replace("/spec/crdsync.yaml", &file)).succeeds();
    assert_eq!(result.json()["outcome"], "changes");
    assert_eq!(velero.has_crds(&cluster, "12.1.0"), Ok(()));
}
