//! The manual as a reader meets it: its commands work, its error texts are the real ones, and its links lead somewhere.
//!
//! The stories read their commands from the pages. Between them they cover the README and the troubleshooting page.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

use support::*;

use crate::guards::cluster_with_policies;

const TROUBLESHOOTING: &str = "docs/troubleshooting.md";

/// Gives each command that would read the built-in source a local one instead.
const SHELL_PRELUDE: &str = r#"
karpenter-crd-operator() {
  case " $* " in
    *" --release "* | " audit ") "$BINARY" "$@" ;;
    *) "$BINARY" "$@" --source "$SOURCE" --settle-seconds 1 ;;
  esac
}
"#;

struct Block {
    language: String,
    lines: Vec<String>,
}

/// A page's code blocks, and its other lines.
fn parse(page: &str) -> (Vec<Block>, Vec<&str>) {
    let (mut blocks, mut prose, mut lines) = (Vec::new(), Vec::new(), page.lines());
    while let Some(line) = lines.next() {
        match line.split_once("```").filter(|(indent, _)| indent.trim().is_empty()) {
            Some((indent, language)) => {
                let inside = lines.by_ref().take_while(|line| line.trim() != "```");
                let lines = inside.map(|line| line.strip_prefix(indent).unwrap_or(line).to_owned()).collect();
                blocks.push(Block { language: language.into(), lines });
            }
            None => prose.push(line),
        }
    }
    (blocks, prose)
}

/// Whether the whole text reads as the pattern, in which `…` stands for anything.
fn reads_as(text: &str, pattern: &str) -> bool {
    let parts: Vec<_> = pattern.trim().split('…').map(regex::escape).collect();
    regex::Regex::new(&format!("(?s)^{}$", parts.join(".*"))).unwrap().is_match(text.trim())
}

/// Someone who works through the code blocks of a part of a page, in order, and may leave none out unnoticed.
struct Reader<'a> {
    cluster: &'a Cluster,
    source: &'a Releases,
    blocks: VecDeque<Block>,
}

impl<'a> Reader<'a> {
    fn of(cluster: &'a Cluster, source: &'a Releases, page: &str, from: &str, until: &str) -> Self {
        let page = fs::read_to_string(repo(page)).unwrap();
        let [from, until] = [from, until].map(|heading| page.find(&format!("# {heading}\n")).expect(heading));
        Self { cluster, source, blocks: parse(&page[from..until]).0.into() }
    }

    #[track_caller]
    fn next(&mut self, language: &str) -> Vec<String> {
        let block = self.blocks.pop_front().expect("the page has another block");
        assert_eq!(block.language, language, "{:?}", block.lines);
        block.lines
    }

    fn shell(&self, script: &str) -> Outcome {
        let folders = [kubernetes_tool("kubectl"), Helm::V3.program()].map(|tool| tool.parent().unwrap().to_owned());
        let path = std::env::join_paths(folders.into_iter().chain(["/usr/bin".into(), "/bin".into()])).unwrap();
        let mut bash = self.cluster.command("bash");
        cut_off(&mut bash).current_dir(repo("")).env("PATH", path);
        bash.env("BINARY", binary()).env("SOURCE", self.source.path());
        Outcome::of(bash.args(["-euo", "pipefail", "-c", &format!("{SHELL_PRELUDE}{script}")]))
    }

    #[track_caller]
    fn runs(&mut self) -> Outcome {
        self.runs_all_but(&[])
    }

    /// Leaves out the lines with these words, which need more than a control plane.
    #[track_caller]
    fn runs_all_but(&mut self, words: &[&str]) -> Outcome {
        let mut lines = self.next("sh");
        lines.retain(|line| !words.iter().any(|word| line.contains(word)));
        self.shell(&lines.join("\n")).succeeds()
    }

    /// Each command prints what the page shows below it.
    #[track_caller]
    fn gets_the_same_output(&mut self) {
        let session = format!("\n{}", self.next("console").join("\n"));
        for step in session.split("\n$ ").skip(1) {
            let (command, shown) = step.split_once('\n').unwrap();
            let printed = self.shell(command).text();
            assert!(reads_as(&printed, shown), "{command} printed:\n{printed}\nThe page shows:\n{shown}");
        }
    }

    /// Each line that the page quotes is in the message of the same place.
    #[track_caller]
    fn recognises(&mut self, messages: &[String]) {
        let quoted = self.next("text");
        assert_eq!(quoted.len(), messages.len(), "{quoted:?}");
        for (line, message) in quoted.iter().zip(messages) {
            assert!(reads_as(message, &format!("…{line}…")), "the page quotes:\n{line}\nThe message is:\n{message}");
        }
    }

    #[track_caller]
    fn has_reached_the_end(self) {
        assert!(self.blocks.is_empty(), "left over: {:?}", Vec::from_iter(self.blocks.iter().map(|it| &it.lines)));
    }
}

fn helm_upgrade(cluster: &Cluster, releases: &Releases, version: &str) -> Outcome {
    cluster.helm_install(Helm::V3, "karpenter", &Chart::karpenter(releases, version), "kube-system")
}

/// What kubectl says once the API server refuses its command.
fn refusal(cluster: &Cluster, command: &str) -> String {
    let refused = || Some(cluster.run_kubectl(command)).filter(|outcome| outcome.code == Some(1));
    eventually(&format!("kubectl {command} is refused"), refused).stderr
}

fn upgrade_guards_refusal(cluster: &Cluster, version: &str) -> String {
    let image = format!("controller=controller:{version}");
    refusal(cluster, &format!("-n kube-system set image deployment/karpenter {image} --dry-run=server"))
}

/// Puts a release's CRDs in place with none of the operator's checks.
fn replace_crds(cluster: &Cluster, releases: &Releases, version: &str, manager: &str) {
    for crd in releases.crds(version) {
        let patch = json!([{"op": "replace", "path": "/spec", "value": crd["spec"]}]);
        cluster.patch(&format!("{}?fieldManager={manager}", path_of(&crd)), &patch);
    }
}

#[test]
fn the_readme_finds_stale_crds_fixes_them_and_installs_the_operator() {
    let (Some(releases), Some(traefik), Some(velero)) =
        (Releases::aws(), AddOn::named("traefik"), AddOn::named("velero"))
    else {
        return;
    };
    let Some(cluster) = cluster_with_policies() else { return };
    cluster.run_kubectl("config rename-context test prod").succeeds();
    for (karpenter_version, velero_version) in [("1.8.2", "7.2.1"), ("1.14.1", "12.1.0")] {
        helm_upgrade(&cluster, &releases, karpenter_version).succeeds();
        velero.install(&cluster, Helm::V3, velero_version);
    }
    traefik.install(&cluster, Helm::V3, "37.1.2");
    let mut reader = Reader::of(&cluster, &releases, "README.md", OPERATOR, "Documentation");

    // CI runs these itself, and `cargo_install` the next.
    reader.runs_all_but(&["scripts/demo", "scripts/test"]);
    reader.runs_all_but(&["cargo install"]);
    reader.gets_the_same_output();
    reader.gets_the_same_output();
    cluster.assert_crds(&releases, "1.14.1");

    reader.runs_all_but(&["docker build"]).mentions(&["deployment.apps/karpenter-crd-operator created"]);
    let _operator = cluster.operator(&releases).start();
    cluster.await_status(KARPENTER, "Upgradeable", |status| status.condition("Upgradeable")["status"] == "True");
    reader.gets_the_same_output();
    reader.has_reached_the_end();
}

#[test]
fn nodes_do_not_launch() {
    let (cluster, releases) = (Cluster::start(), Releases::samples());
    let mut reader = Reader::of(&cluster, &releases, TROUBLESHOOTING, "Troubleshooting", "The upgrade failed");
    helm_upgrade(&cluster, &releases, "1.6.0").succeeds();
    let mut operator = cluster.operator(&releases).start();
    cluster.await_in_sync(KARPENTER, "1.6.0");
    reader.runs().mentions(&["InSync", "current"]);
    operator.terminate();

    helm_upgrade(&cluster, &releases, "1.9.0").succeeds();
    let files =
        [node_claim_of_1_9("new"), static_node_pool("static")].map(|it| cluster.file("it.json", it.to_string()));
    let create = |file: &String| cluster.kubectl(&["create", "-f", file]);
    reader.recognises(&files.each_ref().map(|file| create(file).exits(1).stderr));
    reader.runs().mentions(&["The CRDs are stale"]);
    for file in &files {
        eventually("the object is accepted", || create(file).code == Some(0));
    }
    reader.runs();
    reader.has_reached_the_end();
}

#[test]
fn the_upgrade_failed() {
    let Some(releases) = Releases::aws() else { return };
    let Some(cluster) = cluster_with_policies() else { return };
    let mut reader =
        Reader::of(&cluster, &releases, TROUBLESHOOTING, "The upgrade failed", "Helm cannot adopt the CRDs");
    helm_upgrade(&cluster, &releases, "0.37.0").succeeds();
    cluster.create(&node_pool("v1beta1", "default"));
    let _operator = cluster.operator(&releases).start();
    let advice = upgrade_guards_refusal(&cluster, "1.14.1");

    reader.recognises(&[helm_upgrade(&cluster, &releases, "1.14.1").exits(1).stderr]);
    reader.gets_the_same_output();

    reader.shell(advice.split_once("To go ahead anyway: ").unwrap().1).succeeds();
    helm_upgrade(&cluster, &releases, "1.14.1").succeeds();
    reader.recognises(&[cluster.await_blocked(KARPENTER, "StoredVersionDropped")]);
    cluster.assert_crds(&releases, "0.37.0");
    reader.has_reached_the_end();
}

#[test]
fn helm_cannot_adopt_the_crds_and_the_rollback_is_refused() {
    let Some(cluster) = cluster_with_policies() else { return };
    let releases = Releases::samples();
    let mut reader =
        Reader::of(&cluster, &releases, TROUBLESHOOTING, "Helm cannot adopt the CRDs", "Objects cannot be listed");
    helm_upgrade(&cluster, &releases, "1.8.0").succeeds();
    let crd_chart = Chart::karpenter_crd(&releases, "1.8.0");
    let adopt = || cluster.helm_install(Helm::V3, "karpenter-crd", &crd_chart, "kube-system");
    reader.recognises(&[adopt().exits(1).stderr]);
    reader.runs();
    adopt().succeeds();

    cluster.create(&static_node_pool("static"));
    helm_upgrade(&cluster, &releases, "1.7.0").succeeds();
    cluster.finish_rollout(&releases.workload("1.7.0"));
    cluster.no_crd_changes(|| reader.gets_the_same_output());
    reader.runs().mentions(&["LossAccepted"]);
    cluster.assert_crds(&releases, "1.7.0");

    let _operator = cluster.operator(&releases).start();
    reader.recognises(&[upgrade_guards_refusal(&cluster, "0.37.0")]);
    reader.has_reached_the_end();
}

#[test]
fn objects_cannot_be_listed() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    let mut reader = Reader::of(&cluster, &releases, TROUBLESHOOTING, "Objects cannot be listed", "The source fails");
    let workload = |version| releases.workload(version).in_namespace("karpenter");
    let list = "get nodepools.v1.karpenter.sh";
    let upgrade_the_crds_by_hand = || {
        cluster.remove_crds();
        cluster.install_crds(&releases, "0.37.0");
        cluster.apply(&lasting_node_pool(), "kustomize-controller");
        replace_crds(&cluster, &releases, "1.0.14", "helm");
    };
    let go_to_1_1_by_hand = || {
        for crd in CORE_CRDS {
            cluster.patch(&format!("{}/status", crd_path(crd)), &json!({"status": {"storedVersions": ["v1"]}}));
        }
        replace_crds(&cluster, &releases, "1.1.0", "helm");
        cluster.deploy(&workload("1.1.0"));
    };
    // Until the API server has caught up with the CRDs, it fails for other reasons.
    let failure = |command: &str, cause: &str| {
        eventually(cause, || Some(refusal(&cluster, command)).filter(|message| message.contains(cause)))
    };

    upgrade_the_crds_by_hand();
    let webhook = cluster.deploy_with_webhook(&workload("1.0.14"));
    reader.recognises(&[failure(list, "webhook")]);
    reader.runs();
    cluster.run_kubectl(list).succeeds();
    drop(webhook);

    upgrade_the_crds_by_hand();
    go_to_1_1_by_hand();
    reader.recognises(&[failure(list, "invalid group/version")]);
    let webhook = cluster.deploy_with_webhook(&workload("1.0.14"));
    reader.runs();
    cluster.run_kubectl(list).succeeds();
    drop(webhook);

    go_to_1_1_by_hand();
    let pool = cluster.file("pool.json", node_pool("v1", "lasting").to_string());
    let apply = format!("apply --server-side --force-conflicts --field-manager=kustomize-controller -f {pool}");
    reader.recognises(&[failure(&apply, "invalid group/version")]);
    reader.runs().mentions(&["managedFields"]);
    cluster.run_kubectl(&apply).succeeds();
    reader.has_reached_the_end();
}

#[test]
fn the_source_fails_and_helms_record_stands_in() {
    let (cluster, releases) = (Cluster::start(), Releases::samples());
    let mut reader = Reader::of(&cluster, &releases, TROUBLESHOOTING, "The source fails", "A CRD keeps changing back");
    helm_upgrade(&cluster, &releases, "1.6.0").succeeds();
    helm_upgrade(&cluster, &releases, "1.9.0").succeeds();
    let sync_from = |port: u16| cluster.sync(format!("http://127.0.0.1:{port}/{{version}}.yaml"), &[]).text();
    let answering = |status: u16| {
        let address = std::net::SocketAddr::from(([127, 0, 0, 1], free_port()));
        let _server = Server::start_at(address, None, move |_| Response::new(status, "").header("retry-after", "3600"));
        sync_from(address.port())
    };

    reader.recognises(&[sync_from(free_port()), answering(429), answering(403), answering(404)]);
    reader.runs();
    cluster.assert_crds(&releases, "1.9.0");
    reader.has_reached_the_end();
}

#[test]
fn the_operator_fights_no_other_writer_guards_the_crds_and_can_be_stopped() {
    let Some(cluster) = cluster_with_policies() else { return };
    let releases = Releases::samples();
    let mut reader = Reader::of(&cluster, &releases, TROUBLESHOOTING, "A CRD keeps changing back", "Reason codes");
    let before_its_first_start = refusal(&cluster, "get crdsync");
    let _operator = cluster.settled_at(&releases, "1.8.0");
    cluster.create(&node_claim("v1", "node"));

    let message = eventually("the operator backs off", || {
        replace_crds(&cluster, &releases, "1.7.0", "argocd-controller");
        cluster.status(KARPENTER).ok().map(|status| status.blockers("CompetingWriter")).filter(|it| !it.is_empty())
    });
    reader.recognises(&[message]);

    let delete = format!("delete crd {NODEPOOLS} --dry-run=server");
    reader.recognises(&[refusal(&cluster, &delete)]);

    reader.recognises(&[before_its_first_start]);
    reader.runs_all_but(&[" logs "]);

    reader.runs();
    cluster.deploy(&releases.workload("1.9.0"));
    cluster.await_blocked(KARPENTER, "Suspended");
    reader.runs().mentions(&["scaled"]);
    reader.runs();
    eventually("the guard is off", || cluster.run_kubectl(&delete).code == Some(0));
    reader.runs();
    cluster.await_release(&releases, "1.9.0");
    reader.has_reached_the_end();
}

/// The anchors of a page's headings, as GitHub makes them.
fn anchors(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let headings = parse(&text).1.into_iter().filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect()
    };
    headings.map(anchor).collect()
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let link = regex::Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let pages: Vec<PathBuf> =
        [repo("README.md"), repo("CHANGELOG.md")].into_iter().chain(files_in(repo("docs"))).collect();
    let mut broken = Vec::new();
    for page in pages.iter().filter(|page| page.extension() == Some("md".as_ref())) {
        let prose = parse(&fs::read_to_string(page).unwrap()).1.join("\n");
        for found in link.captures_iter(&prose) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has_anchor = || found.get(2).is_none_or(|it| anchors(&target).iter().any(|own| own == it.as_str()));
            if !target.exists() || !has_anchor() {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
