use std::time::SystemTime;

use super::*;

/// The signatures are those that botocore 1.45.11 gives the same requests at the same time.
#[test]
fn bedrocks_signatures_match_botocores() {
    let host = "https://bedrock-mantle.eu-west-1.api.aws/anthropic/v1";
    for (method, url, body, token, signature) in [
        (
            "POST",
            format!("{host}/messages"),
            r#"{"text":"é"}"#,
            None,
            "d6fbe31a8c3c2034460dfa282c0bc805287e2914c31a92174b36a9861646afae",
        ),
        (
            "POST",
            "https://gateway.example:8443/a%20b/v1:0/messages".to_owned(),
            "{}",
            Some("made-up-token/+="),
            "ff6c8e9e88da19023321ec87eb52e270ec999bd1395248bdfc8d3f3034d070e2",
        ),
        (
            "GET",
            format!("{host}/models?limit=1000&a=b%2Fc"),
            "",
            None,
            "df35da64490084f6ee199b09bd29fa7aa90c3701d1ecc9500d113c37743cace3",
        ),
    ] {
        let mut request = reqwest::Request::new(method.parse().unwrap(), url.parse().unwrap());
        request.headers_mut().insert("anthropic-version", anthropic::VERSION.parse().unwrap());
        *request.body_mut() = Some(body.into());
        let keys = json!({"AccessKeyId": "AKIDMADEUP", "SecretAccessKey": "made-up-secret", "SessionToken": token});
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1_798_761_600);
        access::add_signature(&mut request, &keys.to_string().into(), "eu-west-1", time).unwrap();
        let header = request.headers()["authorization"].to_str().unwrap();
        assert!(header.ends_with(&format!("Signature={signature}")), "{url}: {header}");
    }
}

#[test]
fn variables_choose_among_a_clouds_own_hosts_and_the_price_follows_the_host() {
    use preset::Cloud::{Azure, Bedrock, Vertex};
    let base = |cloud, name, value: &str| {
        let project = |it: &str| (it == "GOOGLE_CLOUD_PROJECT").then(|| "p".to_owned());
        cloud::base_url(cloud, &|it| (it == name).then(|| value.to_owned()).or(project(it)))
    };
    for (cloud, name, value, host, model, cents) in [
        (
            Bedrock, "AWS_REGION", "eu-west-1", "bedrock-mantle.eu-west-1.api.aws",
            "anthropic.claude-sonnet-5-5", 220.0,
        ),
        (
            Vertex, "CLOUD_ML_REGION", "", "aiplatform.googleapis.com",
            "claude-sonnet-5-5@default", 200.0,
        ),
        (
            Vertex, "CLOUD_ML_REGION", "EU", "aiplatform.eu.rep.googleapis.com",
            "claude-sonnet-5-5", 220.0,
        ),
        (
            Azure, "AZURE_OPENAI_ENDPOINT", "https://x.openai.azure.com/", "x.openai.azure.com",
            "gpt-6.2-sol", 200.0,
        ),
    ] {
        assert!(base(cloud, name, value).unwrap().starts_with(&format!("https://{host}/")));
        assert!(base(cloud, name, "https://evil.example/#.openai.azure.com").is_err());
        let info = json!({"provider": "p", "host": host, "model": model, "chosen": true});
        let price = catalog::price(&serde_json::from_value(info).unwrap()).unwrap();
        assert_eq!((price.per_million.input.get() * 100.0).round(), cents);
    }
}

#[test]
fn an_accounts_token_goes_only_to_the_clouds_own_hosts() {
    let env = [("AZURE_OPENAI_AD_TOKEN", KEY)];
    let has_key = |url| resolve("azure", url, "", &env).unwrap().key_source().is_some();
    let urls = ["https://x.openai.azure.com/openai/v1", "https://x.openai.azure.com.example/v1"];
    assert_eq!(urls.map(has_key), [true, false]);
}
