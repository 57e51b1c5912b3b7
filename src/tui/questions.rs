//! What each question says, and the answers that it offers.

use std::sync::mpsc::Sender;

use vouchsafe_broker::explain::yes_to_use;
use vouchsafe_broker::{Answer, Detail, Lifetime, Offer, Question};
use vouchsafe_common::text::{clip, count};
use vouchsafe_policy::{AbsPath, Action, Authority, BuiltIn, Profile, Request, Scope, Source};

use super::app::App;
use super::ask::{ALARM_BAR, About, BAR, Reply, yes_or_no};
use super::cards::Pen;
use super::draw::{Role, wrap_exact};
use super::work::Queued;
use super::{Line, Span};

const ASSISTED: &str =
    "/permissions profile assisted lets it edit and run sandboxed commands without asking.";

impl App {
    /// The whole command or diff goes to the scrollback, where nothing cuts it short.
    pub fn put_question(&mut self, question: Question, answer: Sender<Answer>) {
        let Question { operation, request, detail, decision, reason, notes, offers } = question;
        let pen = self.feed.pen;
        let workspace = &self.launch.workspace;
        let authority = &self.state.authority;
        let (title, once) = title(&request, &detail, authority);
        let title = crate::history::asked_in(&operation, title);
        let unconfined = matches!(request.action, Action::OutsideSandbox(_));
        let (role, mark) = if unconfined { ALARM_BAR } else { BAR };
        let (heading, body) = body(pen, (role, mark), &request, &detail);
        // Blank lines could otherwise push the part that matters out of sight.
        let long = (body.len() > self.screen.size().1 / 2).then(|| {
            format!("It takes {}: scroll up to read all of it.", count(body.len(), "row"))
        });
        if !body.is_empty() {
            self.feed.gap();
            self.feed.print(
                [pen.marked(role, mark, vec![pen.span(Role::Dim, &heading)]), body].concat(),
            );
        }
        let keys = keys(offers, once, &request, workspace);
        let mut notes: Vec<_> = long
            .into_iter()
            .chain([format!("Why: {reason} (rule {}).", decision.rule)])
            .chain(notes)
            .collect();
        let is_by_profile = decision.source == Source::Profile { profile: Profile::Manual };
        let would_lift = [BuiltIn::ConfinedCommand, BuiltIn::WriteInReach]
            .iter()
            .any(|it| decision.rule.is(*it));
        if is_by_profile && would_lift && authority.policy.forbids(Profile::Assisted).is_none() {
            notes.push(ASSISTED.to_owned());
        }
        let meanings = keys.iter().map(|(_, meaning, _)| meaning);
        let text: String = notes.iter().chain(meanings).map(|it| it.to_lowercase()).collect();
        notes.extend(self.explained.news_in(&text).into_iter().map(str::to_owned));
        self.feed.asked_about = Some(operation.clone());
        let about =
            if unconfined { About::Unconfined(answer, operation) } else { About::Call(answer) };
        self.open_ask(about, title, notes, keys);
    }

    pub fn ask_about_sign(&mut self, sign: char, held: Queued) {
        let (title, note) = match sign {
            '@' => (
                "Attach files as trusted?",
                "This workspace is untrusted. The model takes what @ attaches as coming from you, and it does not taint the conversation.",
            ),
            _ => (
                "Run this outside the sandbox?",
                "This workspace is untrusted. ! runs in your own shell with all your rights, so the repository's code can reach anything you can. Its output is trusted.",
            ),
        };
        let keys = yes_or_no("yes, and do not ask again in this session", "no");
        let notes = vec![clip(&held.shown, 500), note.to_owned()];
        self.open_ask(About::Sign(sign, held), title.to_owned(), notes, keys);
    }
}

/// The question, and what a plain yes means.
fn title(request: &Request, detail: &Detail, authority: &Authority) -> (String, &'static str) {
    let workspace = &authority.ground.workspace;
    let shown = |path: &std::path::Path| match path.strip_prefix(workspace) {
        Ok(inside) if !inside.as_os_str().is_empty() => inside.display().to_string(),
        _ => path.display().to_string(),
    };
    match &request.action {
        Action::Read(file) => (
            format!("Let {} read {}?", request.tool, shown(&file.path)),
            "yes, this once: the model sees it",
        ),
        Action::Write(file) if Some(&file.path) == authority.checkout.as_ref() => (
            format!("Let this command change the rest of the checkout, {}?", file.path),
            "yes, until this command ends",
        ),
        Action::Write(file) => (format!("Write {}?", shown(&file.path)), "yes, this change only"),
        Action::Net(net) if request.tool == "fetch" => {
            (format!("Fetch from {}?", net.host), "yes, this once")
        }
        Action::Net(net) => {
            (format!("Let it connect to {}?", net.host), "yes, until this command ends")
        }
        Action::Credential(facts) => (format!("Use your {facts}?"), yes_to_use(&facts.usage)),
        Action::OutsideSandbox(_) => (
            "Run the command above OUTSIDE THE SANDBOX?".to_owned(),
            "yes, this once, with all my rights",
        ),
        Action::Command(_) if matches!(detail, Detail::Input(_)) => {
            ("Send this to the job?".to_owned(), "yes, this once")
        }
        Action::Command(_) => {
            ("Run the command above?".to_owned(), "yes, this once, in the sandbox")
        }
        Action::Proceed => ("Go on with this?".to_owned(), "yes, this once"),
        Action::ExtensionProcess(process) => {
            (format!("Let {} run, as shown above?", process.name), "yes, this once")
        }
        Action::Plugin { name, .. } => (
            format!("Install {}?", name.replace('/', " ")),
            "yes: in every session, it gets all that is shown above",
        ),
        Action::Extension { name } if let Detail::Arguments { tool, .. } = detail => {
            (format!("Call {tool} on the MCP server {name}?"), "yes, this call only")
        }
        Action::Catalog { name } => (
            match detail {
                Detail::Diff(_) => {
                    format!("The MCP server {name} changed its tools. Use them?")
                }
                _ => format!("Use the tools of the MCP server {name}, as described above?"),
            },
            "yes, and pin them: a change asks again",
        ),
        Action::Reveal { .. } => (
            "Let the model read the text above?".to_owned(),
            "yes, as untrusted: it taints the conversation",
        ),
        other => (format!("Allow this {}?", other.capability()), "yes, this once"),
    }
}

/// A heading, and all that the question is about.
fn body(
    pen: Pen,
    (role, mark): (Role, &str),
    request: &Request,
    detail: &Detail,
) -> (String, Vec<Line>) {
    let exactly = |text: &str, start: &str| {
        let [first, rest] = [start, "↪ "].map(|sign| pen.span(role, &format!("{mark} {sign}")));
        let rows = |line| {
            let line = Span::styled(String::from(line), pen.theme.style(Role::Code));
            wrap_exact(line.into(), pen.width, first.clone(), rest.clone())
        };
        // Not `lines`, which would hide a carriage return at the end of one.
        text.trim_end_matches('\n').split('\n').flat_map(rows).collect()
    };
    match detail {
        Detail::Path => (String::new(), Vec::new()),
        Detail::Diff(diff) if diff.is_empty() => (String::new(), Vec::new()),
        Detail::Diff(diff) => {
            (format!("{} wants to make this change", request.tool), pen.diff(diff))
        }
        Detail::Text(text) => ("The model wants to read this".to_owned(), exactly(text, "│ ")),
        Detail::Plugin(text) => ("This is all that it asks for".to_owned(), exactly(text, "")),
        Detail::Piped { line, input } => (
            "pipe wants to give this input to the command beneath it".to_owned(),
            [exactly(input, "│ "), exactly(line, "$ ")].concat(),
        ),
        Detail::Extension { text, .. } => {
            ("An extension wants to run, in a sandbox of its own".into(), exactly(text, ""))
        }
        Detail::Call(text) => (format!("A hook asks about {}", request.tool), exactly(text, "")),
        Detail::Arguments { tool, json } => {
            (format!("{tool} would be sent these arguments"), exactly(json, ""))
        }
        Detail::Purpose(text) if matches!(request.action, Action::Credential(_)) => {
            (format!("{} wants a credential for", request.tool), exactly(text, ""))
        }
        Detail::Purpose(text) => {
            (format!("{} wants the network for", request.tool), exactly(text, ""))
        }
        Detail::Command(line) | Detail::Input(line) => {
            let size = count(line.lines().count(), "line");
            let wish = if matches!(detail, Detail::Input(_)) {
                "send this input"
            } else {
                "run this command"
            };
            (format!("{} wants to {wish} ({size})", request.tool), exactly(line, "$ "))
        }
    }
}

fn keys(
    offers: Vec<Offer>,
    once: &str,
    request: &Request,
    workspace: &AbsPath,
) -> Vec<(char, String, Reply)> {
    let mut keys = Vec::new();
    for offer in offers {
        let (letter, meaning, keepable) = match &offer {
            Offer::Once => ('y', once.to_owned(), false),
            Offer::AssistTool => (
                't',
                format!("yes, and let {} write within reach this session", request.tool),
                false,
            ),
            Offer::AllowExtension(name) => {
                ('t', format!("yes, and allow all from {name} this session"), false)
            }
            Offer::AllowPrefixes(prefixes) => {
                let prefixes = prefixes.join(" …`, `");
                ('p', format!("yes, and run `{prefixes} …` without asking this session"), false)
            }
            Offer::Vouch => (
                'v',
                "yes, and vouch for it: it runs unasked, and its output is trusted".to_owned(),
                true,
            ),
            Offer::Approve => ('y', "yes, until it changes".to_owned(), true),
            Offer::Expand(scope) => {
                ('g', format!("yes, and grant {}", clip(&shown_scope(scope, workspace), 300)), true)
            }
            Offer::TrustHost(_) => {
                ('h', "yes, grant it, and trust what this host says".to_owned(), true)
            }
            Offer::EndorseText => ('e', "yes, and endorse this text: it is trusted".into(), false),
            Offer::RestOfDirectory(dir) => {
                let dir = clip(&vouchsafe_common::paths::shown(workspace, dir), 200);
                ('d', format!("yes, and to this command's other changes in {dir}"), false)
            }
            Offer::Endorse(sources) => (
                'e',
                format!("yes, and endorse what was read from {}", count(sources.len(), "source")),
                false,
            ),
        };
        let kept = letter.to_ascii_uppercase();
        let meaning = if keepable {
            format!("{meaning} ({kept} keeps it for this workspace)")
        } else {
            meaning
        };
        keys.push((letter, meaning, Reply::Yes(offer.clone(), Lifetime::Session)));
        keys.extend(
            keepable.then(|| (kept, String::new(), Reply::Yes(offer, Lifetime::Workspace))),
        );
    }
    let of_model = request.tool != "plugin";
    keys.push((
        'n',
        if of_model { "no (r gives the model a reason)" } else { "no" }.to_owned(),
        Reply::No(Lifetime::Session),
    ));
    keys.extend(of_model.then(|| ('r', String::new(), Reply::NoBecause)));
    keys
}

/// A path in the workspace is shown from its top.
pub fn shown_scope(scope: &Scope, workspace: &AbsPath) -> String {
    scope.shown_with(|path| match path == workspace {
        true => path.to_string(),
        false => vouchsafe_common::paths::shown(workspace, path),
    })
}
