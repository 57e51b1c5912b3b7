use super::*;
use crate::config::address::BadUrl;

const VENDOR_KEYS: [(&str, &str); 4] = [
    ("ANTHROPIC_API_KEY", "a"),
    ("OPENAI_API_KEY", "o"),
    ("OPENROUTER_API_KEY", "r"),
    ("GEMINI_API_KEY", "g"),
];

#[test]
fn a_key_alone_selects_its_vendor_and_a_model() {
    let urls = [
        "https://api.anthropic.com/v1/x",
        "https://api.openai.com/v1/x",
        "https://openrouter.ai/api/v1/x",
        "https://generativelanguage.googleapis.com/v1beta/openai/x",
    ];
    for (key, url) in VENDOR_KEYS.into_iter().zip(urls) {
        let endpoint = resolve("", "", "", &[key]).unwrap();
        assert_eq!(endpoint.url("x").as_str(), url);
        assert_eq!(endpoint.key_source(), Some(key.0));
        assert!(endpoint.model().is_some() && !endpoint.model_was_chosen());
    }
}

#[test]
fn a_local_preset_is_on_loopback_and_gets_no_vendors_key() {
    for (name, port) in [("ollama", 11434), ("llama.cpp", 8080), ("LMStudio", 1234)] {
        let endpoint = resolve(name, "", "", &VENDOR_KEYS).unwrap();
        assert_eq!((endpoint.host(), endpoint.key_source()), (&*format!("127.0.0.1:{port}"), None));
    }
}

#[test]
fn with_several_keys_the_model_name_picks_the_vendor() {
    for (model, host) in
        [("", "api.anthropic.com"), ("gpt-5", "api.openai.com"), ("a/b", "openrouter.ai")]
    {
        assert_eq!(resolve("", "", model, &VENDOR_KEYS).unwrap().host(), host);
    }
}

#[test]
fn a_vendors_key_leaves_its_host_only_when_provider_and_url_are_both_named() {
    let source = |provider, url| {
        resolve(provider, url, "", &VENDOR_KEYS).unwrap().key_source().map(str::to_owned)
    };
    for url in [
        "https://gateway.example/v1", "https://api.openai.com.example/v1",
        "https://api.openai.com:8443/v1", "https://gateway.example/api.openai.com",
        "http://localhost/v1",
    ] {
        for provider in ["", CHAT, "ollama", "vllm"] {
            assert_eq!(source(provider, url), None, "{provider} {url}");
        }
        assert_eq!(source(MESSAGES, url).unwrap(), "ANTHROPIC_API_KEY");
    }
    assert_eq!(source("", "https://API.openai.com:443/v1/").unwrap(), "OPENAI_API_KEY");
    assert_eq!(source(MESSAGES, "https://openrouter.ai/api/v1").unwrap(), "OPENROUTER_API_KEY");
}

#[test]
fn a_key_crosses_plain_http_only_to_loopback() {
    let env = [("VOUCHSAFE_API_KEY", KEY)];
    for host in ["localhost", "127.0.0.2:9", "[::1]", "[::ffff:127.0.0.1]"] {
        assert!(
            resolve("", &format!("http://{host}/v1"), "", &env).unwrap().key_source().is_some()
        );
    }
    for host in ["192.0.2.1", "localhost.example", "127.0.0.1.example"] {
        let url = format!("http://{host}/v1");
        assert!(matches!(resolve("", &url, "", &env), Err(SetupError::KeyInClear { .. })));
        assert!(resolve("", &url, "", &[]).is_ok());
    }
}

#[test]
fn each_mistake_in_set_up_has_its_own_advice() {
    let error =
        |provider, url| resolve(provider, url, "", &[("OPENAI_API_KEY", " \n")]).unwrap_err();
    assert!(error("", "").to_string().contains("\n  export ANTHROPIC_API_KEY="));
    for (provider, variable) in [("Anthropic", "ANTHROPIC_API_KEY"), ("openai", "OPENAI_API_KEY")] {
        let login = format!("vouchsafe login {}", provider.to_lowercase());
        assert_eq!(
            error(provider, ""),
            SetupError::NoKey { variable: Some(variable.into()), login }
        );
    }
    assert_eq!(error(CHAT, ""), SetupError::NoBaseUrl);
    assert_eq!(error("", "localhost:8080/v1"), BadUrl::NotHttp.into());
    assert_eq!(error("", "https://me:secret@gateway.example"), BadUrl::Credentials.into());
    assert!(error("olama", "").to_string().contains("ollama"));
    assert_eq!(resolve(MESSAGES, "http://localhost/v1", "", &[]).unwrap().key_source(), None);
    let split = resolve("", "", "", &[("OPENAI_API_KEY", "one\ntwo")]);
    assert!(matches!(split, Err(SetupError::BadKey { .. })));
}

#[test]
fn debug_output_omits_the_key() {
    let shown = format!("{:?}", offline(CHAT));
    assert!(shown.contains("VOUCHSAFE_API_KEY") && !shown.contains(KEY));
}

#[test]
fn effort_reads_back_what_it_writes_in_any_case() {
    for effort in Effort::ALL {
        assert_eq!(json!(effort), effort.to_string());
        assert_eq!(
            serde_json::from_value::<Effort>(effort.as_str().to_uppercase().into()).unwrap(),
            effort
        );
    }
    assert!("lots".parse::<Effort>().is_err());
}

#[test]
fn only_a_vendors_listed_models_have_a_price() {
    let usage = Usage {
        input_tokens: 300_000,
        output_tokens: 10_000,
        cached_input_tokens: 100_000,
        cache_write_tokens: 100_000,
    };
    let cents = |provider: &str, host: &str, model: &str| {
        let provider = provider.into();
        let host = host.into();
        let model = model.into();
        let info = ModelInfo {
            provider,
            model,
            chosen: true,
            effort: None,
            host,
            context_window: None,
            price: None,
        };
        crate::provider::catalog::price(&info)
            .map(|price| (price.of(&usage) * 100.0).round() as u32)
    };
    assert_eq!(cents(MESSAGES, "api.anthropic.com", "claude-sonnet-5-5"), Some(20 + 10 + 1 + 25));
    assert_eq!(cents(CHAT, "api.openai.com", "gpt-6.2-sol"), Some(40 + 15 + 2 + 50));
    assert!(cents(MESSAGES, "api.anthropic.com", "claude-haiku-4-5-20251001").is_some());
    assert_eq!(cents(MESSAGES, "api.anthropic.com", "claude-sonnet-5-9"), None);
    let gemini = cents(CHAT, "generativelanguage.googleapis.com", "gemini-3.1-pro-preview");
    assert_eq!(gemini, Some(40 + 18 + 4 + 40));
    assert_eq!(cents(CHAT, "localhost", "gpt-6.2-sol"), None);
}
