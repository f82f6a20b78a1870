//! A real OCI registry on loopback (Debian's `docker-registry`), filled by real Helm.

mod aws;
mod azure;
mod front;
mod hosted;
mod internet;
mod profile;
mod tokens;

use std::{net::TcpStream, path::PathBuf};

use serde_json::json;
use tempfile::TempDir;

pub use self::{hosted::*, internet::*, profile::*};
use super::{
    Chart, Daemon, Helm, Identity, Outcome, free_port, http_client, isolated, optional_program, scratch, to_base64,
    write_file,
};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

pub const REGISTRY_USER: &str = "mirror";
pub const REGISTRY_PASSWORD: &str = "correct-horse";
/// The registry reads only bcrypt. This is `htpasswd -nbB -C 4` of the two above.
const HTPASSWD: &str = "mirror:$2y$04$oWxYvRkgMpyfzzuZepooqO5b0xosLpZg9IpxzbkKy48R8roL5hLHC";

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Plain HTTP, and anonymous.
    Open,
    /// TLS from a private CA, and a password.
    Private,
}

pub struct Registry {
    /// `127.0.0.1:PORT`.
    pub host: String,
    access: Access,
    program: PathBuf,
    process: Option<Daemon>,
    folder: TempDir,
}

impl Registry {
    /// Without `docker-registry` the calling test counts as skipped, and should return.
    pub fn start(access: Access) -> Option<Self> {
        let program = optional_program("docker-registry")?;
        let (folder, host) = (scratch(), format!("127.0.0.1:{}", free_port()));
        let file = |name: &str, contents: &str| write_file(folder.path().join(name), contents);
        let storage = json!({"filesystem": {"rootdirectory": folder.path().join("data")}});
        let mut config = json!({"version": "0.1", "storage": storage, "http": {"addr": host}});
        let identity = Identity::for_loopback();
        file("ca.pem", &identity.ca);
        if access == Access::Private {
            let (certificate, key) = (file("tls.crt", &identity.certificate), file("tls.key", &identity.key));
            config["http"]["tls"] = json!({"certificate": certificate, "key": key});
            config["auth"] = json!({"htpasswd": {"realm": "test", "path": file("htpasswd", HTPASSWD)}});
        }
        file("config.yml", &config.to_string());
        let mut registry = Self { host, access, program, process: None, folder };
        registry.resume();
        Some(registry)
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    pub fn resume(&mut self) {
        let folder = self.folder.path();
        let mut command = isolated(&self.program, folder);
        let mut process = Daemon::spawn(command.arg("serve").arg(folder.join("config.yml")), folder.join("log"), 10);
        process.await_ready("the registry listens", || TcpStream::connect(&self.host).is_ok());
        self.process = Some(process);
    }

    /// The `--source` of the chart `karpenter`.
    pub fn source(&self) -> String {
        format!("oci://{}/charts/karpenter", self.host)
    }

    pub fn ca_file(&self) -> String {
        self.folder.path().join("ca.pem").display().to_string()
    }

    /// A Docker `config.json`.
    pub fn docker_config(&self, password: &str) -> String {
        json!({"auths": {&self.host: {"auth": to_base64(format!("{REGISTRY_USER}:{password}"))}}}).to_string()
    }

    /// How often a path, such as `/manifests/1.9.0`, has been fetched by a client other than Helm.
    pub fn fetches(&self, path: &str) -> usize {
        let log = std::fs::read_to_string(self.folder.path().join("log")).unwrap();
        let served = format!("{path} HTTP/");
        log.lines().filter(|line| line.contains("\"GET ") && line.contains(&served) && !line.contains("Helm/")).count()
    }

    pub fn push(&self, chart: &Chart) {
        let mut helm = isolated(Helm::V3.program(), self.folder.path());
        helm.arg("push").arg(chart.package(self.folder.path())).arg(format!("oci://{}/charts", self.host));
        match self.access {
            Access::Open => helm.arg("--plain-http"),
            Access::Private => {
                helm.args(["--ca-file", &self.ca_file(), "--username", REGISTRY_USER, "--password", REGISTRY_PASSWORD])
            }
        };
        Outcome::of(&mut helm).succeeds();
    }

    /// Gives a chart in an open registry further tags, which is much faster than pushing as many releases.
    pub fn tag(&self, existing: &str, tags: impl IntoIterator<Item = String>) {
        let client = http_client(None);
        let address = |tag: &str| format!("http://{}/v2/charts/karpenter/manifests/{tag}", self.host);
        let manifest = client.get(address(existing)).header("accept", MANIFEST).send().unwrap().bytes().unwrap();
        for tag in tags {
            let put = client.put(address(&tag)).header("content-type", MANIFEST).body(manifest.clone());
            put.send().unwrap().error_for_status().unwrap();
        }
    }
}
