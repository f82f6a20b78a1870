//! Connections to API servers that have shown a CRD's last write.
//!
//! A cluster has several servers behind one address. One that has not heard of the write yet would store an object in
//! the old version again, and prune it by the old schema, with no sign of either.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use backon::Retryable as _;
use base64::Engine as _;
use futures::future::join_all;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::changed;
use crate::cluster::{ApiError, Call, Cluster, Failure};
use crate::model::backoff;
use crate::model::crd::installed::SpecRevision;
use crate::model::crd::records::LONGEST_LAG;
use crate::model::crd::{Definition, Installed, items, titled};
use crate::model::finding::{Finding, Reason, Result};
use crate::model::resource::{Metadata, Resource};
use crate::plan::Snapshot;
use crate::plan::check::{Effect, ObjectCheck};

/// How many objects are rewritten at once, each through a connection of its own.
pub const CONNECTIONS: usize = 8;
/// A server's handlers follow its cache of CRDs within this time.
pub const SWITCHING: Duration = Duration::from_millis(50);
/// A server that is paused takes the connection and never answers.
const ANSWER: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(20);
/// Below our own deadline, so that a server whose admission webhook hangs says so, and only a paused one is silent.
pub const SERVER_DEADLINE: Duration = Duration::from_secs(25);

/// What a server must show.
pub struct Expected {
    objects: Resource,
    revision: SpecRevision,
    /// Discovery's `storageVersionHash`.
    storage_hash: String,
}

impl Expected {
    /// `None` for a CRD that serves no version.
    pub fn new(def: &Definition, revision: SpecRevision) -> Option<Self> {
        let stored = def.resource(def.storage());
        let digest =
            ring::digest::digest(&ring::digest::SHA256, format!("{}/{}", stored.api_version(), def.kind).as_bytes());
        let storage_hash = base64::engine::general_purpose::STANDARD.encode(&digest.as_ref()[..8]);
        Some(Self { objects: def.objects()?, revision, storage_hash })
    }

    fn lagging(&self) -> Finding {
        let predicate =
            "has a change that an API server does not show yet, so its objects are neither checked nor rewritten";
        let remedy = "Wait for that server to catch up, or restart it";
        Finding::about(Reason::APIServerLagging, &titled(&self.objects.crd_name()), predicate, remedy)
    }
}

/// A new connection, if its server is up to date.
async fn connect(cluster: &Cluster, expected: &Expected) -> Result<Cluster> {
    let (server, name) = (cluster.pinned(), expected.objects.crd_name());
    let ask = async {
        // A server's handlers follow its cache.
        let cached = server.find::<Metadata>(&Resource::crds().get(&name).cached().metadata()).await?;
        Ok::<_, ApiError>((cached, server.find::<Value>(&expected.objects.discovery()).await?.unwrap_or_default()))
    };
    let silent = |_| Finding::new(Reason::ClusterUnavailable, "An API server does not answer", "Check the API servers");
    let (cached, discovery) = tokio::time::timeout(ANSWER, ask).await.map_err(silent)??;
    let cached = cached.map(|crd| SpecRevision::of(&crd.metadata)).filter(|cached| cached.uid == expected.revision.uid);
    if cached.as_ref().is_some_and(|cached| cached.generation > expected.revision.generation) {
        return Err(changed(&titled(&name), "while its objects were being rewritten"));
    }
    let discovered = items(&discovery["resources"]).iter().find(|one| one["name"] == expected.objects.plural);
    let has_switched =
        discovered.is_some_and(|one| one.get("storageVersionHash").is_none_or(|hash| *hash == expected.storage_hash));
    if cached.as_ref() == Some(&expected.revision) && has_switched { Ok(server) } else { Err(expected.lagging()) }
}

async fn patiently<T>(attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
    let policy = backoff::policy(Duration::from_millis(10), Duration::from_secs(1));
    let start = tokio::time::Instant::now();
    let may_pass = |finding: &Finding| {
        matches!(finding.reason, Reason::APIServerLagging | Reason::ClusterUnavailable) && start.elapsed() < PATIENCE
    };
    (|| attempt()).retry(policy).when(may_pass).await
}

pub async fn one_up_to_date(cluster: &Cluster, expected: &Expected) -> Result<Cluster> {
    patiently(async || connect(cluster, expected).await).await
}

/// Waits until every server knows the CRDs whose objects are to be checked for a loss. One that lags prunes what it
/// reads by the old schema, and so would hide the very value that is in danger.
pub async fn await_schemas(cluster: &Cluster, snapshot: &Snapshot, checks: &[Rc<ObjectCheck>]) -> Result<()> {
    let is_checked = |live: &Installed| {
        let mut of_crd = checks.iter().filter(|check| check.resource.crd_name() == live.def.name);
        of_crd.any(|check| matches!(check.effect, Effect::GuardWrite | Effect::BlockMigration))
    };
    for live in snapshot.installed.values().filter(|live| is_checked(live)) {
        if live.versions_age(snapshot.now) < LONGEST_LAG
            && live.condition("Established", "True").is_some()
            && let Some(expected) = Expected::new(&live.def, live.spec_revision())
        {
            Servers::all_up_to_date(cluster, expected).await?;
        }
    }
    Ok(())
}

pub struct Servers<'a> {
    cluster: &'a Cluster,
    expected: Expected,
    idle: RefCell<Vec<Cluster>>,
}

impl<'a> Servers<'a> {
    /// Waits until no new connection meets a server that lags. A balancer may spread the requests of one connection
    /// too, and others write through that server meanwhile, so avoiding it would not be enough.
    pub async fn all_up_to_date(cluster: &'a Cluster, expected: Expected) -> Result<Self> {
        let connect_all = async || {
            let (mut connections, mut unanswered) = (Vec::new(), None);
            for answer in join_all((0..CONNECTIONS).map(|_| connect(cluster, &expected))).await {
                match answer {
                    Ok(connection) => connections.push(connection),
                    Err(finding) if finding.reason == Reason::ClusterUnavailable => unanswered = Some(finding),
                    Err(finding) => return Err(finding),
                }
            }
            match unanswered {
                Some(finding) if connections.is_empty() => Err(finding),
                _ => Ok(connections),
            }
        };
        let idle = RefCell::new(patiently(connect_all).await?);
        Ok(Self { cluster, expected, idle })
    }

    /// The outer error says that no server could be asked, and the inner one that it refused.
    pub async fn read<T: DeserializeOwned>(&self, call: &Call) -> Result<Result<T, ApiError>> {
        const CONNECTIONS_TRIED: usize = CONNECTIONS + 3;
        let mut tries = 0;
        loop {
            let idle = self.idle.borrow_mut().pop();
            let server = match idle {
                Some(server) => server,
                None => one_up_to_date(self.cluster, &self.expected).await?,
            };
            let start = tokio::time::Instant::now();
            tries += 1;
            match server.read(call).await {
                // At its deadline, a server sometimes hangs up instead of saying so.
                Err(mut error)
                    if error.failure == Failure::Unanswered
                        && start.elapsed().checked_sub(SERVER_DEADLINE).is_some_and(|late| late.as_secs() < 3) =>
                {
                    error.message = "the API server gave up on it, as it does when an admission webhook hangs".into();
                    return Ok(Err(error));
                }
                // A connection that has ended fails at once, and the others may have ended with it.
                Err(error) if error.failure == Failure::Unanswered => {
                    if tries == CONNECTIONS_TRIED || start.elapsed() > PATIENCE {
                        return Err(error.into());
                    }
                }
                answer => {
                    self.idle.borrow_mut().push(server);
                    return Ok(answer);
                }
            }
        }
    }
}
