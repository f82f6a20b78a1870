//! The binary's entry: parses the command line, runs a command, and gives its exit status.

mod args;
mod audit;
mod input;
mod output;
mod plan;
mod request;
mod spec_file;
mod sync;
mod usage;

use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory as _, Parser as _};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt as _;
use tracing_subscriber::util::SubscriberInitExt as _;

use self::args::{Cli, Command, Format, Plan, Run};
use self::output::{complain, say};
use crate::model::api::{self, OPERATOR};
use crate::model::finding::Result;
use crate::operator;
use crate::report::text;

/// Room for the deepest nesting that a file may have. Only what is used takes memory.
const PARSER_STACK: usize = 16 << 20;
/// They start only when needed. In an audit, each context may have one wait for its credential plugin.
const BLOCKING_THREADS: usize = 64;

pub fn main() -> ExitCode {
    crate::memory::configure();
    let command = match Cli::try_parse() {
        Ok(cli) => cli.command,
        Err(error) => return usage::report(&error).into(),
    };
    // kube and reqwest share one TLS provider.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, and is the provider that kube uses")]
    drop(rustls::crypto::ring::default_provider().install_default());
    // The work is waiting on the API server, so one thread does; each further one would cost memory.
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime =
        match builder.enable_all().max_blocking_threads(BLOCKING_THREADS).thread_stack_size(PARSER_STACK).build() {
            Ok(runtime) => runtime,
            Err(error) => {
                complain(&format!("Could not start: {error}"));
                return ExitCode::FAILURE;
            }
        };
    let status = tokio::task::LocalSet::new().block_on(&runtime, execute(command));
    runtime.shutdown_background();
    output::exit_status(status).into()
}

/// Gives the exit status.
async fn execute(command: Command) -> u8 {
    match &command {
        Command::Run(run) => log(run.common.log_level.or(Some(tracing::Level::INFO)), run.log_format),
        Command::Sync { once, .. } | Command::Plan(Plan { once, .. }) => log(once.common.log_level, Format::Text),
        Command::Audit(audit) => log(audit.log_level, Format::Text),
        Command::Crd | Command::Completions { .. } => {}
    }
    match command {
        Command::Sync { once, wait_seconds, output } => {
            return sync::sync(&once, Duration::from_secs(wait_seconds), output).await;
        }
        Command::Plan(args) => return plan::plan(&args).await,
        Command::Audit(args) => return audit::audit(&args).await,
        Command::Run(args) => {
            if let Err(error) = run(args).await {
                complain(&text::finding(&error));
                return error.reason.exit_status();
            }
        }
        Command::Crd => say(&serde_saphyr::to_string(&api::definition()).unwrap_or_default()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), OPERATOR, &mut script);
            // For bash, clap_complete spells a name with hyphens in two ways, and then matches no subcommand.
            let (in_cases, assigned) = (OPERATOR.replace('-', "__subcmd__"), OPERATOR.replace('-', "__"));
            say(&String::from_utf8_lossy(&script).replace(&in_cases, &assigned));
        }
    }
    0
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
