//! What a server asks for in `WWW-Authenticate`: a password, or a token from the service that it names.

use std::time::Duration;

use url::Url;

use super::login::{Authorization, Login, jwt_lifetime};
use crate::model::api::OPERATOR;
use crate::source::http::{Http, Request, may_lead_to};
use crate::source::{Result, SourceError};

/// What the token protocol says to assume of a token that states no lifetime.
const DEFAULT_TOKEN_LIFETIME: Duration = Duration::from_secs(60);

pub enum Challenge {
    Basic,
    Bearer(TokenService),
}

pub struct TokenService {
    realm: Url,
    service: Option<String>,
    scope: String,
}

impl Challenge {
    pub fn parse(headers: &[String], repository: &Url) -> Result<Self> {
        let mut challenges = headers.iter().filter_map(|header| http_auth::parse_challenges(header).ok()).flatten();
        let Some(bearer) = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer")) else {
            return Ok(Self::Basic);
        };
        let parameter = |name: &str| {
            let (_, value) = bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
            Some(value.to_unescaped())
        };
        let realm = parameter("realm").and_then(|realm| Url::parse(&realm).ok());
        let Some(realm) = realm.filter(|realm| may_lead_to(repository, realm)) else {
            return Err(SourceError::Credentials {
                name: format!("The token service of {}", repository.authority()),
                cause: "has no https address".into(),
                remedy: "Check the registry's authentication settings",
            });
        };
        let pull = || format!("repository:{}:pull", repository.path().trim_start_matches('/'));
        let scope = parameter("scope").unwrap_or_else(pull);
        Ok(Self::Bearer(TokenService { realm, service: parameter("service"), scope }))
    }

    /// Whether a login would go to another host than that of `url`.
    pub fn leads_away_from(&self, url: &Url) -> bool {
        matches!(self, Self::Bearer(service) if service.realm.origin() != url.origin())
    }

    /// `None` if the challenge cannot be met with that login, or without one.
    pub async fn answer(&self, http: &Http, login: Option<Login>) -> Result<Option<Authorization>> {
        match (self, login) {
            (Self::Bearer(service), login) => service.token(http, login).await.map(Some),
            (Self::Basic, Some(Login::Password { encoded, lifetime })) => {
                Ok(Authorization::new("Basic", &encoded, lifetime))
            }
            (Self::Basic, _) => Ok(None),
        }
    }
}

impl TokenService {
    async fn token(&self, http: &Http, login: Option<Login>) -> Result<Authorization> {
        let request = self.request(login).accept("application/json");
        let grant = http.send(&request).await?.body.into_json();
        let mut tokens = [&grant["token"], &grant["access_token"]].into_iter().filter_map(|token| token.as_str());
        let authorization = tokens.find(|token| !token.is_empty()).and_then(|token| {
            let stated = grant["expires_in"].as_u64().map(Duration::from_secs).or_else(|| jwt_lifetime(token));
            Authorization::new("Bearer", token, stated.unwrap_or(DEFAULT_TOKEN_LIFETIME))
        });
        authorization.ok_or_else(|| request.protocol_error("gave no token"))
    }

    fn request(&self, login: Option<Login>) -> Request {
        let mut fields = Vec::from_iter(self.service.as_deref().map(|service| ("service", service)));
        fields.push(("scope", &self.scope));
        if let Some(Login::RefreshToken(token)) = &login {
            fields.extend([("grant_type", "refresh_token"), ("refresh_token", token), ("client_id", OPERATOR)]);
            return Request::post_form(self.realm.clone(), &fields);
        }
        let mut request = Request::get(self.realm.clone());
        request.url.query_pairs_mut().extend_pairs(fields);
        if let Some(Login::Password { encoded, lifetime }) = login
            && let Some(basic) = Authorization::new("Basic", &encoded, lifetime)
        {
            return request.authorized(&basic.header);
        }
        request
    }
}
