//! The providers that need no configuration.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Chat,
    Messages,
    Responses,
}

/// The key for a preset at an address that is no vendor's.
pub const GENERAL_KEY: &str = "VOUCHSAFE_API_KEY";

/// Stands in for `ANTHROPIC_API_KEY`, and is sent as a bearer token.
pub const ANTHROPIC_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
pub const AZURE_TOKEN: &str = "AZURE_OPENAI_AD_TOKEN";

#[derive(Debug, PartialEq)]
pub struct Preset {
    pub id: &'static str,
    pub format: Format,
    kind: Kind,
}

#[derive(Debug, PartialEq)]
enum Kind {
    Vendor { host: &'static str, path: &'static str, key: &'static str, model: &'static str },
    Cloud { cloud: Cloud, key: Option<&'static str>, model: &'static str },
    Local { port: u16 },
    Anywhere,
}

/// A platform whose address depends on the account, and whose own tools hold the credentials.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cloud {
    Bedrock,
    Vertex,
    Azure,
}

pub const ANTHROPIC: Preset = Preset {
    id: "anthropic",
    format: Format::Messages,
    kind: Kind::Vendor {
        host: "api.anthropic.com",
        path: "/v1",
        key: "ANTHROPIC_API_KEY",
        model: "claude-sonnet-5-5",
    },
};
/// Later models need the Responses API to reason and call tools in one request.
pub const OPENAI_OVER_CHAT: &str = "gpt-5.2";
pub const OPENAI: Preset = Preset {
    id: "openai",
    format: Format::Responses,
    kind: Kind::Vendor {
        host: "api.openai.com",
        path: "/v1",
        key: "OPENAI_API_KEY",
        model: "gpt-6.2-sol",
    },
};
pub const OPENROUTER: Preset = Preset {
    id: "openrouter",
    format: Format::Chat,
    kind: Kind::Vendor {
        host: "openrouter.ai",
        path: "/api/v1",
        key: "OPENROUTER_API_KEY",
        model: "anthropic/claude-sonnet-5.5",
    },
};
pub const GEMINI: Preset = Preset {
    id: "gemini",
    format: Format::Chat,
    kind: Kind::Vendor {
        host: "generativelanguage.googleapis.com",
        path: "/v1beta/openai",
        key: "GEMINI_API_KEY",
        model: "gemini-flash-latest",
    },
};
const BEDROCK: Preset = Preset {
    id: "bedrock",
    format: Format::Messages,
    kind: Kind::Cloud {
        cloud: Cloud::Bedrock,
        key: Some("AWS_BEARER_TOKEN_BEDROCK"),
        model: "anthropic.claude-sonnet-5-5",
    },
};
const VERTEX: Preset = Preset {
    id: "vertex",
    format: Format::Messages,
    kind: Kind::Cloud { cloud: Cloud::Vertex, key: None, model: "claude-sonnet-5-5" },
};
const AZURE: Preset = Preset {
    id: "azure",
    format: Format::Responses,
    kind: Kind::Cloud {
        cloud: Cloud::Azure,
        key: Some("AZURE_OPENAI_API_KEY"),
        model: "gpt-6.2-sol",
    },
};
pub const OLLAMA: Preset = local("ollama", 11434);
pub const LLAMA_CPP: Preset = local("llama.cpp", 8080);
const LM_STUDIO: Preset = local("lmstudio", 1234);
const VLLM: Preset = local("vllm", 8000);
pub const COMPATIBLE: Preset = anywhere("openai-compatible", Format::Chat);

const NAMED: [&Preset; 12] = [
    &ANTHROPIC, &OPENAI, &OPENROUTER, &GEMINI, &BEDROCK, &VERTEX, &AZURE, &OLLAMA, &LLAMA_CPP,
    &LM_STUDIO, &VLLM, &COMPATIBLE,
];
/// In the order in which their keys are looked for.
pub const VENDORS: [&Preset; 4] = [&ANTHROPIC, &OPENAI, &OPENROUTER, &GEMINI];
/// What a provider of the person's own starts from: a cloud, or a format with no vendor's key or model.
const FORMATS: [&Preset; 6] = [
    &COMPATIBLE,
    &anywhere("openai", Format::Responses),
    &anywhere("anthropic", Format::Messages),
    &BEDROCK,
    &VERTEX,
    &AZURE,
];

/// The environment variables that a preset's key is read from.
pub fn key_variables() -> impl Iterator<Item = &'static str> {
    NAMED
        .into_iter()
        .filter_map(Preset::key_name)
        .chain([GENERAL_KEY, ANTHROPIC_TOKEN, AZURE_TOKEN])
}

pub fn preset_names<'a>() -> impl Iterator<Item = &'a str> {
    NAMED.into_iter().map(|preset| preset.id)
}

pub fn preset(name: &str) -> Option<&'static Preset> {
    NAMED.into_iter().find(|preset| preset.id.eq_ignore_ascii_case(name))
}

pub fn preset_of_format(name: &str) -> Option<&'static Preset> {
    FORMATS.into_iter().find(|preset| preset.id.eq_ignore_ascii_case(name))
}

const fn anywhere(id: &'static str, format: Format) -> Preset {
    Preset { id, format, kind: Kind::Anywhere }
}

const fn local(id: &'static str, port: u16) -> Preset {
    Preset { id, format: Format::Chat, kind: Kind::Local { port } }
}

impl Preset {
    pub fn owns(&self, authority: &str) -> bool {
        matches!(self.kind, Kind::Vendor { host, .. } if host == authority)
    }

    pub fn cloud(&self) -> Option<Cloud> {
        match self.kind {
            Kind::Cloud { cloud, .. } => Some(cloud),
            _ => None,
        }
    }

    pub fn is_local(&self) -> bool {
        matches!(self.kind, Kind::Local { .. })
    }

    pub fn key_name(&self) -> Option<&'static str> {
        match self.kind {
            Kind::Vendor { key, .. } => Some(key),
            Kind::Cloud { key, .. } => key,
            _ => None,
        }
    }

    /// The variable by which the vendor's own SDK is sent to a gateway.
    pub fn gateway_variable(&self) -> Option<&'static str> {
        match *self {
            ANTHROPIC => Some("ANTHROPIC_BASE_URL"),
            OPENAI => Some("OPENAI_BASE_URL"),
            _ => None,
        }
    }

    pub fn default_model(&self) -> Option<&'static str> {
        match self.kind {
            Kind::Vendor { model, .. } | Kind::Cloud { model, .. } => Some(model),
            _ => None,
        }
    }

    pub fn default_url(&self) -> Option<String> {
        match self.kind {
            Kind::Vendor { host, path, .. } => Some(format!("https://{host}{path}")),
            Kind::Local { port } => Some(format!("http://127.0.0.1:{port}/v1")),
            Kind::Cloud { .. } | Kind::Anywhere => None,
        }
    }
}
