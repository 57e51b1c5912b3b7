//! Where a cloud's models are, by the variables that its own SDK reads.

use super::SetupError;
use super::endpoint::Env;
use super::preset::Cloud;
use crate::config::address::parse_base;

const AZURE_DOMAINS: [&str; 3] =
    [".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com"];

/// A variable can choose among the cloud's own hosts and no other, since the person's credentials
/// for the whole cloud go there.
pub(super) fn base_url(cloud: Cloud, env: Env<'_>) -> Result<String, SetupError> {
    Ok(match cloud {
        Cloud::Bedrock => {
            format!("https://bedrock-mantle.{}.api.aws/anthropic/v1", aws_region(env)?)
        }
        Cloud::Vertex => {
            let project = name_in(&["ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"], env)?;
            let location = match name_in(&["CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"], env) {
                Err(SetupError::Unset(_)) => "global".to_owned(),
                location => location?,
            };
            let host = match location.as_str() {
                "global" => "aiplatform".to_owned(),
                "us" | "eu" => format!("aiplatform.{location}.rep"),
                region => format!("{region}-aiplatform"),
            };
            format!(
                "https://{host}.googleapis.com/v1/projects/{project}/locations/{location}/publishers/anthropic"
            )
        }
        Cloud::Azure => {
            let (variable, value) = first_set(&["AZURE_OPENAI_ENDPOINT"], env)?;
            let host = parse_base(&value).ok().and_then(|url| url.domain().map(str::to_owned));
            let host = host.filter(|host| owner(host) == Some(Cloud::Azure));
            let wanted = "an address like https://NAME.openai.azure.com; give any other as a table's base_url";
            format!("https://{}/openai/v1", host.ok_or(SetupError::BadValue { variable, wanted })?)
        }
    })
}

pub(super) fn aws_region(env: Env<'_>) -> Result<String, SetupError> {
    name_in(&["AWS_REGION", "AWS_DEFAULT_REGION"], env)
}

/// The cloud whose own host this is.
pub(super) fn owner(host: &str) -> Option<Cloud> {
    let within = |domains: &[&str]| domains.iter().any(|domain| host.ends_with(domain));
    if within(&[".api.aws", ".vpce.amazonaws.com"]) && region_of(host).is_some() {
        Some(Cloud::Bedrock)
    } else if within(&[".googleapis.com"]) && host.contains("aiplatform.") {
        Some(Cloud::Vertex)
    } else {
        within(&AZURE_DOMAINS).then_some(Cloud::Azure)
    }
}

/// The region in the name of one of Bedrock's hosts, which may be a private endpoint.
pub(super) fn region_of(host: &str) -> Option<&str> {
    host.split_once("bedrock-mantle.")?.1.split('.').next()
}

/// What a cloud charges at this host, as a multiple of the vendor's list price.
pub(super) fn surcharge(host: &str) -> Option<f64> {
    Some(match owner(host)? {
        Cloud::Bedrock if host.contains(".us-gov-") => 1.2,
        Cloud::Vertex if host == "aiplatform.googleapis.com" => 1.0,
        Cloud::Bedrock | Cloud::Vertex => 1.1,
        Cloud::Azure => 1.0,
    })
}

fn first_set(names: &[&'static str], env: Env<'_>) -> Result<(&'static str, String), SetupError> {
    let values = names.iter().filter_map(|name| Some((*name, env(name)?.trim().to_owned())));
    values.into_iter().find(|(_, value)| !value.is_empty()).ok_or(SetupError::Unset(names[0]))
}

fn name_in(names: &[&'static str], env: Env<'_>) -> Result<String, SetupError> {
    let (variable, name) = first_set(names, env)?;
    if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Err(SetupError::BadValue { variable, wanted: "only letters, digits and `-`" });
    }
    Ok(name.to_ascii_lowercase())
}
