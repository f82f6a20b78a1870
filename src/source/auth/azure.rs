//! The login to Azure Container Registry through workload identity: the Pod's token buys one of Microsoft Entra ID's,
//! and that buys the registry's own. The node's identity, from the instance metadata service, is never asked for.

use url::Url;

use super::environment::{Variables, endpoint, read_token};
use super::login::Login;
use crate::source::Result;
use crate::source::http::{Http, Request};

pub const REMEDY: &str = "Check that the identity has a federated credential for this ServiceAccount, \
    and the role AcrPull on the registry";

const DEFAULT_AUTHORITY: &str = "https://login.microsoftonline.com";
/// A token of this scope is good for registries, and for nothing else in Azure.
const SCOPE: &str = "https://containerregistry.azure.net/.default";

pub struct Acr {
    host: String,
    authority: String,
    tenant: String,
    client: String,
    token_file: String,
}

impl Acr {
    /// `None` unless the Pod has a workload identity, and the host is a registry in the same one of Azure's clouds.
    pub fn new(host: &str, variables: impl Variables) -> Option<Self> {
        let authority = variables("AZURE_AUTHORITY_HOST").unwrap_or(DEFAULT_AUTHORITY.into());
        if !host.ends_with(registry_domain(&authority)) {
            return None;
        }
        Some(Self {
            host: host.into(),
            authority,
            tenant: variables("AZURE_TENANT_ID")?,
            client: variables("AZURE_CLIENT_ID")?,
            token_file: variables("AZURE_FEDERATED_TOKEN_FILE")?,
        })
    }

    pub async fn login(&self, http: &Http) -> Result<Login> {
        let assertion = read_token(&self.token_file)?;
        let address = format!("{}/{}/oauth2/v2.0/token", self.authority.trim_end_matches('/'), self.tenant);
        let fields = [
            ("grant_type", "client_credentials"),
            ("client_id", &self.client),
            ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
            ("client_assertion", &assertion),
            ("scope", SCOPE),
        ];
        let access_token = token(http, endpoint("AZURE_AUTHORITY_HOST", &address)?, &fields, "access_token").await?;

        let exchange = endpoint("The registry", &format!("https://{}/oauth2/exchange", self.host))?;
        let fields = [
            ("grant_type", "access_token"),
            ("service", &self.host),
            ("tenant", &self.tenant),
            ("access_token", &access_token),
        ];
        Ok(Login::RefreshToken(token(http, exchange, &fields, "refresh_token").await?))
    }
}

fn registry_domain(authority: &str) -> &'static str {
    match authority.trim_end_matches('/').rsplit('.').next() {
        Some("cn") => ".azurecr.cn",
        Some("us") => ".azurecr.us",
        _ => ".azurecr.io",
    }
}

/// Posts a form, and gives one field of the answer.
async fn token(http: &Http, url: Url, fields: &[(&str, &str)], wanted: &str) -> Result<String> {
    let request = Request::post_form(url, fields);
    let answer = http.send(&request).await?.body.into_json();
    answer[wanted].as_str().map(String::from).ok_or_else(|| request.protocol_error("gave no token"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::auth::environment::fixed;

    #[test]
    fn only_registries_of_the_identitys_own_cloud_get_a_login() {
        for (host, authority, expected) in [
            ("team.azurecr.io", "https://login.microsoftonline.com/", true),
            ("team.azurecr.us", "https://login.microsoftonline.us/", true),
            ("team.azurecr.cn", "https://login.chinacloudapi.cn/", true),
            ("team.azurecr.cn", "https://login.microsoftonline.com/", false),
            ("team.azurecr.io:8443", "https://login.microsoftonline.com/", false),
            ("team.azurecr.io.example", "https://login.microsoftonline.com/", false),
            ("teamazurecr.io", "https://login.microsoftonline.com/", false),
            ("mcr.microsoft.com", "https://login.microsoftonline.com/", false),
        ] {
            let variables = [
                ("AZURE_AUTHORITY_HOST", authority),
                ("AZURE_TENANT_ID", "tenant"),
                ("AZURE_CLIENT_ID", "client"),
                ("AZURE_FEDERATED_TOKEN_FILE", "token"),
            ];
            assert_eq!(Acr::new(host, fixed(&variables)).is_some(), expected, "{host} with {authority}");
        }
    }
}
