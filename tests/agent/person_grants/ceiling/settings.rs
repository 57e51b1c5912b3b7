//! `/etc/vouchsafe/config.toml`.

use super::*;

fn locked(key: &str) -> String {
    format!("{key} is locked by {SETTINGS}")
}

fn gateway(model: &Model) -> String {
    format!("provider = 'work'\n[providers.work]\nbase_url = '{}'\nmodel = 'usual'", model.url())
}

#[test]
fn the_managed_gateway_wins_over_the_users_file_and_flags() {
    managed(|world, admin| {
        let (own, url) = (&world.model, world.model.url());
        let tables = format!(
            "provider = 'mine'\nbase_url = '{url}'\nmodel = 'small'\n\
             [providers.mine]\nbase_url = '{url}'\n[providers.WORK]\nbase_url = '{url}'"
        );
        world.write(world.state.join("config.toml"), tables);
        let by_address = ["--base-url", &url, "--model", "m", "-p", "Hello"];
        let by_name = ["--provider", "mine", "-p", "Hello"];
        world.vouchsafe(&by_address).exits(0);
        world.vouchsafe(&by_name).exits(0);

        let work = Model::start();
        admin.put(SETTINGS, &gateway(&work));
        world.vouchsafe(&by_address).exits(2).stderr.has(&locked("base_url"));
        for args in [&by_name[..], &["ping", "--provider", "mine"], &["login", "mine"]] {
            world.vouchsafe(args).exits(2).stderr.has(&locked("provider"));
        }
        world.vouchsafe(&["-p", "Hello"]).exits(0);
        world.vouchsafe(&["--provider", "Work", "--model", "large", "-p", "Hello"]).exits(0);
        let models: Vec<_> = work.requests().iter().map(|it| it.json()["model"].clone()).collect();
        assert_eq!(models, ["usual", "large"]);
        assert_eq!(own.requests().len(), 2);
    });
}

#[test]
fn the_users_table_cannot_move_a_provider_that_is_locked_by_name() {
    managed(|world, admin| {
        let table = format!("[providers.work]\nbase_url = '{}'\nmodel = 'm'", world.model.url());
        world.write(world.state.join("config.toml"), table);
        world.vouchsafe(&["--provider", "work", "-p", "Hello"]).exits(0);
        admin.put(SETTINGS, "provider = 'work'");
        world.vouchsafe(&["-p", "Hello"]).exits(2).stderr.has("not a provider");
        assert_eq!(world.model.requests().len(), 1);
    });
}

#[test]
fn the_users_own_witness_does_not_stand_in_for_a_required_one() {
    managed(|world, admin| {
        let (own, firms) = (world.root.join("own"), world.root.join("firms"));
        world.write(own.join("README"), "");
        world.write(world.state.join("config.toml"), format!("[witness]\ndirectory = {own:?}"));
        admin.put(POLICY, "require_witness = '0s'");
        world.turn(&[], []).exits(0);
        admin.put(SETTINGS, &format!("[witness]\ndirectory = {firms:?}"));
        world.turn(&[], []).exits(1).stderr.has("require_witness").has(POLICY);
        world.write(firms.join("README"), "");
        world.turn(&[], []).exits(0);
        let seen = world.vouchsafe(&["audit", "verify", "--witness", firms.to_str().unwrap()]);
        seen.exits(0);

        admin.sh(&format!("rm {POLICY}"));
        world.write(world.state.join("config.toml"), "oops = 1");
        world.vouchsafe(&["run", "--", "true"]).exits(125).stderr.has("oops");
        admin.withdraw();
        world.vouchsafe(&["run", "--", "true"]).exits(0);
    });
}

#[test]
fn a_users_collector_gets_content_only_at_a_listed_host() {
    managed(|world, admin| {
        let collector = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        collector.set_nonblocking(true).unwrap();
        let address = collector.local_addr().unwrap();
        let table = format!("[telemetry]\nendpoint = 'http://{address}'\ncontent = true");
        world.write(world.state.join("config.toml"), table);
        admin.put(POLICY, &format!("providers = ['{}']", world.model.host()));
        world.turn(&[], []).exits(0);
        world.vouchsafe(&["audit", "flush"]).exits(4).stdout.has("rule `providers`");
        assert!(collector.accept().is_err());
        admin.withdraw();
        let _flush = Process::start(world.command(&world.program).args(["audit", "flush"]));
        eventually("it connects", || collector.accept().is_ok());
    });
}

#[test]
fn a_locked_limit_holds_against_a_flag_and_a_resumed_budget() {
    managed(|world, admin| {
        let (flags, two) = (["--trust", "--max-turns", "5"], || [read("README.md"), say("Read.")]);
        world.turn(&flags, two()).exits(0);
        admin.put(SETTINGS, "max_turns = 1");
        world.turn(&flags, []).exits(2).stderr.has(&locked("max_turns"));
        world.turn(&["--continue"], two()).exits(1).stderr.has("limit of 1");
        world.vouchsafe(&["audit", "replay"]).exits(0);
    });
}

#[test]
fn no_keystroke_changes_a_locked_setting() {
    managed(|world, admin| {
        let file = world.write(world.state.join("config.toml"), gateway(&world.model));
        let lines = [
            ("model", "/model other"),
            ("effort", "/effort low"),
            ("retention_days", "/settings retention_days 7"),
            ("theme", "/theme light"),
            ("max_turns", "/budget 9"),
        ];
        let mut terminal = interface(world);
        for (_, line) in lines {
            terminal.enter(line);
        }
        terminal.shows("Budget set");
        terminal.quit();
        world.read(&file).has("other").has("low").has("retention_days = 7").has("light");

        let work = Model::start();
        let keys =
            "model = 'fixed'\neffort = 'high'\nretention_days = 90\ntheme = 'dark'\nmax_turns = 3";
        admin.put(SETTINGS, &format!("{keys}\n{}", gateway(&work)));
        let (before, mut terminal) = (world.read(&file), interface(world));
        let others = [("provider", "/login ollama"), ("base_url", "/settings base_url default")];
        for (key, line) in lines.into_iter().chain(others) {
            terminal.enter(line).shows(&locked(key));
        }
        terminal.enter("/config").shows(&format!("90 (locked by {SETTINGS})"));
        terminal.enter("Hello").shows("Done.");
        terminal.quit();
        terminal.text().lacks("Budget set");
        assert_eq!(work.requests()[0].json()["model"], "fixed");
        assert_eq!(world.read(&file), before);

        admin.put(SETTINGS, &gateway(&work));
        interface(world).enter("/model free").shows("The model is free").enter("Hi").shows("Done.");
        world.vouchsafe(&["-p", "Hello"]).exits(0);
        assert!(work.requests()[1..].iter().all(|it| it.json()["model"] == "free"));
    });
}
