//! `vouchsafe acp`, behind the ACP SDK.

use super::*;

const QUESTION: &str = "session/request_permission";

/// An editor with one session open.
pub(super) struct Editor {
    pub peer: Peer,
    pub session: Value,
}

fn arguments<'a>(url: &'a str, flags: &[&'a str]) -> Vec<&'a str> {
    let model =
        ["acp", "--provider", "openai-compatible", "--model", "scripted", "--base-url", url];
    [&model, flags].concat()
}

fn greeted(mut peer: Peer) -> Peer {
    let offers = json!({"fs": {"readTextFile": true, "writeTextFile": true}, "terminal": true});
    let name = json!({"name": "test-editor", "version": "4.5"});
    let hello = json!({"protocolVersion": 1, "clientCapabilities": offers, "clientInfo": name});
    assert_eq!(peer.ask("initialize", hello)["result"]["protocolVersion"], 1);
    peer
}

fn official(world: &World, flags: &[&str]) -> Peer {
    let script = include_str!("../../../peers/acp-editor.mjs");
    greeted(Peer::through(script, world, &arguments(&world.model.url(), flags)))
}

pub(super) fn raw(world: &World, flags: &[&str]) -> Peer {
    greeted(Peer::raw(world, &arguments(&world.model.url(), flags)))
}

pub(super) fn text(text: &str) -> Value {
    json!([{"type": "text", "text": text}])
}

impl Editor {
    pub fn new(mut peer: Peer, world: &World) -> Self {
        let opened = peer.ask("session/new", json!({"cwd": world.work, "mcpServers": []}));
        let session = opened["result"]["sessionId"].clone();
        assert!(session.is_string(), "{opened}");
        Self { peer, session }
    }

    pub fn start(&mut self, prompt: Value) -> u64 {
        self.peer.send("session/prompt", json!({"sessionId": self.session, "prompt": prompt}))
    }

    #[track_caller]
    pub fn stops(&mut self, prompt: u64, reason: &str) {
        let response = self.peer.response(prompt);
        assert_eq!(response["result"]["stopReason"], reason, "{response}");
    }

    #[track_caller]
    pub fn prompt(&mut self, prompt: Value) {
        let id = self.start(prompt);
        self.stops(id, "end_turn");
    }

    /// The next question, which is then forgotten.
    #[track_caller]
    pub fn question(&mut self) -> Value {
        let question = self.peer.hear(|it| it["method"] == QUESTION);
        self.peer.heard.retain(|it| *it != question);
        question
    }

    pub fn reply(&mut self, question: &Value, option: &str) {
        let result = json!({"outcome": {"outcome": "selected", "optionId": option}});
        self.peer
            .write(&json!({"jsonrpc": "2.0", "id": question["id"], "result": result}).to_string());
    }

    #[track_caller]
    pub fn answer(&mut self, option: &str) -> Value {
        let question = self.question();
        self.reply(&question, option);
        question["params"].clone()
    }

    fn updates(&self, kind: &str) -> Vec<Value> {
        let own = self.peer.heard.iter().filter(|it| it["params"]["sessionId"] == self.session);
        let updates = own.map(|it| it["params"]["update"].clone());
        updates.filter(|it| it["sessionUpdate"] == kind).collect()
    }

    pub fn said(&self, kind: &str) -> String {
        self.updates(kind).iter().map(|it| it["content"]["text"].as_str().unwrap()).collect()
    }

    /// Each call as the editor ends up showing it.
    pub fn cards(&self) -> Vec<Value> {
        let mut cards = self.updates("tool_call");
        for update in self.updates("tool_call_update") {
            let card = cards.iter_mut().find(|it| it["toolCallId"] == update["toolCallId"]);
            card.unwrap().as_object_mut().unwrap().extend(update.as_object().unwrap().clone());
        }
        cards
    }
}

fn options(question: &Value) -> String {
    let options = question["options"].as_array().unwrap().iter();
    options.map(|it| it["optionId"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

fn thinking(thought: &str, answer: &str) -> Reply {
    let events = [
        json!({"delta": {"reasoning_content": thought}}),
        json!({"delta": {"content": answer}, "finish_reason": "stop"}),
    ];
    let events = events.map(|it| format!("data: {}\n\n", json!({"choices": [it]})));
    Reply::Raw(200, events.concat() + "data: [DONE]\n\n")
}

#[test]
fn an_editor_follows_a_turn_and_its_answers_are_recorded_as_its_own() {
    let world = World::new();
    world.write("AGENTS.md", "Be brief.\n");
    let readme = world.work.join("README.md");
    world.model.script([
        read("README.md"),
        edit("README.md", "A project", "Ours"),
        write("new.txt", "x"),
        bash("cat README.md"),
        bash("cat README.md"),
        thinking("Let me see.", "All done."),
    ]);
    let mut editor = Editor::new(official(&world, &[]), &world);
    let prompt = editor.start(text("Do the task."));
    editor.answer("trust")["toolCall"]["title"].to_string().has("Do you trust");
    let change =
        json!({"type": "diff", "path": readme, "oldText": "A project.\n", "newText": "Ours.\n"});
    let asked = editor.answer("once");
    assert_eq!(
        (&asked["toolCall"]["content"][0], &*options(&asked)),
        (&change, "once grant tool no")
    );
    editor.answer("no");
    let asked = editor.answer("vouch");
    asked["toolCall"]["content"].to_string().has("cat README.md").has("Rule confined-command");
    editor.stops(prompt, "end_turn");

    assert_eq!(editor.said("agent_thought_chunk"), "Let me see.");
    editor.said("agent_message_chunk").has("All done.");
    let cards = editor.cards();
    let [_trust, _instructions, read, edited, denied, ran, _] = &cards[..] else {
        panic!("{cards:#?}")
    };
    assert_fields(
        read,
        json!({"kind": "read", "status": "completed", "locations": [{"path": readme}]}),
    );
    assert_fields(
        edited,
        json!({"kind": "edit", "title": "edit_file README.md", "content": [change]}),
    );
    assert_fields(denied, json!({"status": "failed", "title": "Denied: write_file new.txt"}));
    assert_fields(ran, json!({"kind": "execute", "status": "completed"}));
    ran["content"].to_string().has("Ours.");
    editor.peer.finish(&world);

    json!(editor.peer.heard).to_string().lacks("any-other-request").lacks("available_commands");
    world.model.heard().has("Be brief.");
    assert!(!world.has("new.txt"));
    assert_eq!(row(&world, "editor test-editor 4.5")["status"], "connected");
    for (summary, by) in
        [("trusted /", "trust"), ("edit_file", "once"), ("new.txt", "no"), ("vouched", "vouch")]
    {
        assert_eq!(row(&world, summary)["decidedBy"], format!("editor {by}"));
    }
}

#[test]
fn a_hooks_question_goes_to_the_editor() {
    let world = World::new();
    let asks = r#"echo '{"decision": "ask", "reason": "Look first."}'"#;
    world.write(world.state.join("hooks.toml"), hook(asks));
    let mut editor = Editor::new(raw(&world, ASSISTED), &world);
    world.model.script([write("a.txt", "x")]);
    let prompt = editor.start(text("Go."));
    editor.answer("once")["toolCall"].to_string().has("Look first.");
    editor.stops(prompt, "end_turn");
    editor.peer.finish(&world);
    assert!(world.has("a.txt") && editor.cards().len() == 1, "{:#?}", editor.cards());
}

#[test]
fn a_loaded_session_is_replayed_and_goes_on() {
    let world = World::new();
    let script = [write("a.txt", "one\n"), say("The first answer.")];
    world.turn(ASSISTED, script).exits(0);
    let mut peer = official(&world, &[]);
    let listed =
        peer.ask("session/list", json!({"cwd": world.work}))["result"]["sessions"][0].clone();
    assert_eq!(listed["title"], "Do the task.");
    let mut editor = Editor { peer, session: listed["sessionId"].clone() };
    let load = |id: &Value| json!({"sessionId": id, "cwd": world.work, "mcpServers": []});
    let loaded = editor.peer.ask("session/load", load(&editor.session));
    assert_eq!(loaded["result"]["modes"]["currentModeId"], "build", "{loaded}");
    assert_eq!(editor.said("user_message_chunk"), "Do the task.");
    assert_eq!(editor.said("agent_message_chunk"), "The first answer.");
    assert_fields(&editor.cards()[0]["content"][0], json!({"type": "diff", "newText": "one\n"}));
    editor.prompt(text("And now?"));
    world.model.requests().last().unwrap().body.has("The first answer.").has("And now?");
    assert!(editor.peer.ask("session/load", load(&editor.session))["error"].is_null());
    assert_eq!(editor.peer.ask("session/load", load(&json!("../x")))["error"]["code"], -32002);
    editor.peer.ask("session/close", json!({"sessionId": editor.session}));
    world.turn(&["--continue"], []).exits(0);
    editor.peer.finish(&world);
}

#[test]
fn sessions_run_side_by_side_and_each_is_cancelled_alone() {
    let world = World::new();
    let mut editor = Editor::new(official(&world, ASSISTED), &world);
    world.model.script([bash("touch started; sleep 300")]);
    let (first, slow) = (editor.session.clone(), editor.start(text("Wait.")));
    eventually("the command starts", || world.has("started"));
    let again = editor.start(text("Again."));
    editor.peer.response(again)["error"].to_string().has("still working");

    let mut editor = Editor::new(editor.peer, &world);
    world.model.script([read(".env")]);
    let asking = editor.start(text("Read it."));
    let question = editor.question();
    editor.peer.notify("session/cancel", json!({"sessionId": editor.session}));
    editor.stops(asking, "cancelled");
    editor.reply(&question, "once");
    editor.prompt(text("Something else."));
    assert!(!editor.peer.heard.iter().any(|it| it["id"] == slow && it["method"].is_null()));

    editor.session = first;
    editor.peer.notify("session/cancel", json!({"sessionId": editor.session}));
    editor.stops(slow, "cancelled");
    assert_eq!(editor.cards()[0]["status"], "failed");
    editor.peer.finish(&world);
    world.model.heard().lacks(DOTENV_SECRET);
}

#[test]
fn an_editor_chooses_between_plan_and_build_and_nothing_else() {
    let world = World::new();
    let mut editor = Editor::new(official(&world, ASSISTED), &world);
    for (mode, is_known, written) in
        [("plan", true, false), ("full-access", false, false), ("build", true, true)]
    {
        let set = json!({"sessionId": editor.session, "modeId": mode});
        assert_eq!(editor.peer.ask("session/set_mode", set)["error"].is_null(), is_known);
        world.model.script([write("a.txt", "x")]);
        editor.prompt(text("Write it."));
        assert_eq!(world.has("a.txt"), written);
    }
    editor.peer.finish(&world);
    assert_eq!(row(&world, "mode plan")["decidedBy"], "editor mode");
}

#[test]
fn limits_and_failures_reach_the_editor_in_words() {
    let world = World::new();
    let mut peer = Peer::raw(&world, &["acp"]);
    let new = json!({"cwd": world.work, "mcpServers": []});
    peer.ask("session/new", new.clone())["error"].to_string().has("initialize");
    let mut peer = greeted(peer);
    peer.ask("session/new", new)["error"].to_string().has("to set up a model");
    peer.write("{");
    peer.hear(|it| it["error"]["code"] == -32700);
    assert_eq!(peer.ask("session/prompt", json!({"prompt": 1}))["error"]["code"], -32602);
    assert_eq!(peer.ask("fs/read_text_file", json!({}))["error"]["code"], -32601);

    let mut peer = raw(&world, &["--trust", "--max-turns", "2"]);
    let mut refusal = |cwd: Value| peer.ask("session/new", json!({"cwd": cwd, "mcpServers": []}));
    refusal(json!("work"))["error"].to_string().has("absolute");
    refusal(json!(world.home))["error"].to_string().has("home");
    let mut editor = Editor::new(peer, &world);
    world.model.script([list("."), list(".")]);
    let prompt = editor.start(text("Look."));
    editor.stops(prompt, "max_turn_requests");
    world.model.script([Reply::Raw(401, "{}".into())]);
    let image = json!([{"type": "image", "data": "", "mimeType": "image/png"}]);
    for (prompt, why) in
        [(text("Look."), "refused access"), (text(" "), "empty"), (image, "only text")]
    {
        let prompt = editor.start(prompt);
        editor.peer.response(prompt)["error"].to_string().has(why);
    }
    editor.peer.finish(&world);
}

#[test]
fn an_editor_that_leaves_or_signals_ends_the_turn_on_the_record() {
    for code in [0, 130] {
        let world = World::new();
        let mut editor = Editor::new(raw(&world, ASSISTED), &world);
        world.model.script([bash("touch started; sleep 300")]);
        let prompt = editor.start(text("Wait."));
        eventually("the command starts", || world.has("started"));
        match code {
            0 => editor.peer.child.stdin = None,
            _ => editor.peer.signal(Signal::TERM),
        }
        editor.peer.exits(code);
        editor.stops(prompt, "cancelled");
        assert_eq!(row(&world, "bash touch")["status"], "cancelled");
    }
}

#[test]
fn a_subagents_calls_and_questions_say_whose_they_are() {
    let world = World::new();
    let script = [write("a", "x"), say("REPORT-A")];
    let task = crate::one_gate::subagents::delegate(&world, "general", "TASK-A", script);
    world.model.script([task, say("ANSWER")]);
    let mut editor = Editor::new(official(&world, &["--trust"]), &world);
    let prompt = editor.start(text("Go."));
    editor.answer("once")["toolCall"]["title"].to_string().has("Subagent general-1 asks: Write");
    editor.stops(prompt, "end_turn");
    editor.peer.finish(&world);
    let titles = Vec::from_iter(editor.cards().iter().map(|it| it["title"].clone()));
    assert_eq!(titles, ["delegate general: TASK-A", "[general-1] write_file a"]);
    assert_eq!(editor.said("agent_message_chunk"), "ANSWER");
}

#[test]
fn a_refusal_is_a_stop_reason_and_the_editor_is_told_why() {
    let world = World::new();
    let event = json!({"choices": [{"delta": {}, "finish_reason": "content_filter"}]});
    world.model.script([Reply::Raw(200, format!("data: {event}\n\ndata: [DONE]\n\n"))]);
    let mut editor = Editor::new(raw(&world, ASSISTED), &world);
    let prompt = editor.start(text("Go."));
    editor.stops(prompt, "refusal");
    json!(editor.peer.heard).to_string().has("declined to answer (content_filter)");
}
