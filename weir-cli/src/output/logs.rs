//! Turns the crates' `tracing` events into lines on stderr.

use std::fmt::{Debug, Write};
use std::time::SystemTime;

use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

use super::{Colour, escaped, is_interactive, is_json, note, paint};

/// Only these are heard. Other libraries log the headers and statements that they send, secrets and all.
pub const OWN_TARGETS: [&str; 11] = [
    "weir",
    "checkpoint",
    "connect_client",
    "connector_core",
    "event_decoder",
    "lake_sink",
    "query_connector",
    "solace_",
    "solclient",
    "spark_sink",
    "unity_catalog",
];

pub(super) fn start(verbosity: u8) {
    let level =
        [Level::INFO, Level::DEBUG].get(usize::from(verbosity)).copied().unwrap_or(Level::TRACE);
    let targets = Targets::new().with_targets(OWN_TARGETS.map(|target| (target, level)));
    tracing_subscriber::registry().with(targets).with(Lines).init();
}

struct Lines;

/// The name of a span `pipeline`, in which a service runs each of several.
#[derive(Default)]
struct PipelineName(String);

impl Visit for PipelineName {
    fn record_str(&mut self, _: &Field, value: &str) {
        value.clone_into(&mut self.0);
    }

    fn record_debug(&mut self, _: &Field, _: &dyn Debug) {}
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Lines {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        if let Some(span) = context.span(id)
            && span.name() == "pipeline"
        {
            let mut name = PipelineName::default();
            attributes.record(&mut name);
            span.extensions_mut().insert(name);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut message = text_of(event);
        if let Some(span) = context.event_span(event)
            && let Some(PipelineName(name)) = span.extensions().get()
            && !message.starts_with(&format!("{name}: "))
        {
            message = format!("{name}: {message}");
        }
        let (level, colour) = match *event.metadata().level() {
            Level::ERROR => ("error", Some(Colour::Red)),
            Level::WARN => ("warning", Some(Colour::Yellow)),
            Level::INFO => ("info", None),
            _ => ("debug", None),
        };
        let time = now();
        let text = escaped(&message);
        note(&match colour {
            _ if is_json() => {
                serde_json::json!({"time": time, "level": level, "message": message}).to_string()
            }
            _ if !is_interactive() => format!("{time} {level}: {text}"),
            Some(colour) => format!("{}: {text}", paint(&std::io::stderr(), colour, level)),
            None => text.into_owned(),
        });
    }
}

pub(super) fn now() -> String {
    humantime::format_rfc3339_millis(SystemTime::now()).to_string()
}

/// An event's message, and then its other fields.
pub fn text_of(event: &Event<'_>) -> String {
    let mut message = Message::default();
    event.record(&mut message);
    message.0
}

#[derive(Default)]
struct Message(String);

impl Visit for Message {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        match field.name() {
            "message" => self.0.insert_str(0, &format!("{value:?}")),
            name => write!(self.0, " {name}={value:?}").unwrap_or_default(),
        }
    }
}
