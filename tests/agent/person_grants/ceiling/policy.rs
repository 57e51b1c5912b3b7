//! `/etc/vouchsafe/policy.toml`. Each test first does the same thing with no ceiling.

use std::net::TcpListener;

use super::*;

#[test]
fn no_flag_variable_or_file_passes_the_managed_profile_or_tier() {
    managed(|world, admin| {
        let wide = "profile = 'assisted'\nmax_profile = 'full-access'\nsandbox = 'landlock'\n\
            allow = ['write']";
        world.write(world.state.join("policy.toml"), wide);
        world.write(".vouchsafe/policy.toml", wide);
        let file = world.write("../wide.toml", wide);
        let flags = ["--trust", "--policy", file.to_str().unwrap()];
        let weak = [ASSISTED, &["--sandbox", "landlock"]].concat();
        world.turn(FULL_ACCESS, []).exits(0);
        world.turn(&flags, [write("a", "x")]).exits(0);
        world.turn(&weak, [bash("touch b")]).exits(0);
        assert!(world.has("a") && world.has("b"));

        admin.put(POLICY, "max_profile = 'manual'");
        world.turn(FULL_ACCESS, []).exits(2).stderr.has("`max_profile`").has(POLICY);
        world.turn(&flags, [write("c", "x")]).exits(3);
        world.turn(&["--continue"], [write("c", "x")]).exits(3);
        for variable in ["VOUCHSAFE_HOME", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "HOME"] {
            let mut turn = world.headless(FULL_ACCESS, []);
            turn.env(variable, world.root.join("elsewhere"));
            Process::start(&mut turn).finish().exits(2).stderr.has(POLICY);
        }
        admin.put(POLICY, "sandbox = 'full'");
        world.turn(&weak, [bash("touch c")]).results[0].has("`sandbox-tier`").has(POLICY);
        assert!(!world.has("c"));
        world.vouchsafe(&["audit", "replay", "--all"]).exits(0);
    });
}

#[test]
fn no_grant_passes_the_managed_hosts() {
    managed(|world, admin| {
        let site = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = site.local_addr().unwrap().to_string();
        let (scope, url) = (format!("net:{host}"), format!("http://{host}/"));
        let fetch = || call("fetch", json!({ "url": url }));
        let connect = || bash(&format!("echo > /dev/tcp/{}", host.replace(':', "/")));
        let granted = [FULL_ACCESS, &["--grant", &scope]].concat();
        world.turn(&granted, [connect()]).exits(0);
        site.set_nonblocking(true).unwrap();
        eventually("the granted connection comes", || site.accept().is_ok());

        admin.put(POLICY, "hosts = ['pkg.invalid']");
        world.turn(&["--continue", "--profile", "assisted"], [connect()]).exits(0);
        world.turn(&granted, []).exits(2).stderr.has("`hosts`").has(POLICY);
        world.write(
            world.state.join("policy.toml"),
            format!("allow = ['{scope}']\nhosts = ['{host}']"),
        );
        world.write(".vouchsafe/policy.toml", format!("hosts = ['{host}']"));
        world.turn(FULL_ACCESS, [fetch(), connect()]).results[0].has("`hosts`").has(POLICY);
        let weak = [FULL_ACCESS, &["--sandbox", "landlock"]].concat();
        world.turn(&weak, [connect()]).exits(0);
        assert!(site.accept().is_err());
        admin.withdraw();
        world.vouchsafe(&["audit", "replay", "--all"]).exits(0);
    });
}

#[test]
fn no_keystroke_passes_the_ceiling() {
    managed(|world, admin| {
        let outside = |line| call("bash", json!({"command": line, "outside_sandbox": true}));
        let mut terminal = world.terminal(ASSISTED, [outside("touch b")]);
        terminal.enter("!touch a");
        eventually("the line runs", || world.has("a"));
        terminal.idles().enter("Go.").answer("touch b", "y").shows("Done.").idles();
        terminal.enter("/boundaries grant net:other.invalid");
        terminal.enter("/permissions profile assisted");
        terminal.quit();
        terminal.text().lacks("forbids");
        assert!(world.has("b"));
        assert_eq!(world.view("permissions")["activeBoundaryExpansionCount"], 1);

        let ceiling = "max_profile = 'manual'\nhosts = []\ndeny = ['shell', 'outside-sandbox']";
        admin.put(POLICY, ceiling);
        let mut terminal = world.terminal(&["--trust"], [outside("touch d")]);
        terminal.enter("/permissions reset shell").enter("/permissions allow net");
        terminal.enter("!touch c").shows("rule `shell`").shows(POLICY).idles();
        terminal.enter("Go.").shows("Done.").idles();
        world.model.requests().pop().unwrap().results()[0].has("`outside-sandbox`").has(POLICY);
        terminal
            .enter("/boundaries grant net:other.invalid")
            .shows(&format!("`hosts` in {POLICY}"));
        terminal
            .enter("/permissions profile assisted")
            .shows(&format!("`max_profile` in {POLICY}"));
        terminal.quit();
        assert!(!world.has("c") && !world.has("d"));
        let permissions = world.view("permissions");
        assert_fields(
            &permissions,
            json!({"permissionProfile": "manual", "activeBoundaryExpansionCount": 0}),
        );
    });
}

#[test]
fn a_provider_off_the_list_is_contacted_by_no_path_under_any_name() {
    managed(|world, admin| {
        let other = Model::start();
        let (own, url) = (world.model.url(), other.url());
        let tables = format!(
            "base_url = '{own}'\nmodel = 'm'\n[providers.anthropic]\nbase_url = '{url}'\nmodel = 'm'"
        );
        world.write(world.state.join("config.toml"), tables);
        let by_name = ["--provider", "anthropic", "-p", "Hello"];
        world.vouchsafe(&by_name).exits(0);
        assert_eq!(other.requests().len(), 1);

        admin.put(POLICY, &format!("providers = ['{}', 'api.anthropic.com']", world.model.host()));
        let refusal = format!("`providers` in {POLICY}");
        for args in [
            &by_name[..],
            &["--base-url", &url, "--model", "m", "-p", "Hello"],
            &["ping", "--base-url", &url],
            &["models", "--provider", "anthropic"],
            &["login", "anthropic"],
        ] {
            world.vouchsafe(args).exits(2).stderr.has(&refusal);
        }
        let terminal = interface(world);
        let base_url = format!("/settings base_url {url}");
        let lines =
            ["/ping anthropic", "/login anthropic", "/settings provider anthropic", &base_url];
        for (before, line) in lines.into_iter().enumerate() {
            terminal.enter(line).shows_times(&refusal, before + 1);
        }
        terminal.enter("Hello").shows("Done.");
        assert_eq!((other.requests().len(), world.model.requests().len()), (1, 1));
    });
}

#[test]
fn a_managed_file_in_doubt_stops_everything() {
    managed(|world, admin| {
        let mut faults = vec![
            ("chmod 666 FILE", "must belong to root"),
            ("chmod 775 /etc/vouchsafe", "must belong to root"),
            ("rm FILE; chmod 777 /etc/vouchsafe", "must belong to root"),
            ("mkdir -m 777 /etc/open; mv FILE /etc/open/it; ln -s /etc/open/it FILE", "/etc/open"),
            ("rm FILE; ln -s /etc/gone FILE", "cannot read"),
            ("rm FILE; mkfifo FILE", "regular file"),
            ("echo 'max_profil = 1' > FILE", "max_profil"),
            ("echo '[' > FILE", "/etc/vouchsafe/"),
        ];
        if world.user == User::Nobody {
            faults.extend([
                ("chown 65534 FILE", "must belong to root"),
                ("chown 65534 /etc/vouchsafe", "must belong to root"),
                ("chmod 600 FILE", "cannot read"),
                ("chmod 700 /etc/vouchsafe", "cannot read"),
            ]);
        }
        for file in [POLICY, SETTINGS] {
            for (fault, why) in &faults {
                admin.put(file, "");
                admin.sh(&fault.replace("FILE", file));
                world.turn(&[], []).exits(2).stderr.has(why);
                if file == POLICY {
                    world.vouchsafe(&["run", "--", "true"]).exits(125).stderr.has(why);
                    world.vouchsafe(&["audit", "erase", "--all"]).exits(2).stderr.has(why);
                }
                admin.sh("rm -rf /etc/vouchsafe /etc/open");
            }
        }
        assert!(world.model.requests().is_empty());
        admin.put(POLICY, "\u{feff}max_profile = 'Assisted'\r\n\r");
        admin.put(SETTINGS, "\u{feff}bell = false\r\n\r");
        world.turn(ASSISTED, []).exits(0);
    });
}

#[test]
fn a_ceiling_can_forbid_erasing_and_no_other_file_allows_it() {
    managed(|world, admin| {
        world.turn(&[], [say("Worth keeping.")]).exits(0);
        admin.put(POLICY, "erasure = false");
        world.write(world.state.join("policy.toml"), "erasure = true");
        world.turn(&[], []).exits(2).stderr.has("only").has(POLICY);
        world.vouchsafe(&["audit", "erase", "--yes"]).exits(2).stderr.has("`erasure`").has(POLICY);
        world.stored().has("Worth keeping.");
        admin.withdraw();
        world.vouchsafe(&["audit", "erase", "--yes"]).exits(0);
        world.stored().lacks("Worth keeping.");
    });
}
