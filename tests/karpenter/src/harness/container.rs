//! The container of one of Karpenter's Pods: a process of the program that its image names.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use reqwest::blocking::Client;
use support::*;

use super::NAMESPACE;

/// A real kubelet waits ten seconds and more, which would only slow the tests.
const RESTART_DELAY: Duration = Duration::from_secs(2);
const GRACE_PERIOD: Duration = Duration::from_secs(30);

pub struct Container {
    pub pod_name: String,
    pub version: String,
    pub starts: u32,
    pub ready: bool,
    /// Where the port `https-webhook` really is, if the Pod has one. All Pods share this machine's ports.
    pub webhook_port: Option<u16>,
    health_port: u16,
    environment: Vec<(String, String)>,
    folder: PathBuf,
    process: Option<Daemon>,
    started: Option<Instant>,
    terminated: Option<Instant>,
}

impl Container {
    pub fn new(pod: &Value, folder: &Path, kubeconfig: &Path) -> Self {
        let spec = &pod["spec"]["containers"][0];
        let image = text(&spec["image"]).split('@').next().unwrap();
        let has_webhook = items(&spec["ports"]).iter().any(|port| port["name"] == "https-webhook");
        let (health_port, webhook_port) = (free_port(), free_port());

        let literal = items(&spec["env"]).iter().filter(|variable| variable["value"].is_string());
        let mut environment: Vec<(String, String)> =
            literal.map(|variable| (text(&variable["name"]).into(), text(&variable["value"]).into())).collect();
        let overrides = [
            ("KUBECONFIG", kubeconfig.display().to_string()),
            ("SYSTEM_NAMESPACE", NAMESPACE.into()),
            ("LEADER_ELECTION_NAMESPACE", NAMESPACE.into()),
            ("LOG_LEVEL", "debug".into()),
            ("HEALTH_PROBE_PORT", health_port.to_string()),
            ("WEBHOOK_PORT", webhook_port.to_string()),
            ("WEBHOOK_METRICS_PORT", free_port().to_string()),
            ("METRICS_PROMETHEUS_HOST", "127.0.0.1".into()),
        ];
        environment.extend(overrides.map(|(name, value)| (name.into(), value)));

        Self {
            pod_name: name_of(pod).into(),
            version: image.rsplit(':').next().unwrap().into(),
            starts: 0,
            ready: false,
            webhook_port: has_webhook.then_some(webhook_port),
            health_port,
            environment,
            folder: folder.into(),
            process: None,
            started: None,
            terminated: None,
        }
    }

    pub fn is_running(&mut self) -> bool {
        self.process.as_mut().is_some_and(Daemon::is_running)
    }

    /// Starts the program, or starts it again if it has exited, and probes its readiness.
    pub fn keep_running(&mut self, client: &Client) {
        if !self.is_running() && self.started.is_none_or(|started| started.elapsed() > RESTART_DELAY) {
            self.process = Some(Daemon::spawn(&mut self.command(), self.log_file(), 12));
            self.started = Some(Instant::now());
            self.starts += 1;
        }
        let probe = client.get(format!("http://127.0.0.1:{}/readyz", self.health_port)).timeout(seconds(2));
        match probe.send() {
            Ok(response) => self.ready = response.status().is_success(),
            // The Pod's probe allows 30 seconds, so a slow answer changes nothing.
            Err(error) if error.is_timeout() => {}
            Err(_) => self.ready = false,
        }
    }

    /// SIGTERM at the first call, and SIGKILL at one after the grace period.
    pub fn stop(&mut self) {
        self.ready = false;
        let Some(process) = &mut self.process else { return };
        if !process.is_running() {
            return;
        }
        match self.terminated {
            None => {
                process.signal("TERM");
                self.terminated = Some(Instant::now());
            }
            Some(terminated) if terminated.elapsed() > GRACE_PERIOD => process.kill(),
            Some(_) => {}
        }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.log_file()).unwrap_or_default()
    }

    fn log_file(&self) -> PathBuf {
        self.folder.join(format!("{}-{}.log", self.pod_name, self.version))
    }

    fn command(&self) -> Command {
        let programs = env::var_os("KARPENTER_CONTROLLERS").expect("scripts/test-karpenter runs these tests");
        let program = Path::new(&programs).join(&self.version);
        assert!(program.exists(), "tests/karpenter/controllers has no Karpenter {}", self.version);
        let mut command = isolated(program, &self.folder);
        command.envs(self.environment.clone());
        command
    }
}
