//! Leader election on a Lease.
//!
//! No clock is compared with another: a waiting replica counts from when it saw the Lease change, and the
//! leader gives up a third of the Lease's time before that count can end, even if it cannot reach the API server.

use std::time::Duration;

use futures::StreamExt as _;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::watches;
use crate::cluster::{ApiError, Cluster, Failure, Resource};
use crate::model::api::OPERATOR;
use crate::model::finding::Finding;

const RETRY: Duration = Duration::from_secs(1);

/// A name for a replica that is not a Pod.
pub fn unique_identity() -> String {
    use std::hash::BuildHasher as _;
    format!("{OPERATOR}-{:016x}", std::hash::RandomState::new().hash_one(std::process::id()))
}

pub struct Election {
    cluster: Cluster,
    identity: String,
    duration: Duration,
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

impl Election {
    pub fn new(cluster: Cluster, identity: String, duration: Duration) -> Self {
        Self { cluster, identity, duration }
    }

    /// Waits to become the leader. The future that it gives keeps the Lease, and ends when the Lease is lost.
    pub async fn win(&self) -> impl Future<Output = ()> {
        let api = Api::<Lease>::namespaced(self.cluster.client.clone(), &self.cluster.namespace);
        let mut changes =
            std::pin::pin!(watches::events(api, watches::config().fields(&format!("metadata.name={OPERATOR}"))));
        let mut seen: Option<(Lease, Instant)> = None;
        loop {
            let start = Instant::now();
            let wait = match timeout(self.duration / 2, self.contend(&mut seen)).await {
                Ok(Ok(None)) => {
                    tracing::info!("Leading");
                    return self.keep(start);
                }
                Ok(Ok(Some(expiry))) => expiry,
                Ok(Err(error)) if error.failure != Failure::Conflict => {
                    tracing::warn!("{}", Finding::from(error));
                    Instant::now() + RETRY
                }
                _ => Instant::now() + RETRY,
            };
            drop(timeout_at(wait, changes.next()).await);
        }
    }

    /// Takes the Lease if it is free, and otherwise says when it will be.
    async fn contend(&self, seen: &mut Option<(Lease, Instant)>) -> Result<Option<Instant>, ApiError> {
        let lease = self.read().await?;
        if let Some(lease) = lease.as_ref().filter(|lease| holder(lease).is_some_and(|holder| holder != self.identity))
        {
            if seen.is_none() {
                tracing::info!(leader = holder(lease), "Waiting for the Lease");
            }
            seen.take_if(|(before, _)| before.spec != lease.spec);
            let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds?.try_into().ok());
            let expiry = seen.get_or_insert((lease.clone(), Instant::now())).1
                + seconds.map_or(self.duration, Duration::from_secs);
            if Instant::now() < expiry {
                return Ok(Some(expiry));
            }
        }
        self.write(lease, true).await.map(|()| None)
    }

    async fn keep(&self, mut renewed: Instant) {
        loop {
            let renew = async {
                sleep(self.duration / 5).await;
                loop {
                    let start = Instant::now();
                    match timeout(self.duration / 5, self.write_if_ours(true)).await {
                        Ok(Ok(still_ours)) => return still_ours.then_some(start),
                        Ok(Err(error)) => tracing::warn!("{}", Finding::from(error)),
                        Err(_) => continue,
                    }
                    sleep(self.duration / 15).await;
                }
            };
            tokio::select! {
                biased;
                () = tokio::time::sleep_until(renewed + self.duration * 2 / 3) => return,
                start = renew => match start {
                    Some(start) => renewed = start,
                    None => return,
                }
            }
        }
    }

    /// Frees the Lease, so that the next leader need not wait it out.
    pub async fn resign(&self) {
        if matches!(timeout(3 * RETRY, self.write_if_ours(false)).await, Ok(Ok(true))) {
            tracing::info!("Released the Lease");
        }
    }

    async fn read(&self) -> Result<Option<Lease>, ApiError> {
        self.cluster.find(&Resource::of::<Lease>().get(OPERATOR).within(Some(&self.cluster.namespace))).await
    }

    async fn write_if_ours(&self, hold: bool) -> Result<bool, ApiError> {
        match self.read().await?.filter(|lease| holder(lease) == Some(&self.identity)) {
            Some(lease) => self.write(Some(lease), hold).await.map(|()| true),
            None => Ok(false),
        }
    }

    /// Writes on condition that the Lease is still the one that was read.
    async fn write(&self, before: Option<Lease>, hold: bool) -> Result<(), ApiError> {
        let (exists, mut lease) = (before.is_some(), before.unwrap_or_default());
        let (changes_hands, now) = (holder(&lease) != Some(&self.identity), Some(MicroTime(Timestamp::now())));
        let old = lease.spec.take().unwrap_or_default();
        lease.metadata.name = Some(OPERATOR.into());
        lease.spec = Some(LeaseSpec {
            holder_identity: hold.then(|| self.identity.clone()),
            lease_duration_seconds: self.duration.as_secs().try_into().ok(),
            acquire_time: if changes_hands { now.clone() } else { old.acquire_time },
            renew_time: now,
            lease_transitions: Some(old.lease_transitions.unwrap_or_default() + i32::from(changes_hands && exists)),
            ..LeaseSpec::default()
        });
        let leases = Resource::of::<Lease>();
        let call = if exists { leases.update(OPERATOR, &json!(lease)) } else { leases.create(&json!(lease)) };
        self.cluster.send(&call.within(Some(&self.cluster.namespace))).await
    }
}
