//! Calls Karpenter's conversion webhook as the API server does.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::{Certificate, blocking::Client};
use support::*;

use super::{Karpenter, NAME, NAMESPACE, kube_proxy::webhook_address};

pub const SECRET: &str = "karpenter-cert";

impl Karpenter<'_> {
    /// What the running Karpenter makes of an object in another API version, such as `karpenter.sh/v1`.
    /// Nothing is stored, and no schema prunes or defaults the object before or after.
    #[track_caller]
    pub fn convert(&self, object: &Value, api_version: &str) -> Value {
        let address = webhook_address(self.cluster).unwrap().expect("the Service has a webhook port");
        let secret = self.cluster.get(&format!("/api/v1/namespaces/{NAMESPACE}/secrets/{SECRET}"));
        let ca = BASE64_STANDARD.decode(text(&secret["data"]["ca-cert.pem"])).unwrap();
        let host = format!("{NAME}.{NAMESPACE}.svc");
        let client = Client::builder().no_proxy().resolve(&host, address);
        let client = client.tls_certs_only([Certificate::from_pem(&ca).unwrap()]).build().unwrap();

        let (group, _) = api_version.split_once('/').unwrap();
        let url = format!("https://{host}:{}/conversion/{group}", address.port());
        let request = json!({"uid": "1", "desiredAPIVersion": api_version, "objects": [object]});
        let review = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "request": request});
        let mut answer: Value = client.post(url).json(&review).send().unwrap().json().unwrap();
        assert_eq!(answer["response"]["result"]["status"], "Success", "{answer}");
        answer["response"]["convertedObjects"][0].take()
    }
}
