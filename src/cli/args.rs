//! The command line. `docs/cli.md` is its reference.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};

use crate::cluster::{Cluster, ConnectOptions};
use crate::model::api::{HelmReleaseRef, KIND_AND_PATH, LABEL, SUBDOMAIN};
use crate::model::finding::Finding;
use crate::model::version::{self, Version};
use crate::reconcile::Settings;
use crate::source::{Location, SourceOptions};

/// Keeps Karpenter's CRDs in step with its Deployment, without losing a stored value.
#[derive(Parser)]
#[command(
    version,
    after_help = "\
Examples:
  karpenter-crd-operator audit              See which add-ons have stale CRDs
  karpenter-crd-operator plan --to 1.14.1   See what an upgrade would change, and what blocks it
  karpenter-crd-operator sync               Bring the CRDs in step with the Deployment, once
  karpenter-crd-operator run                Keep them in step

Exit status: 0 done or safe, 1 could not run, 2 wrong usage, 3 blocked by a safety rule or, for audit, in need of attention."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the operator: follow every CRDSync, and serve /healthz, /readyz and /metrics
    #[command(after_help = "\
Examples:
  karpenter-crd-operator run
  karpenter-crd-operator run --source oci://registry.example/karpenter/karpenter --log-format json")]
    Run(Run),
    /// Bring the CRDs in step once, migrate stored objects, and exit
    #[command(after_help = "\
Examples:
  karpenter-crd-operator sync
  karpenter-crd-operator sync --release traefik/traefik        Any Helm release, after its upgrade
  karpenter-crd-operator sync --to 1.14.1 --source ./charts    Before the controller is upgraded
  karpenter-crd-operator sync --to 1.7.0 --allow-downgrade     Only if no stored value is lost")]
    Sync {
        #[command(flatten)]
        once: Once,
        /// How long to keep trying while a conversion webhook or the API server is failing
        #[arg(long, value_name = "N", default_value_t = 120, value_parser = value_parser!(u64).range(..=86_400))]
        wait_seconds: u64,
        /// The form of the result
        #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t = Format::Text)]
        output: Format,
    },
    /// Say what sync would do and what stands in the way; change nothing
    #[command(after_help = "\
Examples:
  karpenter-crd-operator plan --to 1.14.1
  karpenter-crd-operator plan --release traefik/traefik --verbose
  karpenter-crd-operator plan --from 1.9.0 --to 1.14.1 --objects clusters/ -o markdown    With no cluster
  karpenter-crd-operator plan -f crdsync.yaml -o json | jq .blockers")]
    Plan(Plan),
    /// Say which add-ons and CRDs need attention, in one cluster or many; change nothing
    #[command(after_help = "\
Examples:
  karpenter-crd-operator audit
  karpenter-crd-operator audit --all-contexts --to 1.14.1
  karpenter-crd-operator audit --context staging --context prod -o json")]
    Audit(Audit),
    /// Print the CRDSync CRD
    Crd,
    /// Print shell completions
    #[command(after_help = "Examples:\n  source <(karpenter-crd-operator completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum PlanFormat {
    Text,
    Json,
    /// For a comment on a pull request
    Markdown,
}

#[derive(Args)]
pub struct Source {
    /// Where Karpenter's releases come from: oci://HOST/PATH, a folder, or https://…{version}…
    #[arg(long, value_name = "S")]
    pub source: Option<String>,
    /// PEM certificates to trust for the source, beside the system's
    #[arg(long, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// A Docker config.json with the source's password
    #[arg(long, value_name = "FILE")]
    pub registry_config: Option<PathBuf>,
}

impl Source {
    /// `chart` is the one that `--source` is meant to hold.
    pub fn options(&self, chart: Option<&str>) -> Result<SourceOptions, Finding> {
        // Checked here and not by clap, whose message would repeat an address with a password in it.
        self.source.as_deref().map(|source| Location::parse(source, chart)).transpose()?;
        Ok(SourceOptions {
            default: self.source.clone(),
            ca_file: self.ca_file.clone(),
            registry_config: self.registry_config.clone(),
            shared_caches: None,
        })
    }
}

#[derive(Args)]
pub struct Common {
    #[command(flatten)]
    pub source: Source,
    /// The kubeconfig to use instead of KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// The namespace of pull secrets and the Lease [default: the Pod's, or the context's]
    #[arg(long, value_name = "NAME")]
    pub namespace: Option<String>,
    /// The least time between a change of storage version and the first rewrite of an object
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u64).range(1..=3600))]
    pub settle_seconds: u64,
    /// error, warn, info or debug, which tells why each CRD got its state [default: info for run, otherwise no log]
    #[arg(long, value_name = "LEVEL")]
    pub log_level: Option<tracing::Level>,
}

impl Common {
    pub async fn connect(&self) -> Result<Cluster, Finding> {
        let Self { kubeconfig, context, namespace, .. } = self;
        Cluster::connect(ConnectOptions {
            kubeconfig: kubeconfig.clone(),
            context: context.clone(),
            namespace: namespace.clone(),
        })
        .await
    }

    pub fn settings(&self, chart: Option<&str>) -> Result<Settings, Finding> {
        Ok(Settings { source: self.source.options(chart)?, settle: Duration::from_secs(self.settle_seconds) })
    }
}

#[derive(Args)]
pub struct Once {
    /// Use this release instead of the Deployment's
    #[arg(long, value_name = "VERSION", value_parser = full_version)]
    pub to: Option<Version>,
    /// Take CRDs of a newer release back, if no stored value is lost
    #[arg(long)]
    pub allow_downgrade: bool,
    /// Give up the values of a field, such as NodePool.spec.replicas; may be repeated
    #[arg(long, value_name = "KIND.PATH", value_delimiter = ',', value_parser = kind_and_path)]
    pub accept_loss: Vec<String>,
    /// Take the spec from a CRDSync in this file (- for standard input), instead of from the cluster's
    #[arg(short, long = "filename", value_name = "CRDSYNC.yaml")]
    pub file: Option<PathBuf>,
    /// Take the CRDs from Helm's own record of this release; it needs no file and no source
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = helm_release, conflicts_with_all = ["to", "file", "source"])]
    pub release: Option<HelmReleaseRef>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    pub once: Once,
    /// Plan from this release to that of --to, with no cluster
    #[arg(long, value_name = "VERSION", value_parser = full_version, requires = "to", conflicts_with = "release")]
    pub from: Option<Version>,
    /// Check the manifests in this file or folder (- for standard input) against the release; may be repeated
    #[arg(long, value_name = "PATH")]
    pub objects: Vec<PathBuf>,
    /// Show every change to the schemas, and up to ten objects for each check
    #[arg(short, long)]
    pub verbose: bool,
    /// Exit with 3 on a warning, too
    #[arg(long)]
    pub strict: bool,
    /// The form of the plan
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t = PlanFormat::Text)]
    pub output: PlanFormat,
}

#[derive(Args)]
pub struct Audit {
    /// A kubeconfig context to read; may be repeated [default: the current one]
    #[arg(long, value_name = "NAME")]
    pub context: Vec<String>,
    /// Read every context of the kubeconfig
    #[arg(long, conflicts_with = "context")]
    pub all_contexts: bool,
    /// The kubeconfig to use instead of KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Also say whether Karpenter may move to this release
    #[arg(long, value_name = "VERSION", value_parser = full_version)]
    pub to: Option<Version>,
    #[command(flatten)]
    pub source: Source,
    /// How long one cluster may take; what was found until then is shown
    #[arg(long, value_name = "N", default_value_t = 120, value_parser = value_parser!(u64).range(1..=86_400))]
    pub timeout_seconds: u64,
    /// The form of the result
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t = Format::Text)]
    pub output: Format,
    /// error, warn, info or debug [default: no log]
    #[arg(long, value_name = "LEVEL")]
    pub log_level: Option<tracing::Level>,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub common: Common,
    /// Where to serve /healthz, /readyz and /metrics; without a host, on every IPv4 and IPv6 address
    #[arg(long, value_name = "ADDR", default_value = ":8080", value_parser = address)]
    pub listen: SocketAddr,
    /// Do not create the CRDSync "karpenter" when there is no CRDSync at all
    #[arg(long)]
    pub no_default_crdsync: bool,
    /// Work without the Lease; safe only with one replica
    #[arg(long)]
    pub no_leader_election: bool,
    /// How long the Lease outlives its holder
    #[arg(long, value_name = "N", default_value_t = 15, value_parser = value_parser!(u64).range(2..=3600))]
    pub lease_seconds: u64,
    /// The form of log lines
    #[arg(long, value_enum, value_name = "FORMAT", default_value_t = Format::Text)]
    pub log_format: Format,
    /// How often every CRD and object is read anew, whatever the watches show
    #[arg(long, value_name = "N", default_value_t = 600, value_parser = value_parser!(u64).range(1..=86_400))]
    pub resync_seconds: u64,
}

fn full_version(text: &str) -> Result<Version, String> {
    version::pinned(text).map_err(|error| error.to_string())
}

fn fits(pattern: &str, text: &str) -> bool {
    regex::Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(text))
}

fn kind_and_path(text: &str) -> Result<String, String> {
    if fits(KIND_AND_PATH, text.trim()) {
        Ok(text.trim().to_owned())
    } else {
        Err("give a kind and a path, as in NodePool.spec.replicas".into())
    }
}

fn helm_release(text: &str) -> Result<HelmReleaseRef, String> {
    match text.trim().split_once('/') {
        Some((namespace, name)) if fits(LABEL, namespace) && fits(SUBDOMAIN, name) => {
            Ok(HelmReleaseRef { namespace: namespace.into(), name: name.into() })
        }
        _ => Err("give the namespace and the name that `helm list -A` shows, as in kube-system/karpenter".into()),
    }
}

/// `:8080` is how most operators are told to listen on every address.
fn address(text: &str) -> Result<SocketAddr, String> {
    use std::net::ToSocketAddrs as _;
    let full = if text.starts_with(':') { format!("[::]{text}") } else { text.to_owned() };
    full.to_socket_addrs()
        .ok()
        .and_then(|mut all| all.next())
        .ok_or("give a host and a port, as in 127.0.0.1:8080, or :8080 for every address".into())
}
