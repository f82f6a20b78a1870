//! What a catalog remembers and what it asks again, seen from the server.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use karpenter_crd_operator::model::finding::{Finding, Reason};
use karpenter_crd_operator::model::version::Version;
use karpenter_crd_operator::source::{Catalog, Location, Priority, SourceError, SourceOptions};
use support::*;

use crate::HOUR;

/// The samples at a web address.
struct Site {
    catalog: Catalog,
    /// The status of every answer, unless it is 0.
    failure: Arc<AtomicU16>,
    requests: Arc<AtomicUsize>,
    _server: Server,
}

impl Site {
    fn start() -> Self {
        let (failure, requests) = (Arc::<AtomicU16>::default(), Arc::<AtomicUsize>::default());
        let server = Server::start(None, {
            let (failure, requests) = (failure.clone(), requests.clone());
            move |request| {
                requests.fetch_add(1, Ordering::SeqCst);
                let (samples, version) = (Releases::samples(), request.path().trim_start_matches("/v"));
                match failure.load(Ordering::SeqCst) {
                    0 if samples.versions().contains(&version.into()) => {
                        Response::new(200, manifest_of(&samples, version))
                    }
                    0 => Response::new(404, ""),
                    status => Response::new(status, ""),
                }
            }
        });
        // Building a client installs the TLS provider, as the binary does. A blocking one needs a thread of its own.
        std::thread::spawn(|| drop(http_client(None))).join().unwrap();
        let location = Location::parse(&format!("http://{}/v{{version}}", server.address), None).unwrap();
        let catalog = Catalog::new(location, &SourceOptions::default(), None);
        Self { catalog, failure, requests, _server: server }
    }

    fn fail_with(&self, status: u16) {
        self.failure.store(status, Ordering::SeqCst);
    }

    fn new_requests(&self) -> usize {
        self.requests.swap(0, Ordering::SeqCst)
    }
}

fn version(minor: u64) -> Version {
    Version::new(1, minor, 0)
}

fn reason<T: std::fmt::Debug>(result: Result<T, SourceError>) -> Reason {
    Finding::from(result.unwrap_err()).reason
}

#[tokio::test]
async fn a_release_is_fetched_once_and_checked_each_time() {
    let (site, wanted, absent) = (Site::start(), version(8), version(5));
    let catalog = &site.catalog;
    let (first, second) = tokio::join!(catalog.current(&wanted), catalog.release(&wanted, Priority::Ahead));
    assert_eq!((first.unwrap().version.minor, second.unwrap().version.minor, site.new_requests()), (8, 8, 1));

    for (priority, requests) in [(Priority::Ahead, 1), (Priority::Ahead, 0), (Priority::Needed, 1)] {
        assert_eq!(reason(catalog.release(&absent, priority).await), Reason::ReleaseNotFound);
        assert_eq!(site.new_requests(), requests, "{priority:?}");
    }

    catalog.check(&wanted).await.unwrap();
    site.fail_with(403);
    assert_eq!(reason(catalog.check(&wanted).await), Reason::SourceUnauthorized);
    catalog.current(&wanted).await.unwrap();
    assert_eq!(site.new_requests(), 2);
}

#[tokio::test]
async fn a_listing_is_not_waited_for_and_its_refusal_is_remembered() {
    let (site, start) = (Site::start(), version(7));
    let list = async |max_age| site.catalog.versions(&start, max_age, Priority::Needed).await;

    site.fail_with(429);
    let started = Instant::now();
    assert!(list(HOUR).await.unwrap_err().is_transient());
    assert!(started.elapsed() < seconds(10));

    site.fail_with(405);
    assert!(!list(HOUR).await.unwrap_err().is_transient());
    site.fail_with(0);
    site.new_requests();
    assert!(list(HOUR).await.is_err());
    assert_eq!(site.new_requests(), 0);

    let listed = site.catalog.versions(&start, Duration::ZERO, Priority::Ahead).await.unwrap();
    assert_eq!(Vec::from_iter(listed.iter().cloned()), [7, 8, 9].map(version));
    site.fail_with(503);
    assert_eq!(list(Duration::from_nanos(1)).await.unwrap(), listed, "the older listing did not stand in");
}
