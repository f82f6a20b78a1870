//! The real binary: `run` under the shipped RBAC, and `sync` and `plan` as an administrator.

use std::{
    env,
    fmt::Display,
    fs::File,
    ops::{Deref, DerefMut},
    path::PathBuf,
    process::Command,
};

use super::{Cluster, Daemon, Helm, Internet, Outcome, PIPELINE, Value, assert_local, free_port, http_client, repo};

/// The name of the operator's namespace, ServiceAccount and Lease.
pub const OPERATOR: &str = "karpenter-crd-operator";
pub const OPERATOR_USER: &str = "system:serviceaccount:karpenter-crd-operator:karpenter-crd-operator";

/// The one that `OPERATOR_BINARY` names, else the one that Cargo built with the running program.
pub fn binary() -> PathBuf {
    if let Some(chosen) = env::var_os("OPERATOR_BINARY") {
        return chosen.into();
    }
    // Cargo puts a test in target/PROFILE/deps/, an example in target/PROFILE/examples/, and the binary one folder up.
    env::current_exe().unwrap().ancestors().nth(2).unwrap().join(OPERATOR)
}

/// Leaves a program no way to any host but this one: its proxy is a closed port, and it can look up no name.
pub fn cut_off(command: &mut Command) -> &mut Command {
    let proxy = format!("http://127.0.0.1:{}", free_port());
    command.envs([("HTTPS_PROXY", proxy.as_str()), ("NO_PROXY", "127.0.0.1"), ("RES_OPTIONS", "attempts:0")])
}

/// A run of the binary that has not started yet. There is no way to make one that could reach a public source.
pub struct Invocation<'a> {
    cluster: &'a Cluster,
    command: Command,
    is_operator: bool,
    kubeconfig: Option<String>,
    server: Option<String>,
    settle_seconds: Option<u32>,
}

impl Cluster {
    /// Applies the shipped manifest, with its guards where the API server has admission policies.
    pub fn install_operator(&self) {
        self.apply_manifest(if self.minor_version() >= 30 { "install.yaml" } else { "install-no-guards.yaml" });
    }

    /// For stories in which the Deployment makes a move, or a CRD a departure, that the guards would refuse.
    pub fn install_operator_without_guards(&self) {
        self.apply_manifest("install-no-guards.yaml");
    }

    /// Installs or upgrades the operator's own chart.
    #[track_caller]
    pub fn install_chart(&self, helm: Helm, values: &Value) {
        let (chart, values) =
            (repo("deploy/chart").display().to_string(), self.file("values.json", values.to_string()));
        let args = ["upgrade", "--install", OPERATOR, &chart, "-n", OPERATOR, "--create-namespace", "-f", &values];
        self.helm(helm, &args).succeeds();
    }

    fn apply_manifest(&self, name: &str) {
        self.kubectl(&["apply", "-f", &repo("deploy").join(name).to_string_lossy()]).succeeds();
    }

    /// `run`, as the operator's ServiceAccount. Starting it installs the shipped manifest if that is still to do.
    pub fn operator(&self, source: impl Display) -> Invocation<'_> {
        self.cli("run", source).env("POD_NAME", "operator-0")
    }

    pub fn cli(&self, subcommand: &str, source: impl Display) -> Invocation<'_> {
        let source = source.to_string();
        assert_local(&source);
        self.invocation(subcommand, &["--source", &source])
    }

    /// With a source on any host. Every request for it goes to the stand-in, which never leaves the machine.
    pub fn cli_behind(&self, internet: &Internet, subcommand: &str, source: &str) -> Invocation<'_> {
        let mut invocation = self.invocation(subcommand, &["--source", source]);
        invocation.command.envs(internet.variables());
        invocation
    }

    /// For a command that should need no source.
    pub fn cli_without_source(&self, subcommand: &str) -> Invocation<'_> {
        let mut invocation = self.invocation(subcommand, &[]);
        cut_off(&mut invocation.command);
        invocation
    }

    fn invocation(&self, subcommand: &str, source: &[&str]) -> Invocation<'_> {
        let mut command = self.command(binary());
        command.arg(subcommand).args(source).current_dir(self.folder());
        let is_operator = subcommand == "run";
        Invocation { cluster: self, command, is_operator, kubeconfig: None, server: None, settle_seconds: Some(1) }
    }

    pub fn sync(&self, source: impl Display, args: &[&str]) -> Outcome {
        self.cli("sync", source).args(args).output()
    }

    pub fn plan(&self, source: impl Display, args: &[&str]) -> Outcome {
        self.cli("plan", source).args(args).output()
    }
}

impl Invocation<'_> {
    pub fn args(mut self, args: &[&str]) -> Self {
        assert!(!args.iter().any(|arg| arg.starts_with("--source")), "the source is given once, and checked");
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn stdin(mut self, input: &str) -> Self {
        self.command.stdin(File::open(self.cluster.file("stdin", input)).unwrap());
        self
    }

    /// Runs as another user; see [`Cluster::kubeconfig_for`].
    pub fn kubeconfig(mut self, path: &str) -> Self {
        self.kubeconfig = Some(path.into());
        self
    }

    /// Reaches the API server through a proxy at this URL, which presents the cluster's certificate.
    pub fn via(mut self, server: &str) -> Self {
        self.server = Some(server.into());
        self
    }

    /// `None` leaves the product's default. Tests otherwise use 1.
    pub fn settle_seconds(mut self, seconds: Option<u32>) -> Self {
        self.settle_seconds = seconds;
        self
    }

    /// The finished command line, for a caller that times or wraps it.
    pub fn into_command(mut self) -> Command {
        let kubeconfig = self.kubeconfig.take().unwrap_or_else(|| self.default_kubeconfig());
        self.command.env("KUBECONFIG", kubeconfig);
        self.command.args(self.settle_seconds.map(|seconds| format!("--settle-seconds={seconds}")));
        self.command
    }

    fn default_kubeconfig(&self) -> String {
        let (cluster, server) = (self.cluster, self.server.as_deref());
        if !self.is_operator {
            return cluster.kubeconfig_for(PIPELINE, "default", server);
        }
        if !cluster.exists(&format!("/api/v1/namespaces/{OPERATOR}/serviceaccounts/{OPERATOR}")) {
            cluster.install_operator();
        }
        cluster.kubeconfig_for(&cluster.token_of(OPERATOR, OPERATOR), OPERATOR, server)
    }

    /// Runs to the end.
    pub fn output(self) -> Outcome {
        Outcome::of(&mut self.into_command())
    }

    /// Runs in the background, without waiting for anything.
    pub fn spawn(self) -> Daemon {
        let log = self.cluster.fresh_path("operator.log");
        Daemon::spawn(&mut self.into_command(), log, 40)
    }

    /// Starts `run`, and waits until it is ready.
    pub fn start(self) -> Operator {
        let address = format!("127.0.0.1:{}", free_port());
        let mut process = self.args(&["--listen", &address]).spawn();
        process.await_ready("the operator is ready", || fetch(&address, "/readyz").is_some());
        Operator { process, address }
    }
}

/// A running operator. Dereferences to its process, for `pid`, `log`, `terminate` and `kill`.
pub struct Operator {
    process: Daemon,
    pub address: String,
}

impl Operator {
    /// The body of an endpoint such as `/healthz`, if it answers with success.
    pub fn fetch(&self, path: &str) -> Option<String> {
        fetch(&self.address, path)
    }

    pub fn metrics(&self) -> String {
        self.fetch("/metrics").expect("the operator serves metrics")
    }
}

fn fetch(address: &str, path: &str) -> Option<String> {
    http_client(None).get(format!("http://{address}{path}")).send().ok()?.error_for_status().ok()?.text().ok()
}

impl Deref for Operator {
    type Target = Daemon;
    fn deref(&self) -> &Daemon {
        &self.process
    }
}

impl DerefMut for Operator {
    fn deref_mut(&mut self) -> &mut Daemon {
        &mut self.process
    }
}
