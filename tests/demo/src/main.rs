//! A Helm upgrade of Karpenter with and without the operator, on a real API server. `scripts/demo` runs it.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use std::{path::PathBuf, process::ExitCode};

use anstream::println;
use anstyle::Style;
use clap::Parser;
use support::*;
use tokio::signal::unix::{SignalKind, signal};

const OLD: &str = "1.6.0";
const NEW: &str = "1.9.0";

/// Shows stale CRDs, a refused NodeClaim and the operator fixing both, on a local control plane.
#[derive(Parser)]
#[command(name = "scripts/demo")]
struct Options {
    /// Leave the cluster and the operator running until Ctrl-C
    #[arg(long)]
    keep: bool,
    /// Real releases to use instead of the samples: VERSION/crds/ and VERSION/workload.yaml for 1.6.0 and 1.9.0
    releases: Option<PathBuf>,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let releases = options.releases.map_or_else(Releases::samples, |it| Releases::at(std::path::absolute(it).unwrap()));
    let mut needed =
        [OLD, NEW].into_iter().flat_map(|version| ["crds", "workload.yaml"].map(|it| format!("{version}/{it}")));
    if let Some(absent) = needed.find(|path| !releases.path().join(path).exists()) {
        eprintln!("{releases} has no {absent}. Give a folder laid out as tests/samples is, or none.");
        return ExitCode::from(2);
    }

    heading("Start etcd and kube-apiserver.");
    let cluster = Cluster::start();
    let demo = Demo {
        claim: cluster.file("nodeclaim.json", node_claim_of_1_9("default-x7k2p").to_string()),
        cluster: &cluster,
        releases: &releases,
    };
    demo.show_the_problem();
    let _operator = demo.show_the_operator();
    if options.keep {
        demo.keep_running();
    }
    ExitCode::SUCCESS
}

struct Demo<'a> {
    cluster: &'a Cluster,
    releases: &'a Releases,
    claim: String,
}

impl Demo<'_> {
    fn show_the_problem(&self) {
        heading(&format!("Install Karpenter {OLD} with Helm, and upgrade it to {NEW}."));
        for version in [OLD, NEW] {
            self.helm("karpenter", version, &Chart::karpenter(self.releases, version)).succeeds();
        }
        self.cluster.assert_crds(self.releases, OLD);
        // The demo's chart has no roles. Upstream's grants this right, which tells Karpenter from a look-alike.
        self.cluster.vouch_for(&self.releases.workload(NEW).in_namespace("karpenter"));

        heading(&format!(
            "Helm left the CRDs at {OLD}. What the new controller writes is refused, so no node launches."
        ));
        self.create_claim().exits(1);

        heading("audit finds that, and writes nothing.");
        let audit = self.cluster.cli_without_source("audit").settle_seconds(None).output();
        show(&format!("{OPERATOR} audit"), audit).exits(3).mentions(&["stale"]);

        heading("The official remedy, the karpenter-crd chart, is refused too.");
        self.install_crd_chart().exits(1);
    }

    fn show_the_operator(&self) -> Operator {
        heading("Install the operator. This cluster has no nodes, so it runs here, under its ServiceAccount.");
        prompt("kubectl apply -f deploy/install.yaml");
        prompt(&format!("{OPERATOR} run --source {} &", self.releases));
        let operator = self.cluster.operator(self.releases).settle_seconds(None).start();
        self.cluster.await_in_sync("karpenter", NEW);
        self.cluster.assert_crds(self.releases, NEW);
        show("kubectl get crdsync", self.cluster.kubectl(&["get", "crdsync"])).succeeds();

        heading("The same NodeClaim is accepted.");
        self.create_claim().succeeds();

        heading("The karpenter-crd chart is no longer needed, but Helm can now adopt the CRDs.");
        self.install_crd_chart().succeeds();
        operator
    }

    fn keep_running(&self) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let [mut interrupt, mut terminate] = [SignalKind::interrupt(), SignalKind::terminate()].map(|it| signal(it).unwrap());
            heading("The cluster stays up until you press Ctrl-C. In another terminal:");
            println!("  export KUBECONFIG={}", self.cluster.kubeconfig().display());
            println!("  export PATH={}:$PATH", kubernetes_tool("kubectl").parent().unwrap().display());
            println!("  kubectl describe crdsync karpenter");
            println!("  kubectl -n karpenter set image deployment/karpenter controller=public.ecr.aws/karpenter/controller:1.8.0");
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        });
    }

    fn create_claim(&self) -> Outcome {
        show("kubectl create -f nodeclaim.json", self.cluster.kubectl(&["create", "-f", &self.claim]))
    }

    fn install_crd_chart(&self) -> Outcome {
        self.helm("karpenter-crd", NEW, &Chart::karpenter_crd(self.releases, NEW))
    }

    fn helm(&self, name: &str, version: &str, chart: &Chart) -> Outcome {
        let outcome = self.cluster.helm_install(Helm::V3, name, chart, "karpenter");
        show(&format!("helm upgrade --install {name} ./{name}-{version} -n karpenter"), outcome)
    }
}

fn heading(text: &str) {
    let bold = Style::new().bold();
    println!("\n{bold}{text}{bold:#}");
}

fn prompt(command: &str) {
    let dim = Style::new().dimmed();
    println!("  {dim}$ {command}{dim:#}");
}

fn show(command: &str, outcome: Outcome) -> Outcome {
    const HELM_CHATTER: [&str; 7] =
        ["Release ", "NAME:", "LAST DEPLOYED:", "NAMESPACE:", "REVISION:", "TEST SUITE:", "NOTES:"];
    prompt(command);
    for line in outcome.text().lines().filter(|line| !HELM_CHATTER.iter().any(|start| line.starts_with(start))) {
        println!("  {line}");
    }
    outcome
}
