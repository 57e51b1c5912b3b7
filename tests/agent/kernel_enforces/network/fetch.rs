//! The `fetch` tool.

use super::*;

pub const PAGE: &[u8] = b"<html><style>p { color: red }</style><script>if (a<b) hidden()</script>
<h2>Caf\xe9 &amp; bar</h2><p>See   the\n<a href='/docs'>docs</a>.</p>
<ul><li>one<li><code>two</code></ul><pre>  kept\n    as is</pre>";

#[test]
fn a_page_comes_back_as_readable_text_once_its_host_is_granted() {
    let (world, site) = (World::new(), Server::start());
    let (url, scope) = (format!("http://{}/page", site.host()), format!("net:{}", site.host()));
    world.turn(FULL_ACCESS, [fetch(&url)]).results[0].has("rule `local-address`").has(&scope);
    assert_eq!(site.heard(), "");
    let text = format!(
        "[200 OK from {url}]\n## Café & bar\n\nSee the [docs](http://{}/docs).\n\n- one\n- `two`\n\
         ```\n  kept\n    as is\n```",
        site.host()
    );
    assert_eq!(world.turn(&granted(ASSISTED, &scope), [fetch(&url)]).results[0], text);
}

#[test]
fn each_redirect_is_decided_afresh() {
    let (world, upstream) = behind_a_proxy(World::new());
    let local = Server::start();
    let via = |to: &str| fetch(&format!("http://docs.invalid/to/http://{to}/"));
    let flags = granted(ASSISTED, "net:docs.invalid");
    let results = world.turn(&flags, [via("other.invalid"), via(&local.host())]).results;
    results[0].has("Not following").has("--grant net:other.invalid:80");
    results[1].has("rule `local-address`");
    upstream.heard().has(UPSTREAM_CREDENTIAL).lacks("GET http://other.invalid");
    assert_eq!(local.heard(), "");
    let both = world.turn(&granted(&flags, "net:other.invalid"), [via("other.invalid")]);
    assert_eq!(both.results[0], "[200 OK from http://other.invalid/]\nserved");
}

#[test]
fn a_page_is_as_trusted_as_every_host_on_the_way_to_it() {
    let (world, _upstream) = behind_a_proxy(World::new());
    let policy = world.write(world.home.join("policy.toml"), "trusted = ['net:docs.invalid']");
    let flags = ["--trust", "--grant", "net:*.invalid", "--policy", policy.to_str().unwrap()];
    for (url, trust) in [
        ("http://docs.invalid/", "trusted"),
        ("http://other.invalid/", "untrusted"),
        ("http://other.invalid/to/http://docs.invalid/", "untrusted"),
        ("http://other.invalid/to/obey:me", "untrusted"),
    ] {
        assert_eq!(trust_of_results(&world, &flags, fetch(url)), [trust], "{url}");
    }
}

#[test]
fn what_cannot_be_read_is_refused_or_cut_short_with_the_reason() {
    let (world, _upstream) = behind_a_proxy(World::new());
    let long = format!("http://a.invalid/{}", "a".repeat(5_000));
    let cases = [
        ("http://a.invalid/loop", "Gave up after 10 redirects"),
        ("http://a.invalid/binary", "It is not text"),
        ("http://a.invalid/huge", "[Cut off at 4 MiB]"),
        ("http://a.invalid/missing", "[404 Not Found from http://a.invalid/missing]\nno such page"),
        ("http://a.invalid/password", "this machine's proxy answered 407"),
        ("http://b.invalid@a.invalid/", "user name or password"),
        ("ftp://a.invalid/", "Only http and https"),
        ("a.invalid", "That is no URL"),
        (&long, "at most 4096 bytes"),
    ];
    let turn = world.turn(&granted(ASSISTED, "net:a.invalid"), cases.map(|(url, _)| fetch(url)));
    assert_eq!(turn.results.len(), cases.len());
    for (result, (_, expected)) in turn.results.iter().zip(cases) {
        result.has(expected);
    }
}
