//! The keys of a policy file that hold one value.

use crate::{Host, Layer};

pub struct Setting {
    pub key: &'static str,
    pub default: &'static str,
    pub about: &'static str,
    /// What a layer sets it to.
    pub value: fn(&Layer) -> Option<String>,
}

impl Setting {
    pub const ALL: [Self; 8] = [
        Self {
            key: "profile",
            default: "manual",
            about: "the profile of a new session",
            value: |it| text(it.profile),
        },
        Self {
            key: "max_profile",
            default: "full-access",
            about: "the widest profile",
            value: |it| text(it.max_profile),
        },
        Self {
            key: "untrusted",
            default: "taint",
            about: "what becomes of untrusted content",
            value: |it| text(it.untrusted),
        },
        Self {
            key: "sandbox",
            default: "landlock",
            about: "the weakest tier that runs commands",
            value: |it| text(it.sandbox),
        },
        Self {
            key: "hosts",
            default: "any",
            about: "the only hosts that a grant can open",
            value: |it| list(it.hosts.as_deref()),
        },
        Self {
            key: "providers",
            default: "any",
            about: "the only hosts that may serve a model",
            value: |it| list(it.providers.as_deref()),
        },
        Self {
            key: "erasure",
            default: "true",
            about: "whether content may be erased",
            value: |it| text(it.erasure),
        },
        Self {
            key: "require_witness",
            default: "no",
            about: "how long a head may wait for a witness",
            value: |it| text(it.require_witness),
        },
    ];
}

fn text(value: Option<impl ToString>) -> Option<String> {
    value.map(|it| it.to_string())
}

fn list(hosts: Option<&[Host]>) -> Option<String> {
    let names: Vec<_> = hosts?.iter().map(Host::to_string).collect();
    Some(format!("[{}]", names.join(",")))
}
