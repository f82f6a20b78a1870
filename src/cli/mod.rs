//! The binary's entry: parses the command line, runs a command, and gives its exit status.

mod args;
mod once;
mod request;
mod spec_file;

use std::io::Write as _;
use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory as _, Parser as _};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt as _;
use tracing_subscriber::util::SubscriberInitExt as _;

use self::args::{Cli, Command, Format, Run};
use crate::model::api::{self, OPERATOR};
use crate::model::finding::{Reason, Result};
use crate::operator;
use crate::report::text;

/// Room for the deepest nesting that a file may have. Only what is used takes memory.
const PARSER_STACK: usize = 16 << 20;

pub fn main() -> ExitCode {
    crate::memory::configure();
    let command = Cli::parse().command;
    // kube and reqwest share one TLS provider.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, and is the provider that kube uses")]
    drop(rustls::crypto::ring::default_provider().install_default());
    // The work is waiting on the API server, so one thread does; each further one would cost memory.
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = match builder.enable_all().max_blocking_threads(8).thread_stack_size(PARSER_STACK).build() {
        Ok(runtime) => runtime,
        Err(error) => {
            complain(&format!("Could not start: {error}"));
            return ExitCode::FAILURE;
        }
    };
    let result = tokio::task::LocalSet::new().block_on(&runtime, execute(command));
    runtime.shutdown_background();
    let reason = result.unwrap_or_else(|error| {
        complain(&text::problem(&error));
        error.reason
    });
    reason.exit_status().into()
}

async fn execute(command: Command) -> Result<Reason> {
    match &command {
        Command::Run(run) => log(run.common.log_level.or(Some(tracing::Level::INFO)), run.log_format),
        Command::Sync { once, .. } | Command::Plan { once, .. } => log(once.common.log_level, Format::Text),
        Command::Crd | Command::Completions { .. } => {}
    }
    match command {
        Command::Sync { once, wait_seconds } => return once::sync(&once, Duration::from_secs(wait_seconds)).await,
        Command::Plan { once, output } => return once::plan(&once, output).await,
        Command::Run(args) => run(args).await?,
        Command::Crd => say(&serde_saphyr::to_string(&api::definition()).unwrap_or_default()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), OPERATOR, &mut script);
            // For bash, clap_complete spells a name with hyphens in two ways, and then matches no subcommand.
            let (in_cases, assigned) = (OPERATOR.replace('-', "__subcmd__"), OPERATOR.replace('-', "__"));
            say(&String::from_utf8_lossy(&script).replace(&in_cases, &assigned));
        }
    }
    Ok(Reason::InSync)
}

fn log(level: Option<tracing::Level>, format: Format) {
    let Some(level) = level else { return };
    // Only our own lines are logged: those of HTTP libraries can hold addresses with signatures in them.
    let logs = tracing_subscriber::registry().with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level));
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    match format {
        Format::Text => logs.with(lines).init(),
        Format::Json => logs.with(lines.json().flatten_event(true).with_span_list(false)).init(),
    }
}

async fn run(args: Run) -> Result<()> {
    let (settings, cluster) = (args.common.settings(None)?, args.common.connect().await?);
    let options = operator::Options {
        listen: args.listen,
        default_sync: !args.no_default_crdsync,
        lease: (!args.no_leader_election).then(|| Duration::from_secs(args.lease_seconds)),
        resync: Duration::from_secs(args.resync_seconds),
    };
    operator::run(cluster, settings, options).await
}

/// A reader that has gone, as after `| head`, must not stop a migration.
fn say(text: &str) {
    drop(anstream::stdout().write_all(text.as_bytes()));
}

fn complain(text: &str) {
    drop(writeln!(anstream::stderr(), "{text}"));
}
