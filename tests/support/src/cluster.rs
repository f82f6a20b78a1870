//! A control plane of one's own: etcd and kube-apiserver, with RBAC and an audit log.

use std::{
    ops::Deref,
    path::{Path, PathBuf},
    process::Command,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    Api, Daemon, Identity, Outcome, audit, free_port, isolated, kubernetes_tool, scratch, text, to_base64, write_file,
};

/// The administrator that tests act as. Its requests are not audited. A static user's token is its name.
pub const ADMIN: &str = "admin";
/// The administrator that `sync` and `plan` run as by default. Its requests are audited.
pub const PIPELINE: &str = "pipeline";

/// Dereferences to the administrator's [`Api`].
pub struct Cluster {
    pub url: String,
    /// The API server's certificate, valid for 127.0.0.1, so that a proxy in front of it can use it too.
    pub identity: Identity,
    pub(super) etcd_url: String,
    api: Api,
    flags: Vec<String>,
    files: AtomicUsize,
    // Fields are dropped in this order, and the processes must go before their folder.
    api_server: Mutex<Option<Daemon>>,
    _etcd: Daemon,
    folder: TempDir,
}

impl Deref for Cluster {
    type Target = Api;
    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Cluster {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Starts a cluster whose API server has further flags.
    pub fn start_with(extra_flags: &[&str]) -> Self {
        let (folder, identity, port) = (scratch(), Identity::for_loopback(), free_port());
        let (etcd, etcd_url) = super::etcd::start(folder.path());
        let mut flags = api_server_flags(folder.path(), &identity, port, &etcd_url);
        flags.extend(extra_flags.iter().map(ToString::to_string));
        let url = format!("https://127.0.0.1:{port}");
        let api = Api::new(&url, &identity.ca, ADMIN);
        let (files, api_server) = Default::default();
        let cluster = Self { url, identity, etcd_url, api, flags, files, api_server, _etcd: etcd, folder };
        write_file(cluster.kubeconfig(), cluster.kubeconfig_text(ADMIN, "default", &cluster.url));
        cluster.start_api_server();
        cluster
    }

    pub fn start_api_server(&self) {
        *self.api_server.lock().unwrap() = Some(self.spawn_api_server(&self.api, &[], "kube-apiserver.log"));
    }

    /// Starts an API server, and waits until it answers `api`. Its own flags outrank the cluster's.
    pub(super) fn spawn_api_server(&self, api: &Api, own_flags: &[String], log: &str) -> Daemon {
        let name = |flag: &str| flag.split('=').next().map(str::to_owned);
        let shared_flags = self.flags.iter().filter(|flag| own_flags.iter().all(|own| name(own) != name(flag)));
        let mut command = isolated(kubernetes_tool("kube-apiserver"), self.folder());
        // Trades memory for processor time, which is what a test run is short of.
        command.args(shared_flags).args(own_flags).env("GOGC", "300");
        let mut server = Daemon::spawn(&mut command, self.folder().join(log), 8);
        let probes = ["/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"];
        server.await_ready("the API server is ready", || probes.iter().all(|path| api.try_get(path).is_ok()));
        server
    }

    pub fn stop_api_server(&self) {
        self.api_server.lock().unwrap().take();
    }

    pub fn restart_api_server(&self) {
        self.stop_api_server();
        self.start_api_server();
    }

    /// The processor time that the API server has used, in hundredths of a second.
    pub fn api_server_ticks(&self) -> u64 {
        let pid = self.api_server.lock().unwrap().as_ref().unwrap().pid();
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
        stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    }

    /// 34 for Kubernetes 1.34.
    pub fn minor_version(&self) -> u32 {
        text(&self.get("/version")["minor"]).trim_end_matches('+').parse().unwrap()
    }

    /// A folder that goes with the cluster.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// An unused path in the cluster's folder, whose name ends as given.
    pub fn fresh_path(&self, name: &str) -> PathBuf {
        self.folder().join(format!("{}-{name}", self.files.fetch_add(1, Ordering::Relaxed)))
    }

    /// Writes a new file in the cluster's folder, and returns its path.
    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        write_file(self.fresh_path(name), contents)
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder().join("kubeconfig")
    }

    /// A kubeconfig for a bearer token. `server` replaces the API server's URL, for a proxy in between.
    pub fn kubeconfig_for(&self, token: &str, namespace: &str, server: Option<&str>) -> String {
        self.file("kubeconfig", self.kubeconfig_text(token, namespace, server.unwrap_or(&self.url)))
    }

    fn kubeconfig_text(&self, token: &str, namespace: &str, server: &str) -> String {
        super::assert_local(server);
        let cluster = json!({"server": server, "certificate-authority-data": to_base64(&self.identity.ca)});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
        });
        config.to_string()
    }

    /// A token of an existing ServiceAccount.
    pub fn token_of(&self, namespace: &str, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let body = json!({"spec": {"expirationSeconds": 86_400}});
        let answer = self.request(Method::POST, &path, ("content-type", "application/json"), Some(&body));
        text(&answer.unwrap()["status"]["token"]).into()
    }

    /// Gives a ServiceAccount cluster-wide RBAC rules, as the ClusterRole `role`, and creates it if need be.
    pub fn grant(&self, namespace: &str, account: &str, role: &str, rules: Value) {
        const RBAC: &str = "rbac.authorization.k8s.io/v1";
        let subject = json!({"name": account, "namespace": namespace});
        self.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": subject}), "tester");
        self.apply(
            &json!({"apiVersion": RBAC, "kind": "ClusterRole", "metadata": {"name": role}, "rules": rules}),
            "tester",
        );
        let binding = json!({
            "apiVersion": RBAC, "kind": "ClusterRoleBinding", "metadata": {"name": role},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
        });
        self.apply(&binding, "tester");
    }

    /// Any program, set up to reach this cluster and no other.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = isolated(program, self.folder());
        command.env("KUBECONFIG", self.kubeconfig());
        command
    }

    pub fn kubectl(&self, args: &[&str]) -> Outcome {
        Outcome::of(self.command(kubernetes_tool("kubectl")).args(args))
    }

    /// kubectl with arguments that hold no space.
    pub fn run_kubectl(&self, line: &str) -> Outcome {
        self.kubectl(&line.split(' ').collect::<Vec<_>>())
    }
}

fn api_server_flags(folder: &Path, identity: &Identity, port: u16, etcd_url: &str) -> Vec<String> {
    let file = |name: &str, contents: &str| write_file(folder.join(name), contents);
    let (certificate, key) = (file("tls.crt", &identity.certificate), file("tls.key", &identity.key));
    let tokens = [ADMIN, PIPELINE].map(|user| format!("{user},{user},{user},system:masters\n")).concat();
    let [high, low] = port.to_be_bytes();
    vec![
        "--bind-address=127.0.0.1".into(),
        "--advertise-address=127.0.0.1".into(),
        "--endpoint-reconciler-type=none".into(),
        "--authorization-mode=RBAC".into(),
        // For a CSI driver's DaemonSet. No Pod ever runs.
        "--allow-privileged=true".into(),
        "--service-account-issuer=https://kubernetes.default.svc".into(),
        // The server dials a webhook at its Service's ClusterIP, which must not leave the machine.
        // The port is unique to this cluster, and so the range is too.
        format!("--service-cluster-ip-range=127.{high}.{low}.0/24"),
        format!("--secure-port={port}"),
        format!("--etcd-servers={etcd_url}"),
        format!("--tls-cert-file={certificate}"),
        format!("--tls-private-key-file={key}"),
        format!("--service-account-key-file={certificate}"),
        format!("--service-account-signing-key-file={key}"),
        format!("--token-auth-file={}", file("tokens.csv", &tokens)),
        format!("--audit-policy-file={}", file("audit-policy.json", &audit::policy().to_string())),
        format!("--audit-log-path={}", folder.join(audit::LOG).display()),
    ]
}
