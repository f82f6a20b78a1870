//! Finds the cluster as kubectl does, and builds the clients for it.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::header;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt as _;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tower::{BoxError, Layer as _, ServiceExt as _};

use super::budget::Budget;
use super::{Cluster, RETRIES, pages};
use crate::model::api::USER_AGENT;
use crate::model::finding::{Finding, Reason, Result, causes};

/// A burst of requests opens a connection each, and every connection keeps its buffers.
const IDLE_CONNECTION: Duration = Duration::from_secs(10);
const CONNECTION_BUFFER: usize = 64 << 10;
/// A parsed or compiled schema takes about ten times its size as JSON.
const SCHEMA_BYTES: usize = 2 << 20;
const PAGE_BYTES: usize = 5 * pages::MAX_BYTES;

pub(super) type ClientFactory = Rc<dyn Fn() -> Client>;

#[derive(Clone, Debug, Default)]
pub struct ConnectOptions {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub namespace: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Connections {
    Any,
    OnlyOne,
}

impl ConnectOptions {
    /// The names of the kubeconfig's contexts, and that of the current one.
    pub fn contexts(&self) -> Result<(Vec<String>, Option<String>)> {
        let read = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let Kubeconfig { contexts, current_context, .. } = read.map_err(|error| no_cluster(&error))?;
        Ok((contexts.into_iter().map(|context| context.name).collect(), current_context))
    }
}

fn no_cluster(error: &(dyn std::error::Error + 'static)) -> Finding {
    let remedy = "Point --kubeconfig or KUBECONFIG at a working kubeconfig, and check --context";
    // Further lines quote the kubeconfig, tokens included.
    let cause = causes(error).lines().next().unwrap_or_default().to_owned();
    Finding::new(Reason::ClusterUnavailable, format!("No cluster to connect to: {cause}"), remedy)
}

impl Cluster {
    /// No request is made yet.
    pub async fn connect(options: ConnectOptions) -> Result<Self> {
        Self::try_connect(options).await.map_err(|error| no_cluster(&*error))
    }

    async fn try_connect(ConnectOptions { kubeconfig, context, namespace }: ConnectOptions) -> Result<Self, BoxError> {
        let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
        let mut config = match kubeconfig {
            Some(path) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            None if options.context.is_some() => Config::from_kubeconfig(&options).await?,
            None => Config::infer().await?,
        };
        config.headers.push((header::USER_AGENT, header::HeaderValue::from_static(USER_AGENT)));
        let namespace = namespace.unwrap_or_else(|| config.default_namespace.clone());
        // Making a client may run a credential plugin, which must not hold up the work on other clusters.
        let (client, pinned_client): (Client, ClientFactory) = if config.proxy_url.is_some() {
            // kube's own client knows proxies. It reconnects by itself, so through a proxy nothing is pinned.
            let client = tokio::task::spawn_blocking(|| Client::try_from(config)).await??;
            (client.clone(), Rc::new(move || client.clone()))
        } else {
            let build = tokio::task::spawn_blocking(move || direct_clients(&config)).await??;
            (build(Connections::Any), Rc::new(move || build(Connections::OnlyOne)))
        };
        Ok(Self {
            client,
            namespace,
            schema_budget: Budget::of(SCHEMA_BYTES),
            page_budget: Budget::of(PAGE_BYTES),
            retries: RETRIES,
            clock: Rc::default(),
            pinned_client,
        })
    }
}

/// kube's own client leaves Nagle's algorithm on, which stalls each new connection and each large body for 40 ms.
///
/// All clients share one TLS configuration and one login, since making either may run a credential plugin.
fn direct_clients(config: &Config) -> kube::Result<impl Fn(Connections) -> Client + use<>> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    let tls = config.rustls_https_connector_with_connector(tcp)?;
    let (base_uri, headers) = (config.base_uri_layer(), config.extra_headers_layer()?);
    let (login, namespace) = (config.auth_layer()?, config.default_namespace.clone());

    Ok(move |connections| {
        let (tls, has_connected) = (tls.clone(), Arc::new(AtomicBool::new(false)));
        let connector = tower::service_fn(move |address: http::Uri| {
            let is_used_up = has_connected.swap(true, Ordering::Relaxed) && connections == Connections::OnlyOne;
            let connecting = tls.clone().oneshot(address);
            Box::pin(async move { if is_used_up { Err("the connection has ended".into()) } else { connecting.await } })
        });
        let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_CONNECTION)
            .http1_max_buf_size(CONNECTION_BUFFER)
            .build(connector);
        let service = base_uri.layer(headers.layer(http.map_err(BoxError::from)));
        match &login {
            Some(login) => Client::new(login.layer(service), &namespace),
            None => Client::new(service, &namespace),
        }
    })
}
