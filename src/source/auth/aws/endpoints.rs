//! Which hosts are private ECR registries, and which of AWS's endpoints log in to each.

use regex::Regex;

use crate::source::auth::environment::Variables;

/// The region is matched strictly: with `s3` or `s3-us-west-2` in its place, the host would be anyone's bucket.
const HOST: &str = r"^[0-9]{12}\.dkr[.-]ecr(?<fips>-fips)?\.(?<region>[a-z]{2,4}(-[a-z]+)+-[0-9]+)\.(?<domain>.+)$";

/// The domains of a group of regions. An identity of one group is never shown to another.
#[derive(PartialEq)]
struct Partition {
    domain: &'static str,
    dual_stack_registries: &'static str,
    dual_stack_apis: &'static str,
}

impl Partition {
    fn of(region: &str) -> Self {
        if region.starts_with("cn-") {
            Self {
                domain: "amazonaws.com.cn",
                dual_stack_registries: "on.amazonwebservices.com.cn",
                dual_stack_apis: "api.amazonwebservices.com.cn",
            }
        } else {
            Self { domain: "amazonaws.com", dual_stack_registries: "on.aws", dual_stack_apis: "api.aws" }
        }
    }
}

pub struct Endpoints {
    /// The registry's.
    pub region: String,
    pub ecr: String,
    pub sts: String,
}

impl Endpoints {
    pub fn new(host: &str, variables: &impl Variables) -> Option<Self> {
        let parts = Regex::new(HOST).ok()?.captures(host)?;
        let (region, domain) = (&parts["region"], &parts["domain"]);
        let own_region = variables("AWS_REGION").or_else(|| variables("AWS_DEFAULT_REGION"));
        let partition = Partition::of(own_region.as_deref().unwrap_or_default());
        if partition != Partition::of(region) {
            return None;
        }
        let fips = parts.name("fips").map_or("", |fips| fips.as_str());
        // The Pod's own region is the one whose STS a VPC endpoint reaches.
        let sts_region = own_region.as_deref().unwrap_or(region);
        let (ecr, sts) = if domain == partition.domain {
            (format!("api.ecr{fips}.{region}.{domain}"), format!("sts.{sts_region}.{domain}"))
        } else if domain == partition.dual_stack_registries {
            let domain = partition.dual_stack_apis;
            (format!("ecr{fips}.{region}.{domain}"), format!("sts.{sts_region}.{domain}"))
        } else {
            return None;
        };
        let overridden = |variable: &str, host: String| {
            variables(variable).or_else(|| variables("AWS_ENDPOINT_URL")).unwrap_or(format!("https://{host}"))
        };
        Some(Self {
            region: region.into(),
            ecr: overridden("AWS_ENDPOINT_URL_ECR", ecr),
            sts: overridden("AWS_ENDPOINT_URL_STS", sts),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::auth::environment::fixed;

    fn endpoints(after_account: &str, variables: &[(&str, &str)]) -> Option<String> {
        let endpoints = Endpoints::new(&format!("123456789012.{after_account}"), &fixed(variables))?;
        Some(format!("{} {}", endpoints.ecr, endpoints.sts).replace("https://", ""))
    }

    #[test]
    fn each_form_of_registry_has_its_endpoints() {
        for (host, own_region, expected) in [
            (
                "dkr.ecr.eu-west-1.amazonaws.com",
                "us-east-2",
                "api.ecr.eu-west-1.amazonaws.com sts.us-east-2.amazonaws.com",
            ),
            ("dkr-ecr.eu-west-1.on.aws", "eu-west-1", "ecr.eu-west-1.api.aws sts.eu-west-1.api.aws"),
            (
                "dkr.ecr-fips.us-gov-west-1.amazonaws.com",
                "us-gov-west-1",
                "api.ecr-fips.us-gov-west-1.amazonaws.com sts.us-gov-west-1.amazonaws.com",
            ),
            (
                "dkr.ecr.cn-north-1.amazonaws.com.cn",
                "cn-north-1",
                "api.ecr.cn-north-1.amazonaws.com.cn sts.cn-north-1.amazonaws.com.cn",
            ),
        ] {
            assert_eq!(endpoints(host, &[("AWS_REGION", own_region)]).as_deref(), Some(expected));
        }
    }

    #[test]
    fn the_sdks_variables_override_them() {
        let variables = [("AWS_ENDPOINT_URL", "https://all.example"), ("AWS_ENDPOINT_URL_ECR", "https://ecr.example")];
        assert_eq!(endpoints("dkr.ecr.eu-west-1.amazonaws.com", &variables).unwrap(), "ecr.example all.example");
    }

    #[test]
    fn a_host_that_only_looks_like_ecr_gets_no_login() {
        for host in [
            "dkr.ecr.eu-west-1.amazonaws.com.example",
            "dkr.ecr.eu-west-1.amazonaws.com:8443",
            "dkr.ecr.eu-west-1.elb.amazonaws.com",
            "dkr.ecr.s3.amazonaws.com",
            "dkr.ecr.s3-us-west-2.amazonaws.com",
            "a.123456789012.dkr.ecr.eu-west-1.amazonaws.com",
            "dkr.ecr.cn-north-1.amazonaws.com.cn",
        ] {
            assert_eq!(endpoints(host, &[("AWS_REGION", "eu-west-1")]), None, "{host}");
        }
    }
}
