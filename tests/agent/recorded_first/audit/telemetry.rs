//! OTLP export, to a collector that decodes it with OpenTelemetry's own protobuf definitions.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, ReflectMessage};
use rustix::process::Signal;
use vouchsafe_journal::Writer;

use super::witness::{configure, latest, testimony};
use crate::harness::*;
use crate::recorded_first::audit::check::findings;

const SERVICE: &str = "opentelemetry.proto.collector.logs.v1.ExportLogsService";

#[derive(Clone, Copy)]
enum Answer {
    Accept,
    Status(u16),
    Portal,
    RejectOne,
    Never,
}

#[derive(Default)]
struct Heard {
    /// The next answers. The last one stays.
    script: VecDeque<Answer>,
    /// The request line and headers of each request.
    heads: Vec<String>,
    /// Each accepted batch. A log record is its attributes, with `event` and `body`.
    batches: Vec<Vec<BTreeMap<String, String>>>,
    held: Vec<TcpStream>,
}

struct Collector(Arc<Mutex<Heard>>);

impl Collector {
    fn start(world: &World, more: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        configure(world, &format!("[telemetry]\nendpoint = 'http://{address}'\n{more}"));
        let collector = Self(Arc::default());
        let heard = Arc::clone(&collector.0);
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|it| _ = serve(it, &heard))
        });
        collector
    }

    fn answers(&self, script: impl IntoIterator<Item = Answer>) {
        self.0.lock().unwrap().script = script.into_iter().collect();
    }

    fn bodies(&self, event: &str, id: &str) -> String {
        let records = self.0.lock().unwrap().batches.concat();
        let wanted = records.iter().filter(|it| it["event"] == event && it["session.id"] == id);
        wanted.map(|it| format!("{}\n", it["body"])).collect()
    }

    fn everything(&self) -> String {
        format!("{:?}", self.0.lock().unwrap().batches)
    }

    /// Every record of the session arrived, in order and once.
    #[track_caller]
    fn has_all_of(&self, world: &World, id: &str) {
        let journal = world.read(world.state.join(format!("sessions/{id}/journal.jsonl")));
        assert_eq!(self.bodies("vouchsafe.record", id), journal);
    }
}

fn serve(mut stream: TcpStream, heard: &Mutex<Heard>) -> Option<()> {
    let (mut reader, mut head) = (BufReader::new(&stream), String::new());
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head).ok()? > 0 {}
    let length = head.lines().find_map(|it| it.strip_prefix("content-length: "))?;
    let mut body = vec![0; length.parse().unwrap()];
    reader.read_exact(&mut body).ok()?;
    let pool = DescriptorPool::decode(opentelemetry_proto::DESCRIPTORS).unwrap();
    let official = |name| pool.get_message_by_name(&format!("{SERVICE}{name}")).unwrap();
    let request = DynamicMessage::decode(official("Request"), &body[..]).unwrap();
    let mut heard = heard.lock().unwrap();
    heard.heads.push(head);
    let answer = heard.script.front().copied().unwrap_or(Answer::Accept);
    if heard.script.len() > 1 {
        heard.script.pop_front();
    }
    let (status, reply) = match answer {
        Answer::Accept => {
            heard.batches.push(records(&request));
            (200, Vec::new())
        }
        Answer::Status(status) => (status, Vec::new()),
        Answer::Portal => (200, b"<html>Sign in</html>".to_vec()),
        Answer::RejectOne => {
            let mut reply = DynamicMessage::new(official("Response"));
            let partial = reply.get_field_by_name_mut("partial_success")?.as_message_mut()?;
            partial.set_field_by_name("rejected_log_records", prost_reflect::Value::I64(1));
            (200, reply.encode_to_vec())
        }
        Answer::Never => {
            heard.held.push(stream);
            return None;
        }
    };
    let pause = if status == 429 { "retry-after: 600\r\n" } else { "" };
    let head = format!("HTTP/1.1 {status} X\r\n{pause}content-length: {}\r\n\r\n", reply.len());
    stream.write_all(&[head.as_bytes(), &reply].concat()).ok()
}

/// The messages in a field, none of which may have a field that the definitions lack.
fn within(message: &DynamicMessage, name: &str) -> Vec<DynamicMessage> {
    let field = message.get_field_by_name(name).unwrap();
    let items = field.as_list().map_or_else(|| vec![(*field).clone()], <[_]>::to_vec);
    let messages: Vec<_> = items.iter().map(|it| it.as_message().unwrap().clone()).collect();
    for it in &messages {
        assert_eq!(it.unknown_fields().count(), 0, "{}", it.descriptor().name());
    }
    messages
}

fn text(message: &DynamicMessage, name: &str) -> String {
    message.get_field_by_name(name).unwrap().as_str().unwrap().to_owned()
}

fn attributes(message: &DynamicMessage) -> BTreeMap<String, String> {
    let pair = |pair: &DynamicMessage| {
        let value = &within(pair, "value")[0];
        let (field, value) = value.fields().next().unwrap();
        let shown = match field.name() {
            "string_value" => value.as_str().unwrap().to_owned(),
            "int_value" => value.as_i64().unwrap().to_string(),
            other => other.to_owned(),
        };
        (text(pair, "key"), shown)
    };
    within(message, "attributes").iter().map(pair).collect()
}

fn records(request: &DynamicMessage) -> Vec<BTreeMap<String, String>> {
    let resource = &within(request, "resource_logs")[0];
    let about = attributes(&within(resource, "resource")[0]);
    assert_eq!(about["service.name"], "vouchsafe");
    let flat = |record: &DynamicMessage| {
        let (mut all, body) =
            (attributes(record), text(&within(record, "body")[0], "string_value"));
        let line: Value = serde_json::from_str(&body).unwrap();
        assert_eq!(all["vouchsafe.seq"], line["seq"].to_string());
        if let Some(time) = line["time"].as_str() {
            let sent = record.get_field_by_name("time_unix_nano").unwrap().as_u64().unwrap();
            assert_eq!(i128::from(sent), time.parse::<jiff::Timestamp>().unwrap().as_nanosecond());
        }
        all.extend([("body".to_owned(), body), ("event".to_owned(), text(record, "event_name"))]);
        all.extend(about.clone());
        all
    };
    within(&within(resource, "scope_logs")[0], "log_records").iter().map(flat).collect()
}

fn flush(world: &World, code: i32) -> Value {
    world.vouchsafe(&["audit", "flush", "--json"]).exits(code).json()["destinations"][0].clone()
}

#[test]
fn records_and_heads_are_exported_with_content_only_when_asked() {
    for content in [false, true] {
        let world = World::new();
        let collector = Collector::start(&world, &format!("content = {content}"));
        world.turn(ASSISTED, [bash("echo remembered")]).exits(0);
        flush(&world, 0);
        let id = latest(&world);
        collector.has_all_of(&world, &id);
        for said in ["remembered", "Do the task"] {
            assert_eq!(collector.everything().contains(said), content);
        }
        let heads = world.write("../heads", collector.bodies("vouchsafe.head", &id));
        assert_eq!(testimony(&world, &heads, &[], 0)["witnessed"][0]["whole"], true);
        let head = collector.0.lock().unwrap().heads[0].clone();
        head.has("POST /v1/logs ").has("content-type: application/x-protobuf");
    }
}

#[test]
fn the_collectors_headers_reach_nothing_else() {
    let mut world = World::new();
    world.env.insert("OTLP", "authorization=Bearer%20made-up-otlp-5521, x-team=one".to_owned());
    let collector = Collector::start(&world, "headers_env = 'OTLP'\ncontent = true");
    world.write("notes.txt", "seen made-up-otlp-5521");
    world.turn(ASSISTED, [read("notes.txt")]).exits(0);
    world.model.heard().has("seen ").lacks("made-up-otlp");
    world.vouchsafe(&["run", "--grant", "env:OTLP", "--", "env"]).exits(125);
    flush(&world, 0);
    let head = collector.0.lock().unwrap().heads[0].clone();
    head.has("authorization: Bearer made-up-otlp-5521\r\n").has("x-team: one\r\n");
    collector.everything().lacks("made-up-otlp");
    world.stored().lacks("made-up-otlp");
}

#[test]
fn an_audit_knows_of_a_collector_that_is_sent_content() {
    for (content, expected) in [(false, &[][..]), (true, &["breach providers"])] {
        let world = World::new();
        let _collector = Collector::start(&world, &format!("content = {content}"));
        world.turn(ASSISTED, [read("README.md")]).exits(0);
        let model = world.model.host();
        assert_eq!(findings(&world, &format!("providers = ['{model}']"), &[]), expected);
        let rows = world.vouchsafe(&["audit", "export", "--json", "--path", "README.md"]);
        assert_eq!(rows.exits(0).stdout.contains("the collector at"), content);
        assert_eq!(rows.stderr.contains("may have gone to the collector at"), content);
    }
}

#[test]
fn and_of_one_that_is_sent_a_session_which_had_closed() {
    let world = World::new();
    world.turn(ASSISTED, [read("README.md")]).exits(0);
    let policy = format!("providers = ['{}']", world.model.host());
    assert!(findings(&world, &policy, &[]).is_empty());
    let since = format!("--since={}", jiff::Timestamp::now());
    Collector::start(&world, "content = true");
    flush(&world, 0);
    assert_eq!(findings(&world, &policy, &[]), ["breach providers"]);
    world
        .vouchsafe(&["audit", "export", "--format=csv", "--path=README.md", &since])
        .stdout
        .has("the collector at");
    world.vouchsafe(&["audit", "export", "--format=html"]).stdout.has("Collector for content");
    world.vouchsafe(&["audit", "export", "--all", "-o", "../all.tar"]).exits(0);
    let bundle = ["--bundle", "../all.tar", "--key", &world.public_key()];
    assert_eq!(findings(&world, &policy, &bundle), ["breach providers"]);
}

#[test]
fn an_outage_or_a_kill_loses_nothing_and_batches_are_bounded() {
    let world = World::new();
    let store = vouchsafe_journal::Store::new(world.state.clone());
    let mut writer = Writer::create(&store, "long", &json!({})).unwrap();
    (0..1_200).for_each(|_| drop(writer.append("named", &json!({}), &[]).unwrap()));
    writer.commit().unwrap();
    let collector = Collector::start(&world, "");

    collector.answers([Answer::Status(503)]);
    world.turn(&[], []).exits(0).stderr.has("cannot send to collector");
    let earlier = latest(&world);
    for (answer, error) in [(Answer::Status(307), "307"), (Answer::Portal, "not OTLP")] {
        collector.answers([answer]);
        let health = flush(&world, 4);
        health["lastError"]["message"].as_str().unwrap().has(error);
        assert_eq!(
            [&health["lastSuccess"], &health["backlog"]["sessions"]],
            [&json!(null), &json!(2)]
        );
    }

    collector.answers([Answer::Accept, Answer::Accept, Answer::Never]);
    let killed = Process::start(world.command(&world.program).args(["audit", "flush"]));
    eventually("a batch is in flight", || !collector.0.lock().unwrap().held.is_empty());
    killed.signal(Signal::KILL);
    drop(killed);

    collector.answers([]);
    let terminal = world.terminal(&["--trust"], []);
    eventually("a new session sends the rest", || {
        !collector.bodies("vouchsafe.head", "long").is_empty()
    });
    collector.has_all_of(&world, "long");
    collector.has_all_of(&world, &earlier);
    drop(terminal);
    assert_eq!(collector.0.lock().unwrap().batches.iter().map(Vec::len).max(), Some(512));
}

#[test]
fn a_refused_or_damaged_session_holds_up_no_other_and_is_reported() {
    let world = World::new();
    let store = vouchsafe_journal::Store::new(world.state.clone());
    for id in ["a", "b", "c"] {
        Writer::create(&store, id, &json!({})).unwrap().commit().unwrap();
    }
    world.sh(r#"sed -i 's/"time":"2/"time":"1/' "$VOUCHSAFE_HOME/sessions/b/journal.jsonl""#);
    let collector = Collector::start(&world, "");
    collector.answers([Answer::Status(413), Answer::Accept]);
    assert_eq!(flush(&world, 4)["backlog"]["sessions"], 2);
    collector.has_all_of(&world, "c");
    assert_eq!(collector.bodies("vouchsafe.record", "b"), "");

    world.sh(r#"rm -r "$VOUCHSAFE_HOME/sessions/b""#);
    collector.answers([Answer::RejectOne]);
    flush(&world, 0)["lastError"]["message"].as_str().unwrap().has("session a: it rejected 1");
}

#[test]
fn a_batch_that_is_too_large_is_split_and_a_bad_one_is_never_sent_again() {
    let world = World::new();
    world.turn(&[], []).exits(0);
    let collector = Collector::start(&world, "");
    collector.answers([Answer::Status(413), Answer::Status(413), Answer::Accept]);
    flush(&world, 0);
    collector.has_all_of(&world, &latest(&world));
    assert!(collector.0.lock().unwrap().batches.len() > 1);

    collector.answers([Answer::Status(400)]);
    world.turn(&[], []).exits(0);
    let requests = collector.0.lock().unwrap().heads.len();
    world.vouchsafe(&["audit", "flush"]).stdout.has("rejected a batch for good");
    assert_eq!(collector.0.lock().unwrap().heads.len(), requests);
}

#[test]
fn a_collector_gets_the_pause_that_it_asks_for() {
    for (status, is_left_alone) in [(429, true), (503, false)] {
        let world = World::new();
        let collector = Collector::start(&world, "");
        collector.answers([Answer::Status(status)]);
        let mut terminal = world.terminal(&["--trust"], []);
        eventually("it is asked", || !collector.0.lock().unwrap().heads.is_empty());
        terminal.quit();
        assert_eq!(collector.0.lock().unwrap().heads.len() == 1, is_left_alone);
    }
}

#[test]
fn resource_attributes_are_added_but_cannot_replace_the_key_or_stop_the_export() {
    for (value, is_added) in
        [("team=a%20b,vouchsafe.public_key=forged", true), ("team=a b,c", false)]
    {
        let mut world = World::new();
        world.env.insert("OTEL_RESOURCE_ATTRIBUTES", value.to_owned());
        let collector = Collector::start(&world, "");
        world.turn(&[], []).exits(0);
        collector.has_all_of(&world, &latest(&world));
        assert_eq!(collector.everything().lacks("forged").contains(r#""team": "a b""#), is_added);
    }
}
