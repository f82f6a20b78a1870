//! `audit`: reads the contexts side by side, so that none holds up another.

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Duration;

use futures::future::join_all;
use indicatif::{ProgressBar, ProgressStyle};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::args::{self, Format};
use super::output::{complain, say, say_json};
use crate::cluster::{Cluster, ConnectOptions};
use crate::model::command::Commands;
use crate::model::finding::{Finding, Reason, Result, add_new};
use crate::reconcile::Settings;
use crate::reconcile::audit::Auditor;
use crate::report::audit::{Audit, ClusterAudit};
use crate::report::{audit_text, text};
use crate::source::{SharedCaches, SourceOptions};

/// For a login and the first answer, unless an eighth of `--timeout-seconds` is more.
const FIRST_ANSWER: Duration = Duration::from_secs(15);
/// A credential plugin may be a large program.
const LOGINS_AT_ONCE: usize = 8;
/// Each cluster that is being read takes memory.
const CLUSTERS_AT_ONCE: usize = 3;
const TURN: Duration = Duration::from_secs(5);

struct Places {
    logins: Semaphore,
    reads: Semaphore,
}

pub async fn audit(args: &args::Audit) -> u8 {
    match (of_all_contexts(args).await, args.output) {
        (Ok(audit), format) => {
            if format == Format::Json {
                say_json(&audit)
            } else {
                say(&audit_text::audit(&audit))
            }
            audit.exit_status()
        }
        (Err(cause), format) => {
            if format == Format::Json {
                say_json(&Audit::failed(&cause));
            }
            complain(&text::finding(&cause));
            cause.reason.exit_status()
        }
    }
}

async fn of_all_contexts(args: &args::Audit) -> Result<Audit> {
    let source = SourceOptions { shared_caches: Some(SharedCaches::default()), ..args.source.options(None)? };
    let settings = Settings { source, settle: Duration::ZERO };
    let places = Places { logins: Semaphore::new(LOGINS_AT_ONCE), reads: Semaphore::new(CLUSTERS_AT_ONCE) };
    let contexts = contexts(args)?;
    // It draws itself only on a terminal.
    let style = ProgressStyle::with_template("Reading clusters {wide_bar} {pos}/{len} {elapsed}");
    let bar = ProgressBar::new(contexts.len() as u64).with_style(style.unwrap_or(ProgressStyle::default_bar()));
    bar.enable_steady_tick(Duration::from_millis(250));
    bar.tick();

    let clusters = join_all(contexts.into_iter().map(async |context| {
        let result = RefCell::new(ClusterAudit { context, ..ClusterAudit::default() });
        let error = of_context(args, &settings, &places, &result).await.err();
        bar.inc(1);
        ClusterAudit { error: error.map(|error| error.to_string()), ..result.into_inner() }
    }))
    .await;
    bar.finish_and_clear();
    Ok(Audit::of(clusters))
}

fn contexts(args: &args::Audit) -> Result<Vec<Option<String>>> {
    let known = ConnectOptions { kubeconfig: args.kubeconfig.clone(), ..ConnectOptions::default() }.contexts();
    let named = match known {
        Ok((all, _)) if args.all_contexts && all.is_empty() => {
            return Err(Finding::new(
                Reason::ClusterUnavailable,
                "The kubeconfig has no context",
                "Check --kubeconfig and KUBECONFIG",
            ));
        }
        _ if args.all_contexts => known?.0,
        // In a Pod there is no kubeconfig, and no need for one.
        _ if args.context.is_empty() => return Ok(vec![known.ok().and_then(|(_, current)| current)]),
        _ => args.context.clone(),
    };
    let mut contexts = Vec::new();
    add_new(&mut contexts, named.into_iter().map(Some));
    Ok(contexts)
}

async fn of_context(
    args: &args::Audit,
    settings: &Settings,
    places: &Places,
    result: &RefCell<ClusterAudit>,
) -> Result<()> {
    let (context, limit) = (result.borrow().context.clone(), Duration::from_secs(args.timeout_seconds));
    let commands = commands(args, context.as_ref());
    let options = ConnectOptions { kubeconfig: args.kubeconfig.clone(), context, namespace: None };
    let patience = limit.min(FIRST_ANSWER).max(limit / 8);
    let remedy = "Check the way to it and its login, or raise --timeout-seconds";
    let cluster =
        in_turn(&places.logins, within(patience, "did not answer", remedy, Cluster::connect(options))).await?;
    let minor_version =
        within(patience, "did not answer", remedy, async { Ok(cluster.minor_version().await?) }).await?;
    result.borrow_mut().minor_version = minor_version;
    result.borrow_mut().kubernetes_version = Some(format!("1.{minor_version}"));

    let auditor = Auditor { cluster, settings, to: args.to.as_ref(), commands, patience: limit / 2, result };
    in_turn(&places.reads, within(limit, "was not read to the end", "Raise --timeout-seconds", auditor.run())).await
}

/// The commands that are offered reach the cluster and the source as the audit did.
fn commands(args: &args::Audit, context: Option<&String>) -> Commands {
    let flag = |name: &str, file: &Option<PathBuf>| -> Vec<String> {
        file.iter().flat_map(|file| [name.into(), file.display().to_string()]).collect()
    };
    let context = context.into_iter().flat_map(|name| ["--context".into(), name.clone()]).collect();
    Commands {
        cluster_flags: [flag("--kubeconfig", &args.kubeconfig), context].concat(),
        source_flags: [
            flag("--ca-file", &args.source.ca_file),
            flag("--registry-config", &args.source.registry_config),
        ]
        .concat(),
    }
}

/// Waits for a place. Work that is slow gives it up after [`TURN`], and goes on.
async fn in_turn<T>(places: &Semaphore, work: impl Future<Output = T>) -> T {
    let place = places.acquire().await;
    let give_way = async {
        sleep(TURN).await;
        drop(place);
        std::future::pending().await
    };
    tokio::select! {
        done = work => done,
        never = give_way => never,
    }
}

async fn within<T>(limit: Duration, failure: &str, remedy: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    let too_slow =
        |_| Finding::new(Reason::ClusterUnavailable, format!("The cluster {failure} in {} s", limit.as_secs()), remedy);
    timeout(limit, Box::pin(work)).await.map_err(too_slow)?
}
