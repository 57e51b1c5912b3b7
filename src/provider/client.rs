//! One model at one endpoint: sends a request, and sends it again when that can help.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use reqwest::Response;
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::sync::lock;

use super::discover::{self, Served};
use super::estimate::room_for_reply;
use super::http::{self, Http, Patience};
use super::image::{self, Withheld};
use super::preset::OLLAMA;
use super::quirks::{Quirks, names_output_limit};
use super::wire::{Format, Outgoing, Reader, Sink};
use super::{
    Attempt, Completion, Endpoint, Model, ModelInfo, Progress, ProviderError, Request, anthropic,
    catalog, estimate, history, retry,
};
use crate::config::Settings;
use crate::config::models::price::Overrides;

/// How often one request is changed to suit the server.
const MOST_CHANGES: u32 = 6;
/// Keep-alives may stand for unseen reasoning, so they excuse this many times the usual silence.
const KEPT_ALIVE: u32 = 3;

pub struct Client {
    endpoint: Endpoint,
    http: OnceLock<Http>,
    learned: Mutex<Learned>,
    overrides: Overrides,
    pub(super) first_wait: Duration,
    pub(super) silence: Duration,
}

#[derive(Default)]
struct Learned {
    served: Option<Served>,
    /// The window that an overflow error named, which outranks every other source.
    enforced_window: Option<u64>,
    warned_of_truncation: bool,
    warned_of_effort: bool,
    quirks: Quirks,
    withheld: Withheld,
}

impl Client {
    pub fn new(endpoint: Endpoint) -> Self {
        // A model on a CPU is silent for as long as it takes to read the prompt.
        let slow = endpoint.is_loopback() || endpoint.preset.is_local();
        Self {
            endpoint,
            http: OnceLock::new(),
            learned: Mutex::default(),
            overrides: Overrides::default(),
            first_wait: Duration::from_millis(500),
            silence: Duration::from_mins(if slow { 30 } else { 10 }),
        }
    }

    /// With the prices, windows and stall limit that a person has set.
    pub(crate) fn configured(endpoint: Endpoint, settings: &Settings) -> Self {
        let usual = Self::new(endpoint);
        let silence = settings.stall_timeout_s.map(|it| Duration::from_secs(it.get().into()));
        Self {
            overrides: settings.models.clone(),
            silence: silence.unwrap_or(usual.silence),
            ..usual
        }
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    pub fn models(&self) -> Result<Vec<String>, ProviderError> {
        let models = discover::list(self.http()?, &self.endpoint, None)?;
        Ok(models.into_iter().map(|model| model.id).collect())
    }

    pub(super) fn http(&self) -> Result<&Http, ProviderError> {
        if let Some(http) = self.http.get() {
            return Ok(http);
        }
        let http = Http::new(&self.endpoint)?;
        Ok(self.http.get_or_init(|| http))
    }

    fn learned(&self) -> MutexGuard<'_, Learned> {
        lock(&self.learned)
    }

    fn served(&self, cancel: Option<&Cancel>) -> Result<Served, ProviderError> {
        let known = self.learned().served.clone();
        // Ollama has no window to report until a request has loaded the model.
        let served = match known {
            Some(known) if known.window.is_some() || *self.endpoint.preset != OLLAMA => {
                return Ok(known);
            }
            Some(known) => {
                let window =
                    discover::native_window(self.http()?, &self.endpoint, &known.id, cancel);
                Served { window, ..known }
            }
            None => discover::served(self.http()?, &self.endpoint, cancel)?,
        };
        self.learned().served = Some(served.clone());
        Ok(served)
    }

    /// For a model that the table lacks. The provider is asked once, and need not answer.
    fn listed_window(
        &self,
        model: &str,
        cancel: Option<&Cancel>,
    ) -> Result<Option<u64>, ProviderError> {
        if let Some(known) = &self.learned().served {
            return Ok(known.window);
        }
        let listed = match discover::list(self.http()?, &self.endpoint, cancel) {
            // The request would only run into the same, and a key command would run twice.
            Err(error @ (ProviderError::Credential(_) | ProviderError::Cancelled)) => {
                return Err(error);
            }
            listed => listed.unwrap_or_default(),
        };
        let window = listed.into_iter().find(|it| it.id == model).and_then(|it| it.window);
        self.learned().served = Some(Served { id: model.to_owned(), window });
        Ok(window)
    }

    fn info(&self, cancel: Option<&Cancel>) -> Result<ModelInfo, ProviderError> {
        let endpoint = &self.endpoint;
        let served = match endpoint.model() {
            Some(id) if !endpoint.preset.is_local() => Served { id: id.to_owned(), window: None },
            _ => self.served(cancel)?,
        };
        let effort = endpoint.effort_for(&served.id).unwrap_or_default();
        let mut info = ModelInfo {
            provider: endpoint.provider_id().to_owned(),
            model: served.id,
            chosen: endpoint.model_was_chosen(),
            effort,
            host: endpoint.host().to_owned(),
            context_window: None,
            price: None,
        };
        let configured = self.overrides.get(&info.model);
        // A person may ask for less than the server enforces, but cannot get more.
        let stated = [self.learned().enforced_window, configured.and_then(|it| it.window)];
        info.context_window =
            stated.into_iter().flatten().min().or(served.window).or(catalog::window(&info));
        if info.context_window.is_none() && !endpoint.preset.is_local() {
            info.context_window = self.listed_window(&info.model, cancel)?;
        }
        let price = configured.and_then(|it| it.price.clone()).or_else(|| catalog::price(&info));
        info.price = price.map(Box::new);
        Ok(info)
    }

    /// `None` leaves the length of the reply to the server.
    fn max_output(&self, model: &str, request: Request<'_>, quirks: &Quirks) -> Option<u64> {
        let configured = self.overrides.get(model).and_then(|it| it.max_output);
        let cap = request.max_output.map(|cap| cap.load(Relaxed));
        let own = configured.or(catalog::output_limit(model));
        let asked = match self.endpoint.preset.format {
            Format::Messages => Some(own.unwrap_or(anthropic::ASSUMED_LIMIT)),
            Format::Chat | Format::Responses => configured.or(cap.map(|cap| own.unwrap_or(cap))),
        };
        let window = self.learned().enforced_window;
        let fitting = window.map(|it| room_for_reply(it, estimate::estimate_tokens(&request)));
        [cap, quirks.output_limit, fitting].into_iter().flatten().chain([asked?]).min()
    }

    fn body(
        &self,
        model: &str,
        request: Request<'_>,
        quirks: &Quirks,
        max_output: Option<u64>,
        progress: Sink<'_>,
    ) -> String {
        let endpoint = &self.endpoint;
        if let Err(unfit) = endpoint.effort_for(model)
            && !std::mem::replace(&mut self.learned().warned_of_effort, true)
        {
            progress(Progress::Warning(&format!("{unfit}. Its own default applies")));
        }
        let outgoing = Outgoing {
            endpoint,
            model,
            system: Some(request.system).filter(|system| !system.trim().is_empty()),
            tools: request.tools,
            turns: &history::turns(request.messages, &endpoint.origin(model), quirks),
            max_output,
            quirks,
        };
        endpoint.preset.format.encode(&outgoing).text()
    }

    fn exchange(
        &self,
        body: String,
        model: &str,
        request_id: &mut Option<String>,
        cancel: &Cancel,
        progress: Sink<'_>,
    ) -> Result<Completion, ProviderError> {
        let endpoint = &self.endpoint;
        let http = self.http()?;
        let shared = RefCell::new(progress);
        let told = Cell::new(false);
        let progress: Sink<'_> = &mut |event| (shared.borrow_mut())(event);
        let on_delay = &|| {
            if !told.replace(true) {
                let limit = self.silence.as_secs();
                (shared.borrow_mut())(Progress::Warning(&format!(
                    "still waiting for the provider; the request ends after {limit} s of silence"
                )));
            }
        };
        let patience = Patience { cancel: Some(cancel), silence: self.silence, on_delay };
        let path = &endpoint.path_for(model);
        progress(Progress::Attempt(Attempt::Sending { path, body: &body }));
        let response = http.post(path, body, patience)?;
        progress(Progress::Attempt(Attempt::Status(response.status().as_u16())));
        *request_id = http::request_id(endpoint, response.headers());
        self.read_reply(response, model, patience, progress)
    }

    fn read_reply(
        &self,
        response: Response,
        model: &str,
        patience: Patience<'_>,
        progress: Sink<'_>,
    ) -> Result<Completion, ProviderError> {
        let endpoint = &self.endpoint;
        let http = self.http()?;
        let mut response = http.accepted(response, patience)?;
        let rate_limits = http::rate_limits(endpoint, response.headers());
        let mut reader = Reader::new(endpoint);
        let mut advanced = Instant::now();
        while !reader.is_done()
            && let Some(chunk) = http.chunk(&mut response, patience)?
        {
            let before = reader.events_read();
            reader.feed(chunk.as_ref(), progress)?;
            if reader.events_read() > before {
                advanced = Instant::now();
            } else if advanced.elapsed() > self.silence * KEPT_ALIVE {
                return Err(ProviderError::Stalled { after: advanced.elapsed() });
            }
        }
        http.release(response);
        Ok(Completion { rate_limits, ..reader.finish(&endpoint.origin(model), progress)? })
    }

    /// Some local servers drop the start of a long prompt and say nothing.
    fn check_truncation(&self, request: Request<'_>, completion: &Completion, progress: Sink<'_>) {
        let Some(read) = completion.usage.map(|usage| usage.input_tokens).filter(|&read| read > 0)
        else {
            return;
        };
        let sent = estimate::without_reasoning(&request);
        if sent > 2048
            && read < sent / 2
            && !std::mem::replace(&mut self.learned().warned_of_truncation, true)
        {
            progress(Progress::Warning(&format!(
                "the server read {read} tokens of about {sent} sent, so it may be dropping the start of \
                 the conversation; raise its context size (for Ollama, OLLAMA_CONTEXT_LENGTH)"
            )));
        }
    }
}

impl Model for Client {
    fn describe(&self) -> Result<ModelInfo, ProviderError> {
        self.info(None)
    }

    fn prepare(&self, cancel: &Cancel) {
        self.endpoint.keyring.prepare(cancel);
    }

    fn describe_unless(&self, cancel: &Cancel) -> Result<ModelInfo, ProviderError> {
        self.info(Some(cancel))
    }

    fn complete(
        &self,
        request: Request<'_>,
        cancel: &Cancel,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Completion, ProviderError> {
        let http = self.http()?;
        let model = match self.endpoint.model() {
            Some(model) => model.to_owned(),
            None => self.served(Some(cancel))?.id,
        };
        let mut failures = 0;
        let mut changes = 0;
        let mut waited = Duration::ZERO;
        // Only a request that succeeds with a change shows that the change was needed.
        let mut quirks = self.learned().quirks.clone();
        let mut withheld = self.learned().withheld.clone();
        let mut dropped = None;
        loop {
            let messages = &*withheld.applied(request.messages);
            let request = Request { messages, ..request };
            let max_output = self.max_output(&model, request, &quirks);
            let body = self.body(&model, request, &quirks, max_output, progress);
            let mut request_id = None;
            let error = match self.exchange(body, &model, &mut request_id, cancel, progress) {
                Ok(completion) => {
                    if changes > 0 {
                        self.learned().quirks = quirks;
                    }
                    if let Some(warning) = dropped.as_deref() {
                        progress(Progress::Warning(warning));
                        self.learned().withheld = withheld;
                    }
                    self.check_truncation(request, &completion, progress);
                    return Ok(completion);
                }
                Err(error) => error,
            };
            // Before the id is added, in which a number could pass for a limit.
            let mut is_changed = quirks.learn(&error, max_output, messages);
            let error = error.naming_request(request_id.as_deref());
            progress(Progress::Attempt(Attempt::Failed(&error)));
            http.tend_connections();
            if let ProviderError::Overflow { window: Some(window), ref detail } = error {
                self.learned().enforced_window = Some(window);
                // Some servers count the limit on the reply as if it were used.
                let is_lower = self.max_output(&model, request, &quirks) < max_output;
                if !is_lower || !names_output_limit(detail) {
                    return Err(error);
                }
                is_changed = true;
            }
            if !is_changed
                && image::may_be_refused(&error)
                && let Some(warning) = withheld.extend(messages, &error)
            {
                dropped = Some(warning);
                is_changed = true;
            }
            let plan = if is_changed {
                changes += 1;
                (changes <= MOST_CHANGES).then_some((Duration::ZERO, failures + 1))
            } else {
                failures += 1;
                retry::plan(&error, failures, self.first_wait, waited)
            };
            let Some((wait, allowed)) = plan else { return Err(error) };
            progress(Progress::Retrying {
                attempt: failures + changes + 1,
                of: allowed + changes,
                wait,
                reason: &error.reason(),
            });
            http.sleep(wait, cancel)?;
            waited += wait;
        }
    }
}
