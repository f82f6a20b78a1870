//! Authorization that renews itself: when its lifetime is nearly over, and whenever the server refuses it.

mod aws;
mod azure;
mod challenge;
mod docker_config;
mod environment;
mod helper;
mod login;
mod provider;

use std::cell::RefCell;

use challenge::Challenge;
use login::Authorization;
use provider::Provider;
pub use provider::PullSecret;
use reqwest::StatusCode;
use url::{Origin, Url};

use super::error::GIVE_A_LOGIN;
use super::http::{ErrorResponse, Http, Request, Response, patiently};
use super::{Result, SourceError, SourceOptions};

/// Sends the requests of one source, with whatever login its host takes.
pub struct Authorizer {
    pub http: Http,
    /// `None` for a web server, which has no token service.
    repository: Option<Url>,
    /// In the order in which they are tried. Anonymous access comes last.
    providers: Vec<Provider>,
    kept: RefCell<Option<(Origin, Authorization)>>,
}

impl Authorizer {
    pub fn registry(repository: &Url, options: &SourceOptions, pull_secret: Option<PullSecret>) -> Self {
        let mut providers = match Provider::configured(options, pull_secret) {
            Some(configured) => vec![configured],
            None => Provider::of_user(),
        };
        providers.extend(Provider::of_cloud(repository));
        Self::new(options, Some(repository.clone()), providers)
    }

    pub fn web(options: &SourceOptions, pull_secret: Option<PullSecret>) -> Self {
        Self::new(options, None, Provider::configured(options, pull_secret).into_iter().collect())
    }

    fn new(options: &SourceOptions, repository: Option<Url>, providers: Vec<Provider>) -> Self {
        Self { http: Http::new(options.ca_file.clone()), repository, providers, kept: RefCell::default() }
    }

    pub async fn send(&self, request: &Request) -> Result<Response> {
        // An authorization can expire during the wait for a rate limit, so each try settles its own.
        let result = patiently(|| self.send_once(request)).await;
        // Even a server error may be about the authorization, so the next request starts afresh.
        if error_response(&result).is_some_and(|response| response.status.is_server_error()) {
            self.kept.take();
        }
        result
    }

    async fn send_once(&self, request: &Request) -> Result<Response> {
        if let Some(kept) = self.kept_for(&request.url) {
            let result = self.http.send_once(&request.authorized(&kept.header)).await;
            if !is_refused(&result) {
                return result;
            }
        }
        // Not every refusal comes with a challenge, but the answer to a request without authorization does.
        let result = self.http.send_once(request).await;
        match error_response(&result) {
            Some(response) if response.status == StatusCode::UNAUTHORIZED && !response.target.redirected => {
                self.log_in(request, response).await
            }
            _ => result,
        }
    }

    fn kept_for(&self, url: &Url) -> Option<Authorization> {
        let (origin, authorization) = self.kept.borrow().clone()?;
        (origin == url.origin() && authorization.is_fresh()).then_some(authorization)
    }

    /// Sends the request with each login in turn, and then with none. If all fail, the first error is the one to fix.
    async fn log_in(&self, request: &Request, unauthorized: &ErrorResponse) -> Result<Response> {
        let challenge = match &self.repository {
            Some(repository) => Challenge::parse(&unauthorized.challenges, repository)?,
            None => Challenge::Basic,
        };
        let mut first_error = None;
        for provider in &self.providers {
            let error = match self.authorize(provider, &challenge, request).await {
                Ok(None) => continue,
                Ok(Some(authorization)) => match self.send_with(authorization, request).await {
                    Err(SourceError::Response(response)) if response.is_refusal() => SourceError::Response(response),
                    result => return result,
                },
                Err(error) => error,
            };
            if provider.must_work() && !matches!(error, SourceError::Helper { .. }) {
                return Err(provider.explain(error));
            }
            let error = provider.explain(error);
            tracing::debug!("Trying another login: {error}");
            first_error.get_or_insert(error);
        }
        let result = match challenge.answer(&self.http, None).await {
            Ok(Some(authorization)) => self.send_with(authorization, request).await,
            Ok(None) => Err(SourceError::Response(Box::new(unauthorized.clone()))),
            Err(error) => return Err(first_error.unwrap_or_else(|| anonymous_failure(error))),
        };
        match first_error {
            Some(error) if is_refused(&result) => Err(error),
            _ => result,
        }
    }

    /// `None` if the provider has no login for this server.
    async fn authorize(
        &self,
        provider: &Provider,
        challenge: &Challenge,
        request: &Request,
    ) -> Result<Option<Authorization>> {
        if provider.is_cloud() && challenge.leads_away_from(&request.url) {
            return Err(request.protocol_error("names a token service on another host"));
        }
        match provider.login(&self.http, self.repository.as_ref().unwrap_or(&request.url)).await? {
            Some(login) => challenge.answer(&self.http, Some(login)).await,
            None => Ok(None),
        }
    }

    /// Sends the request with a new authorization, and keeps that unless it is refused.
    async fn send_with(&self, authorization: Authorization, request: &Request) -> Result<Response> {
        let result = self.http.send_once(&request.authorized(&authorization.header)).await;
        if !is_refused(&result) {
            self.kept.replace(Some((request.url.origin(), authorization)));
        }
        result
    }
}

fn error_response(result: &Result<Response>) -> Option<&ErrorResponse> {
    result.as_ref().err()?.response()
}

fn is_refused(result: &Result<Response>) -> bool {
    error_response(result).is_some_and(ErrorResponse::is_refusal)
}

fn anonymous_failure(cause: SourceError) -> SourceError {
    SourceError::Login { login: "Anonymous access".into(), cause: Box::new(cause), remedy: GIVE_A_LOGIN }
}
