//! Ordinary development, with the default policy, as each user.

use std::path::Path;
use std::process::Command;

use crate::harness::*;

/// Installs a copy of this machine's toolchain in the world's home, as rustup or nvm would.
fn install(world: &mut World, asking: &[&str], parts: &str) {
    let output = Command::new(asking[0]).args(&asking[1..]).output();
    let prefix = String::from_utf8(output.expect("the tests need this program").stdout).unwrap();
    let to = world.home.join("toolchain");
    let copy = format!(
        "mkdir -p $0/bin $0/lib; cp -alL --parents {parts} $0 || cp -afL --parents {parts} $0"
    );
    let mut sh = Command::new("sh");
    sh.args(["-c", &copy]).arg(&to).current_dir(Path::new(prefix.trim()));
    Process::start(&mut sh).finish().exits(0);
    world.env.insert("PATH", format!("{}/bin:{}", to.display(), world.env["PATH"]));
}

fn install_rust(world: &mut World) {
    let parts = "bin/cargo bin/rustc bin/rustdoc lib/*.so* lib/rustlib/*-linux-*/";
    install(world, &["rustc", "--print", "sysroot"], parts);
}

#[track_caller]
fn passes(world: &World, flags: &[&str], command: &str) -> String {
    let mut turn = world.turn(&[ASSISTED, flags].concat(), [bash(command)]);
    turn.exits(0).results[0].has("[Exit code 0]");
    turn.results.remove(0)
}

#[test]
fn cargo_builds_and_runs_doctests() {
    as_each_user(|mut world| {
        install_rust(&mut world);
        world.write("Cargo.toml", "[package]\nname = 'sample'\nedition = '2021'\n");
        world.write(
            "src/lib.rs",
            "/// ```\n/// assert_eq!(sample::one(), 1);\n/// ```\npub fn one() -> u8 { 1 }\n",
        );
        passes(&world, &[], "cargo test").has("src/lib.rs - one (line 1) ... ok");
    });
}

#[test]
fn dependencies_fetched_in_one_session_build_offline_in_the_next() {
    as_each_user(|mut world| {
        install_rust(&mut world);
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let publish = |version: &str, answer: u8| {
            format!(
                r#"mkdir -p ~/registry/ti/ny ~/registry/tiny-{version}/src; cd ~/registry
                echo "package = {{ name = 'tiny', version = '{version}' }}" >tiny-{version}/Cargo.toml
                echo 'pub const ANSWER: u8 = {answer};' >tiny-{version}/src/lib.rs; tar czf {version}.crate tiny-{version}
                echo '{{"dl": "http://localhost:{port}/{{version}}.crate"}}' >config.json
                echo '{{"name":"tiny","vers":"{version}","deps":[],"features":{{}},"cksum":"'$(sha256sum {version}.crate | cut -c-64)'"}}' >>ti/ny/tiny
                touch -d '{answer} minutes' ti/ny/tiny"#
            )
        };
        world.sh(&publish("1.0.0", 42));
        let mut server = world.command("python3");
        server.args([
            "-m",
            "http.server",
            "-b",
            "127.0.0.1",
            "-d",
            "../registry",
            &port.to_string(),
        ]);
        let server = Process::start(&mut server);
        eventually("it listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        world.write(
            ".cargo/config.toml",
            format!("registries.own.index = 'sparse+http://localhost:{port}/'\nnet.retry = 0"),
        );
        world.write("Cargo.toml", "[package]\nname = 'sample'\nedition = '2021'\n[dependencies]\ntiny = { version = '1', registry = 'own' }");
        world.write("src/main.rs", r#"fn main() { println!("answer {}", tiny::ANSWER) }"#);

        let grant = format!("net:localhost:{port}");
        world.turn(ASSISTED, [bash("cargo fetch")]).results[0].has("[Exit code 101]").has(&grant);
        // The host has one version, and the sandbox fetches the next beside it.
        world.sh(&format!("cargo fetch; rm Cargo.lock; {}", publish("1.1.0", 43)));
        let host_cache = || world.sh("find ~/.cargo -type f -exec sha256sum {} + | sort");
        let before = host_cache();
        passes(&world, &[], "cargo run --offline").has("answer 42");
        passes(&world, &["--grant", &grant], "cargo update && cargo fetch");
        drop(server);
        passes(&world, &[], "cargo run --offline").has("answer 43");
        world.turn(ASSISTED, [bash("echo x | tee -a ~/.cargo/registry/*/*/*.crate ~/.cargo/registry/*/*/config.json")]).exits(0);
        assert_eq!(host_cache(), before);
    });
}

#[test]
fn python_runs_unittest_pools_and_asyncio_in_a_venv() {
    as_each_user(|world| {
        world.write(
            "test_it.py",
            "import asyncio, multiprocessing, sys, unittest
class It(unittest.TestCase):
    def test_venv(self): self.assertIn('.venv', sys.prefix)
    def test_pool(self):
        with multiprocessing.Pool(2) as pool: self.assertEqual(pool.map(abs, [-1, -2]), [1, 2])
    def test_manager(self):
        with multiprocessing.Manager() as manager: self.assertEqual(manager.list([1])[0], 1)
    def test_asyncio(self):
        async def echo():
            server = await asyncio.start_server(lambda _, to: (to.write(b'hi'), to.close()), '127.0.0.1', 0)
            reader, _ = await asyncio.open_connection(*server.sockets[0].getsockname())
            return await reader.read(), await asyncio.to_thread(abs, -1)
        self.assertEqual(asyncio.run(echo()), (b'hi', 1))
",
        );
        passes(&world, &[], "python3 -m venv --without-pip .venv && .venv/bin/python -m unittest")
            .has("Ran 4 tests");
    });
}

#[test]
fn a_node_test_talks_to_its_own_server() {
    as_each_user(|mut world| {
        install(&mut world, &["node", "-p", "path.join(process.execPath, '../..')"], "bin/node");
        world.write(
            "test.js",
            "const http = require('http'), server = http.createServer((_, to) => to.end('pong'));
            server.listen(0, '127.0.0.1', () => http.get(`http://127.0.0.1:${server.address().port}`,
                reply => reply.on('data', text => { console.log('got ' + text); process.exit() })));",
        );
        passes(&world, &[], "node test.js").has("got pong");
    });
}

#[test]
fn make_builds_a_c_program() {
    as_each_user(|world| {
        world.write(
            "main.c",
            "#include <stdio.h>\nint main(void) { return puts(\"built\") < 0; }\n",
        );
        passes(&world, &[], "make main && ./main").has("built");
    });
}

#[test]
fn tests_load_dotenv_once_it_is_granted() {
    as_each_user(|world| {
        world.write("test.sh", r#". ./.env 2>/dev/null; test -n "$PASSWORD""#);
        world.turn(ASSISTED, [bash("bash test.sh")]).results[0]
            .has("[Exit code 1]")
            .has("--grant read:.env");
        passes(&world, &["--grant", "read:.env"], "bash test.sh").lacks("masks");
    });
}
