//! Child processes: those that run to an end, and those that serve until they are dropped.

use std::{
    collections::BTreeSet,
    env,
    fs::{self, OpenOptions},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use serde_json::Value;

use super::{assert_mentions, eventually};

/// A command that sees none of the user's kubeconfig, proxy variables or dotfiles.
pub fn isolated(program: impl AsRef<Path>, home: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_clear().env("HOME", home).stdin(Stdio::null());
    command.envs(["PATH", "LLVM_PROFILE_FILE"].iter().filter_map(|name| Some((name, env::var_os(name)?))));
    command
}

/// A program such as `time`, with the environment of the command that it is to run.
pub fn wrapped(program: impl AsRef<Path>, args: &[&str], inner: &Command) -> Command {
    let mut outer = Command::new(program.as_ref());
    outer.args(args).env_clear().stdin(Stdio::null());
    outer.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    outer
}

/// Runs a command on a pseudo-terminal, with the program `script`.
pub fn in_terminal(script: &Path, inner: &Command) -> Outcome {
    let words = [inner.get_program()].into_iter().chain(inner.get_args());
    let line: Vec<_> = words.map(|word| format!("'{}'", word.display())).collect();
    Outcome::of(wrapped(script, &["-qec", &line.join(" "), "/dev/null"], inner).env("TERM", "xterm"))
}

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Standard output, then standard error.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "wrong exit status, with this output:\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn mentions(self, phrases: &[&str]) -> Self {
        assert_mentions(&self.text(), phrases);
        self
    }

    /// The entries of `spec.acceptLoss` that its messages offer, sorted.
    pub fn entries_to_accept(&self) -> Vec<String> {
        let text = self.text();
        let lists = text.split("spec.acceptLoss: [").skip(1).filter_map(|rest| rest.split("] (or ").next());
        let entries: BTreeSet<_> = lists.flat_map(|list| list.split(", ")).map(String::from).collect();
        entries.into_iter().collect()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in:\n{}", self.text()))
    }
}

/// A background process. It is killed when dropped, and shows the end of its log if the test is failing.
pub struct Daemon {
    child: Child,
    log: PathBuf,
    lines_on_failure: usize,
}

impl Daemon {
    pub fn spawn(command: &mut Command, log: PathBuf, lines_on_failure: usize) -> Self {
        let file = OpenOptions::new().create(true).append(true).open(&log).unwrap();
        command.stdout(file.try_clone().unwrap()).stderr(file);
        let child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self { child, log, lines_on_failure }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// A figure of Linux's `/proc/PID/status`, such as `VmRSS`, or `VmHWM` for its peak.
    pub fn memory_kib(&self, figure: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        status.lines().find_map(|line| line.strip_prefix(figure)?.split_whitespace().nth(1)?.parse().ok()).unwrap()
    }

    /// Standard output and standard error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits until `ready` holds, and fails at once if the process ends first.
    #[track_caller]
    pub fn await_ready(&mut self, what: &str, mut ready: impl FnMut() -> bool) {
        eventually(what, || {
            assert!(self.is_running(), "the process ended before {what}");
            ready()
        });
    }

    /// Sends a signal by name, such as `TERM`, `STOP` or `CONT`.
    pub fn signal(&mut self, name: &str) {
        assert!(self.is_running(), "the process has already ended");
        Outcome::of(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.pid())])).succeeds();
    }

    /// Waits for the process to end, and returns its exit status.
    #[track_caller]
    pub fn wait(&mut self) -> Option<i32> {
        eventually("the process has ended", || self.child.try_wait().unwrap()).code()
    }

    /// SIGTERM. Returns the exit status.
    pub fn terminate(&mut self) -> Option<i32> {
        self.signal("TERM");
        self.wait()
    }

    /// SIGKILL.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().map(|line| &line[..line.floor_char_boundary(600)]).collect();
            let tail = lines[lines.len().saturating_sub(self.lines_on_failure)..].join("\n");
            eprintln!("--- end of {} ---\n{tail}", self.log.file_name().unwrap_or_default().display());
        }
    }
}
