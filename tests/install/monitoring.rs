//! A real Prometheus against the operator, the alert rules and the dashboard.

use std::{collections::BTreeSet, fs};

use regex::Regex;
use support::*;

use crate::operator_chart::*;

const ALERTS: &str = "deploy/chart/files/alerts.yaml";
const DASHBOARD: &str = "deploy/chart/files/dashboard.json";

struct Prometheus {
    address: String,
    _process: Daemon,
}

impl Prometheus {
    /// With the usual two jobs, which scrape every Pod and every Service that has `prometheus.io/scrape`.
    fn start(cluster: &Cluster) -> Self {
        // A Service is reached by its IP, since this cluster has no DNS.
        let jobs = [("pod", "ip"), ("service", "cluster_ip")].map(|(role, ip)| {
            let meta = |label: &str| format!("__meta_kubernetes_{role}_{label}");
            let [scrape, port] = ["scrape", "port"].map(|key| meta(&format!("annotation_prometheus_io_{key}")));
            json!({
                "job_name": role,
                "kubernetes_sd_configs": [{"role": role, "kubeconfig_file": cluster.kubeconfig()}],
                "relabel_configs": [
                    {"source_labels": [scrape], "regex": "true", "action": "keep"},
                    {"source_labels": [meta(ip), port], "separator": ":", "target_label": "__address__"},
                ],
            })
        });
        let config = json!({"global": {"scrape_interval": "1s"}, "rule_files": [repo(ALERTS)], "scrape_configs": jobs});
        let address = format!("127.0.0.1:{}", free_port());
        let mut command = isolated(tool("prometheus", "prometheus"), cluster.folder());
        command.arg("--config.file").arg(cluster.file("prometheus.yaml", config.to_string()));
        command.arg("--storage.tsdb.path").arg(cluster.fresh_path("tsdb")).args(["--web.listen-address", &address]);
        Self { _process: Daemon::spawn(&mut command, cluster.fresh_path("prometheus.log"), 10), address }
    }

    fn get(&self, path: &str, query: &str) -> Result<Value, reqwest::Error> {
        let url = url::Url::parse_with_params(&format!("http://{}/api/v1/{path}", self.address), [("query", query)]);
        Ok(http_client(None).get(url.unwrap()).send()?.error_for_status()?.json::<Value>()?["data"].take())
    }

    fn await_only_target(&self, job: &str) {
        eventually(&format!("the {job} is the only target"), || {
            let targets = self.get("targets", "").map_err(|error| error.to_string())?["activeTargets"].take();
            match items(&targets) {
                [only] if only["labels"]["job"] == job && only["health"] == "up" => Ok(()),
                _ => Err(targets.to_string()),
            }
        });
    }

    fn await_series(&self, query: &str) {
        eventually(&format!("{query} has a result"), || {
            self.get("query", query).is_ok_and(|data| !items(&data["result"]).is_empty())
        });
    }
}

#[test]
fn prometheus_finds_one_target_and_every_series_that_is_used() {
    let (cluster, releases) = (Cluster::start(), Releases::samples());
    let port = free_port();
    let scrape = json!({"prometheus.io/scrape": "true", "prometheus.io/port": port.to_string()});
    cluster.install_chart(Helm::V3, &json!({"port": port, "podAnnotations": scrape}));

    // The Service's IP is on loopback. The operator listens there, and the Pod reports it as its own.
    let service = cluster.get(&format!("/api/v1/namespaces/{OPERATOR}/services/{OPERATOR}"));
    let ip = text(&service["spec"]["clusterIP"]);
    let pod = cluster.create_operator_pod();
    cluster.patch(&format!("{pod}/status"), &json!({"status": {"phase": "Running", "podIP": ip}}));
    let operator =
        cluster.operator(&releases).args(&["--listen", &format!("{ip}:{port}"), "--log-format=json"]).spawn();
    let prometheus = Prometheus::start(&cluster);
    cluster.deploy(&releases.workload("1.6.0"));
    prometheus.await_only_target("pod");
    prometheus.await_series(r#"karpenter_crd_operator_version_info{controller_version="1.6.0",crd_version="1.6.0"}"#);
    prometheus.await_series("karpenter_crd_operator_versions_match == 1");
    prometheus.await_series("karpenter_crd_operator_upgradeable == 1");

    cluster.set_crdsync("karpenter", json!({"source": {"url": "/no/such/folder"}}));
    prometheus.await_series(r#"karpenter_crd_operator_errors_total{sync="karpenter",reason="SourceUnavailable"} > 0"#);
    cluster.set_crdsync("karpenter", json!({"suspend": true}));
    cluster.deploy(&releases.workload("1.8.0"));
    prometheus.await_series(r#"karpenter_crd_operator_blocked{reason="Suspended"}"#);
    prometheus.await_series("karpenter_crd_operator_crds_behind == 3");
    prometheus.await_series("karpenter_crd_operator_versions_match == 0");

    let [alerts, dashboard] = [ALERTS, DASHBOARD].map(|file| fs::read_to_string(repo(file)).unwrap());
    let metric = Regex::new(r"karpenter_crd_operator_\w+").unwrap();
    let used: BTreeSet<_> =
        metric.find_iter(&alerts).chain(metric.find_iter(&dashboard)).map(|it| it.as_str()).collect();
    used.iter().for_each(|name| prometheus.await_series(&format!("count_over_time({name}[10m])")));
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    for target in items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"])) {
        let query = text(&target["expr"]).replace("$sync", "karpenter").replace("$__rate_interval", "1m");
        prometheus.get("query", &query).unwrap();
    }

    cluster.install_chart(Helm::V3, &json!({"port": port, "service": {"annotations": scrape}}));
    cluster.delete(&pod);
    cluster.create_operator_pod();
    prometheus.await_only_target("service");

    let log = operator.log();
    assert_mentions(&log, &["1.6.0"]);
    for line in log.lines() {
        assert!(serde_json::from_str::<Value>(line).is_ok_and(|entry| entry["level"].is_string()), "{line}");
    }
}

#[test]
fn promtool_passes_the_alert_tests() {
    let Some(promtool) = optional_program("promtool") else { return };
    let home = scratch();
    let mut promtool = isolated(promtool, home.path());
    Outcome::of(promtool.args(["test", "rules", &in_repo("tests/install/alerts.yaml")])).succeeds();
}
