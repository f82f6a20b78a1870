//! `audit` of several clusters, some of which are dead, slow or closed to the reader.

use support::*;

const READER: &str = "system:serviceaccount:default:reader";

/// The token of a ServiceAccount that may read these API groups and nothing else.
fn reader_of(cluster: &Cluster, groups: &[&str]) -> String {
    let rules = json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list"]}]);
    cluster.grant("default", "reader", "reader", rules);
    cluster.token_of("default", "reader")
}

fn widget_chart(version: &str, fields: &[&str]) -> Chart {
    let chart = Chart::new("widgets", version);
    chart.write("crds/widgets.yaml", widget_crd_with(&["v1"], fields).to_string());
    chart
}

fn karpenter_at(releases: &Releases, crds: &str, controller: &str) -> Cluster {
    let cluster = Cluster::start();
    cluster.install_crds(releases, crds);
    cluster.deploy(&releases.workload(controller));
    cluster
}

/// `context: name state, name state`, for each cluster.
fn rows(audit: &Value) -> Vec<String> {
    let row = |add_on: &Value| format!(" {} {}", text(&add_on["name"]), text(&add_on["state"]));
    let rows = |cluster: &Value| Vec::from_iter(items(&cluster["addOns"]).iter().map(row)).join(",");
    items(&audit["clusters"]).iter().map(|cluster| format!("{}:{}", text(&cluster["context"]), rows(cluster))).collect()
}

#[test]
fn a_reader_gets_every_row_right_and_the_commands_fix_what_is_stale() {
    let Some(registry) = Registry::start(Access::Open) else { return };
    let (releases, source) = (Releases::samples(), registry.source());
    releases.versions().iter().for_each(|version| registry.push(&Chart::karpenter(&releases, version)));

    let stale = karpenter_at(&releases, "1.6.0", "1.8.0");
    for chart in [widget_chart("1.0.0", &["a"]), widget_chart("2.0.0", &["a", "b"])] {
        stale.helm_install(Helm::V3, "widgets", &chart, "widgets").succeeds();
    }
    let current = karpenter_at(&releases, "1.8.0", "1.8.0");
    current.helm_install(Helm::V4, "widgets", &widget_chart("1.0.0", &["a"]), "widgets").succeeds();
    current.helm_install(Helm::V4, "plain", &Chart::new("plain", "1.0.0"), "plain").succeeds();

    let ahead = karpenter_at(&releases, "1.9.0", "1.8.0");
    let widgets = widget_releases(&[widget_crd_with(&["v1"], &["a"]), widget_crd_with(&["v1"], &["a", "b"])]);
    ahead.install_crds(&widgets, "1.0.0");
    ahead.deploy(&widget_controller("2.0.0"));
    ahead.apply(&parse_yaml(&Outcome::of(ahead.command(binary()).arg("crd")).stdout)[0], "tester");
    ahead.set_crdsync("widgets", widget_spec(&widgets));
    ahead.set_crdsync(
        "lost",
        merged(widget_spec(&widgets), json!({"deployment": {"name": "gone"}, "groups": ["gone.example"]})),
    );

    let clusters = [("stale", &stale), ("current", &current), ("ahead", &ahead)];
    let (mut readers, mut admins) = (Contexts::default(), Contexts::default());
    for (name, cluster) in clusters {
        readers.add(name, cluster, &reader_of(cluster, &["*"]));
        admins.add(name, cluster, PIPELINE);
    }
    readers.add_at("dead", &format!("https://127.0.0.1:{}", free_port()), &stale.identity.ca, "none");

    let logs = clusters.map(|(_, cluster)| cluster.audit(READER));
    let audit = readers.audit(&source, &["--all-contexts", "--to", "1.9.0", "-o", "json"]).exits(3).json();
    assert_eq!(
        rows(&audit),
        [
            "stale: karpenter stale, widgets stale",
            "current: karpenter current, widgets current",
            "ahead: karpenter ahead, lost unknown, widgets stale",
            "dead:"
        ],
        "{audit:#}"
    );
    assert_eq!(
        Vec::from_iter(items(&audit["clusters"]).iter().map(|it| it["error"].is_null())),
        [true, true, true, false]
    );
    assert_mentions(&findings(&audit["clusters"][2]["addOns"][1]["findings"], "DeploymentNotFound"), &["gone"]);
    assert_eq!(audit["clusters"][1]["addOns"][0]["upgrade"]["allowed"], true, "{audit:#}");
    for log in &logs {
        assert!(!log.requests().is_empty());
        assert_eq!([log.writes(), log.dry_runs(), log.matching(|request| request.code == 403)].concat(), []);
    }
    assert_eq!(["1.8.0", "1.9.0"].map(|version| registry.fetches(&format!("/manifests/{version}"))), [1, 1]);

    readers.audit(&source, &["--context", "current"]).succeeds().mentions(&["Nothing that was read needs attention"]);
    readers.audit(&source, &[]).exits(1).mentions(&["dead", "(not read)"]);
    readers.audit(&source, &["--context", "nowhere"]).exits(1).mentions(&["nowhere"]);

    let add_ons = items(&audit["clusters"]).iter().flat_map(|cluster| items(&cluster["addOns"]));
    for add_on in add_ons.filter(|add_on| add_on["state"] == "stale") {
        admins.shell(text(&add_on["findings"][0]["command"])).succeeds();
    }
    let audit = readers.audit(&source, &["--context", "stale", "--context", "ahead", "-o", "json"]).json();
    assert_eq!(
        rows(&audit),
        ["stale: karpenter current, widgets current", "ahead: karpenter ahead, lost unknown, widgets current"]
    );
}

#[test]
fn a_missing_right_narrows_the_answer() {
    let releases = Releases::samples();
    let (cluster, mut fleet) = (karpenter_at(&releases, "1.6.0", "1.8.0"), Contexts::default());
    cluster.helm_install(Helm::V3, "widgets", &widget_chart("1.0.0", &["a"]), "widgets").succeeds();
    fleet.add("narrow", &cluster, &reader_of(&cluster, &["apps", "apiextensions.k8s.io"]));
    let audit = fleet.audit(&releases, &["-o", "json"]).exits(3).json();
    assert_eq!(rows(&audit), ["narrow: karpenter stale"]);
    assert_mentions(&findings(&audit["clusters"][0]["leftOut"], "Forbidden"), &["Helm releases", "objects of 4 CRDs"]);

    fleet.add("closed", &cluster, &reader_of(&cluster, &["batch"]));
    eventually("the rights are gone", || fleet.audit(&releases, &[]).code == Some(1));
    fleet.audit(&releases, &[]).mentions(&["customresourcedefinitions"]);
}

#[test]
fn a_silent_cluster_or_source_holds_up_nothing_else() {
    let releases = Releases::samples();
    let (cluster, mut fleet) = (karpenter_at(&releases, "1.6.0", "1.8.0"), Contexts::default());
    cluster.helm_install(Helm::V3, "widgets", &widget_chart("1.0.0", &["a"]), "widgets").succeeds();
    let (mute, slow) = (Proxy::start(&cluster), Proxy::start(&cluster));
    mute.set(|_| Fate::Ignore);
    slow.set(|request| if request.path().ends_with("/nodepools") { Fate::Ignore } else { Fate::Pass });
    fleet.add_at("mute", &mute.url, &cluster.identity.ca, PIPELINE);
    fleet.add_at("slow", &slow.url, &cluster.identity.ca, PIPELINE);
    fleet.add("well", &cluster, PIPELINE);
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let source = format!("oci://{}/charts/karpenter", silent.local_addr().unwrap());

    let audit = fleet.audit(&source, &["--all-contexts", "--timeout-seconds", "10", "-o", "json"]).exits(3).json();
    let answered = ["slow", "well"].map(|context| format!("{context}: karpenter unknown, widgets current"));
    assert_eq!(rows(&audit), [&["mute:".to_owned()], answered.as_slice()].concat());
    assert_mentions(text(&audit["clusters"][0]["error"]), &["did not answer"]);
    assert_mentions(text(&audit["clusters"][1]["error"]), &["--timeout-seconds"]);
    assert_eq!(audit["clusters"][2]["error"], Value::Null);

    let Some(script) = optional_program("script") else { return };
    let args = ["--context", "mute", "--timeout-seconds", "1"];
    in_terminal(&script, &fleet.cli("audit", &releases, &args)).mentions(&["Reading clusters", "0/1"]);
    assert!(!fleet.audit(&releases, &args).text().contains("Reading clusters"));
}

#[test]
fn helms_record_serves_karpenter_where_no_source_is_named() {
    let (cluster, releases, mut fleet) = (Cluster::start(), Releases::samples(), Contexts::default());
    for version in ["1.6.0", "1.8.0"] {
        cluster.helm_install(Helm::V3, "karpenter", &Chart::karpenter(&releases, version), "kube-system").succeeds();
    }
    fleet.add("only", &cluster, PIPELINE);
    let audit = fleet.shell("karpenter-crd-operator audit -o json").exits(3).json();
    assert_eq!(rows(&audit), ["only: karpenter stale"]);
    fleet.shell(text(&audit["clusters"][0]["addOns"][0]["findings"][0]["command"])).succeeds();
    cluster.assert_crds(&releases, "1.8.0");
}
