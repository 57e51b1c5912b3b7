//! What a client that attaches now has missed, and will not find in the session's journal.

use std::collections::VecDeque;

use vouchsafe_common::text::push_to_tail;

use crate::history::{Line, Record, thread_of};
use crate::session::{Event, Live};

const OUTPUT_BYTES: usize = 4_096;
const MAX_WARNINGS: usize = 20;

#[derive(Default)]
pub struct CatchUp {
    /// The running turn of the side conversation.
    asides: Vec<Line>,
    reasoning: String,
    text: String,
    /// The running command, and the end of its output.
    output: Option<(String, String)>,
    /// What went wrong while nobody was attached.
    unheard: VecDeque<String>,
}

impl CatchUp {
    pub fn note(&mut self, event: &Event, heard: bool) {
        match event {
            Event::Live(Live::Text { text }) => self.text += text,
            Event::Live(Live::Reasoning { text }) => self.reasoning += text,
            Event::Live(Live::Retry { .. }) => (self.text, self.reasoning) = Default::default(),
            Event::Live(Live::Output { operation_id, text })
                if thread_of(operation_id).is_none() =>
            {
                self.output.take_if(|(operation, _)| operation != operation_id);
                let (_, tail) = self.output.get_or_insert((operation_id.clone(), String::new()));
                push_to_tail(tail, text, OUTPUT_BYTES);
            }
            Event::Live(Live::Warning { message }) if !heard => self.keep(message.clone()),
            Event::Live(Live::Agent { agent, event }) if !heard => {
                if let Live::Warning { message } = &**event {
                    self.keep(format!("{agent}: {message}"));
                }
            }
            Event::Refused(error) | Event::WorkOver(Err(error)) if !heard => {
                self.keep(error.to_string());
            }
            Event::Recorded(line) if line.thread().is_none() => self.supersede(line),
            Event::Aside(line) => {
                self.supersede(line);
                self.asides.push(line.clone());
            }
            _ => {}
        }
        if matches!(event, Event::WorkOver(_)) {
            *self = Self { unheard: std::mem::take(&mut self.unheard), ..Self::default() };
        }
    }

    fn supersede(&mut self, line: &Line) {
        match &line.record {
            Record::Reply { .. } | Record::Failure { .. } | Record::TurnEnd { .. } => {
                (self.text, self.reasoning) = Default::default();
            }
            Record::Outcome(outcome) => {
                self.output.take_if(|(operation, _)| *operation == outcome.operation);
            }
            _ => {}
        }
    }

    fn keep(&mut self, warning: String) {
        if self.unheard.len() == MAX_WARNINGS {
            self.unheard.pop_front();
        }
        self.unheard.push_back(warning);
    }

    pub fn replay(&mut self) -> Vec<Event> {
        let some = |text: &String| Some(text.clone()).filter(|it| !it.is_empty());
        let warnings = self.unheard.drain(..).map(|message| Event::Live(Live::Warning { message }));
        let live = [
            some(&self.reasoning).map(|text| Live::Reasoning { text }),
            some(&self.text).map(|text| Live::Text { text }),
            self.output.clone().map(|(operation_id, text)| Live::Output { operation_id, text }),
        ];
        let asides = self.asides.iter().cloned().map(Event::Aside);
        warnings.chain(asides).chain(live.into_iter().flatten().map(Event::Live)).collect()
    }
}
