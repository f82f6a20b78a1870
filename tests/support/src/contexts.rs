//! One kubeconfig with a context for each of several clusters, and the commands that need no single cluster.

use std::{env, fmt::Display, path::Path, process::Command};

use tempfile::TempDir;

use super::*;

pub struct Contexts {
    config: Value,
    folder: TempDir,
}

impl Default for Contexts {
    fn default() -> Self {
        let config = json!({"apiVersion": "v1", "kind": "Config", "clusters": [], "users": [], "contexts": []});
        Self { config, folder: scratch() }
    }
}

impl Contexts {
    /// Adds a context, which becomes the current one.
    pub fn add(&mut self, name: &str, cluster: &Cluster, token: &str) {
        self.add_at(name, &cluster.url, &cluster.identity.ca, token);
    }

    pub fn add_at(&mut self, name: &str, server: &str, ca: &str, token: &str) {
        assert_local(server);
        for (list, key, value) in [
            ("clusters", "cluster", json!({"server": server, "certificate-authority-data": to_base64(ca)})),
            ("users", "user", json!({"token": token})),
            ("contexts", "context", json!({"cluster": name, "user": name})),
        ] {
            self.config[list].as_array_mut().unwrap().push(json!({"name": name, key: value}));
        }
        self.config["current-context"] = name.into();
    }

    /// Any program, with this kubeconfig and no way off the machine. It finds kubectl and the operator by name.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = isolated(program, self.folder.path());
        let folders = [binary(), kubernetes_tool("kubectl")].map(|program| program.parent().unwrap().to_owned());
        let path = env::join_paths(folders.into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap())));
        let kubeconfig = write_file(self.folder.path().join("kubeconfig"), self.config.to_string());
        cut_off(&mut command).env("KUBECONFIG", kubeconfig).env("PATH", path.unwrap());
        command
    }

    /// The operator's binary with a local source.
    pub fn cli(&self, subcommand: &str, source: impl Display, args: &[&str]) -> Command {
        let (mut command, source) = (self.command(binary()), source.to_string());
        assert_local(&source);
        command.args([subcommand, "--source", &source]).args(args);
        command
    }

    pub fn audit(&self, source: impl Display, args: &[&str]) -> Outcome {
        Outcome::of(&mut self.cli("audit", source, args))
    }

    pub fn shell(&self, line: &str) -> Outcome {
        Outcome::of(self.command("bash").args(["-o", "pipefail", "-c", line]))
    }
}

/// `plan --from --to`, where there is no cluster to reach.
pub fn offline_plan(source: impl Display, [from, to]: [&str; 2], args: &[&str]) -> Outcome {
    Outcome::of(Contexts::default().cli("plan", source, &["--from", from, "--to", to]).args(args))
}
