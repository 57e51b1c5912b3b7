//! Where toolchains install themselves, and where tokens are kept. Relative paths are in the home.

use std::ffi::OsStr;
use std::path::Path;

pub const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Shown whole, where they exist.
#[rustfmt::skip]
pub const ROOTS: [&str; 20] = [
    ".rustup", ".pyenv", ".rbenv", ".nvm/versions", ".volta", ".asdf", ".sdkman/candidates",
    ".local/share/uv/python", ".local/share/uv/tools", ".local/share/pipx/venvs", ".local/pipx/venvs",
    ".local/share/mise/installs", ".local/share/mise/plugins", ".local/state/mise/trusted-configs",
    ".local/share/fnm/node-versions",
    "/nix/store", "/gnu/store", "/run/current-system/sw",
    "/home/linuxbrew/.linuxbrew/Cellar", "/home/linuxbrew/.linuxbrew/opt",
];

/// Variables that name a root to show whole.
#[rustfmt::skip]
pub const ROOT_VARIABLES: [&str; 8] = [
    "RUSTUP_HOME", "PYENV_ROOT", "RBENV_ROOT", "GOROOT", "JAVA_HOME", "PLAYWRIGHT_BROWSERS_PATH",
    "UV_PYTHON_INSTALL_DIR", "MISE_INSTALLS_DIR",
];

/// A virtual environment or a build records where it found these. The variables keep that the
/// real place, whatever `HOME` is.
pub const RECORDED_ROOTS: [(&str, &str); 5] = [
    ("RUSTUP_HOME", ".rustup"),
    ("PYENV_ROOT", ".pyenv"),
    ("RBENV_ROOT", ".rbenv"),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
    ("MISE_INSTALLS_DIR", ".local/share/mise/installs"),
];

pub const BROWSERS: &str = ".cache/ms-playwright";

/// Variables that name the machine's certificate authorities, which are shown too.
#[rustfmt::skip]
pub const AUTHORITY_VARIABLES: [&str; 15] = [
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NIX_SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
    "GIT_SSL_CAPATH", "NODE_EXTRA_CA_CERTS", "NPM_CONFIG_CAFILE", "npm_config_cafile", "DENO_CERT",
    "REQUESTS_CA_BUNDLE", "PIP_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
];

/// Directories that only the user or an administrator fills, so their links can be followed.
pub const LINK_FARMS: [&str; 3] = [".local/bin", "bin", "/usr/local/bin"];

/// What is shown of the directory above a `bin`. Its `etc` and dotfiles may hold registry tokens.
pub const PREFIX_PARTS: [&str; 9] = [
    "bin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg", "conda-meta",
    "x86_64-conda-linux-gnu",
];

#[rustfmt::skip]
pub const TOKEN_STORES: [&str; 21] = [
    ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker/config.json", ".password-store", ".netrc",
    ".git-credentials", ".npmrc", ".pypirc", ".condarc", ".gem/credentials", ".m2/settings.xml",
    ".gradle/gradle.properties", ".cargo/credentials.toml", ".config/gh", ".config/gcloud",
    ".cache/huggingface", ".local/share/keyrings", ".local/share/uv/credentials",
];

pub const KERNEL_DIRECTORIES: [&str; 3] = ["/proc", "/sys", "/dev"];

/// A toolchain may lie beneath one of these, but is never the whole of it.
pub const SHARED_DIRECTORIES: [&str; 5] = ["/tmp", "/var/tmp", "/var/lib", "/run/user", "/home"];

#[rustfmt::skip]
const PASSED: [&str; 17] = [
    "USER", "LOGNAME", "LANG", "LANGUAGE", "TERM", "COLORTERM", "NO_COLOR", "TZ",
    "RUSTUP_TOOLCHAIN", "PYENV_VERSION", "RBENV_VERSION", "VIRTUAL_ENV", "CONDA_PREFIX", "NVM_DIR",
    "VOLTA_HOME", "LOCALE_ARCHIVE", "NIX_PROFILES",
];

pub fn is_passed(variable: &OsStr) -> bool {
    variable.to_str().is_some_and(|name| {
        let lists = [&PASSED[..], &ROOT_VARIABLES, &AUTHORITY_VARIABLES];
        name.starts_with("LC_") || lists.iter().any(|list| list.contains(&name))
    })
}

/// A Go or Java distribution, which needs all of its directory.
pub fn is_self_contained(prefix: &Path) -> bool {
    ["pkg/tool", "lib/jvm.cfg"].iter().any(|marker| prefix.join(marker).exists())
}

pub fn is_installation(prefix: &Path) -> bool {
    is_self_contained(prefix)
        || ["conda-meta", "pyvenv.cfg", "bin/node", "bin/cargo"]
            .iter()
            .any(|marker| prefix.join(marker).exists())
}

/// Files in an installation or a version manager's root that hold registry tokens or variables.
pub fn is_setting(name: &OsStr) -> bool {
    ["npmrc", "pip.conf", "gemrc", "vars", "state", ".condarc", "condarc", "uv.toml"]
        .iter()
        .any(|known| name == *known)
}

pub fn holds_settings(dir: &OsStr) -> bool {
    dir == "etc" || dir == "conda-meta"
}

pub fn holds_installations(dir: &OsStr) -> bool {
    ["versions", "installs", "tools", "envs"].iter().any(|known| dir == *known)
}

/// Nothing in one is secret by its name.
pub fn is_package_store(dir: &Path) -> bool {
    dir.ends_with("node_modules") || dir.ends_with("site-packages")
}

/// Code that programs load, and that need not be executable.
pub fn is_library(name: &OsStr) -> bool {
    #[rustfmt::skip]
    const ENDINGS: [&str; 22] = [
        "so", "a", "dll", "jar", "class", "wasm", "node", "snapshot", "phar", "js", "cjs", "mjs",
        "py", "rb", "pl", "pm", "lua", "sh", "bash", "awk", "h", "zig",
    ];
    // A shared library's version follows its ending.
    let name = name.to_string_lossy();
    name.contains(".so.") || name.rsplit_once('.').is_some_and(|(_, it)| ENDINGS.contains(&it))
}
