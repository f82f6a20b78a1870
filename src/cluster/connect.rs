//! Finds the cluster as kubectl does, and builds the client for it.

use std::path::PathBuf;
use std::time::Duration;

use http::header;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt as _;
use kube::client::retry::RetryPolicy;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tower::BoxError;

use super::Cluster;
use crate::model::api::USER_AGENT;
use crate::model::finding::{Finding, Reason, Result, causes};

/// A burst of requests opens a connection each, and every connection keeps its buffers.
const IDLE_CONNECTION: Duration = Duration::from_secs(10);
const CONNECTION_BUFFER: usize = 64 << 10;

impl Cluster {
    /// No request is made yet.
    pub async fn connect(
        kubeconfig: Option<PathBuf>,
        context: Option<String>,
        namespace: Option<String>,
    ) -> Result<Self> {
        let connect = async || -> Result<Self, BoxError> {
            let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
            let mut config = match kubeconfig {
                Some(path) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
                None if options.context.is_some() => Config::from_kubeconfig(&options).await?,
                None => Config::infer().await?,
            };
            config.headers.push((header::USER_AGENT, header::HeaderValue::from_static(USER_AGENT)));
            let namespace = namespace.unwrap_or_else(|| config.default_namespace.clone());
            let client = if config.proxy_url.is_some() { Client::try_from(config)? } else { direct(&config)? };
            Ok(Self { client, namespace })
        };
        connect().await.map_err(|error| {
            let remedy = "Point --kubeconfig or KUBECONFIG at a working kubeconfig, and check --context";
            // Further lines quote the kubeconfig, tokens included.
            let cause = causes(&*error).lines().next().unwrap_or_default().to_owned();
            Finding::new(Reason::ClusterUnavailable, format!("No cluster to connect to: {cause}"), remedy)
        })
    }
}

/// kube's own client leaves Nagle's algorithm on, which stalls each new connection and each large body for 40 ms.
fn direct(config: &Config) -> kube::Result<Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_CONNECTION)
        .http1_max_buf_size(CONNECTION_BUFFER)
        .build(config.rustls_https_connector_with_connector(tcp)?);
    let service = tower::ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .retry(RetryPolicy::server_retry())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, &config.default_namespace))
}
