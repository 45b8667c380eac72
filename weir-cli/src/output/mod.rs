//! Everything that is printed. Results go to stdout; progress, logs and errors to stderr.

pub mod endpoint;
mod health;
pub mod logs;
pub mod metrics;
pub mod passes;
pub mod progress;
pub mod rows;

use std::borrow::Cow;
use std::io::{IsTerminal, Write};
use std::sync::{LazyLock, OnceLock};

use connector_core::Error;
use indicatif::MultiProgress;
use serde_json::{Value, json};

static JSON: OnceLock<bool> = OnceLock::new();
/// The progress bars, which step aside for each line that is printed.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

#[derive(Clone, Copy)]
pub enum Colour {
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

pub fn start(verbosity: u8, json: bool) {
    JSON.get_or_init(|| json);
    logs::start(verbosity);
}

pub fn is_json() -> bool {
    JSON.get() == Some(&true)
}

/// Whether a person is watching stderr.
fn is_interactive() -> bool {
    !is_json()
        && std::io::stderr().is_terminal()
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// `text` in `colour`, if `stream` is a terminal and `NO_COLOR` is not set.
pub fn paint(stream: &impl IsTerminal, colour: Colour, text: &str) -> String {
    let is_wanted =
        stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    if is_wanted { format!("\x1b[1;{}m{text}\x1b[0m", colour as u8) } else { text.to_owned() }
}

/// `text` with whatever could drive a terminal, or turn a line around, written as an escape.
pub fn escaped(text: &str) -> Cow<'_, str> {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars()
        .map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// Prints to stdout as it is. A reader that has gone, as `head` does, is no reason to stop a pipeline.
pub fn print(text: &str) {
    BARS.suspend(|| writeln!(std::io::stdout(), "{text}").ok());
}

/// Prints one result: `line` for people, `object` for machines.
pub fn result(line: &str, object: &Value) {
    if is_json() { print(&object.to_string()) } else { print(&escaped(line)) }
}

fn note(text: &str) {
    BARS.suspend(|| writeln!(std::io::stderr(), "{text}").ok());
}

/// Prints `error`, which is about the table or pipeline `subject`, if there are several.
pub fn error(subject: Option<&str>, error: &Error) {
    let code = error.code();
    let place = error.place();
    let cause = error.cause();
    let help = error.help();
    if is_json() {
        let message = error.to_string();
        let object = json!({
            "time": logs::now(), "level": "error", "code": code, "table": subject,
            "message": message, "place": place, "cause": cause, "help": help,
        });
        return note(&object.to_string());
    }
    let stderr = std::io::stderr();
    let mut message = error.to_string();
    if let Some(subject) = subject
        && !message.starts_with(&format!("{subject}: "))
    {
        message = format!("{subject}: {message}");
    }
    let mut text = format!(
        "{}: {}",
        paint(&stderr, Colour::Red, &format!("error[{code}]")),
        escaped(&message)
    );
    for (label, detail) in [("at", place), ("cause", cause.as_deref()), ("help", help)] {
        if let Some(detail) = detail {
            text += &format!("\n  {}: {}", paint(&stderr, Colour::Cyan, label), escaped(detail));
        }
    }
    note(&text);
}

pub fn failure(failure: &weir::Failure) {
    error(failure.table.as_deref(), &failure.error);
}

/// Says that a table is no longer among those of its source.
pub fn gone(weir::Gone { name, destination, .. }: &weir::Gone) {
    result(
        &format!(
            "{name}: was dropped, renamed or excluded at the source; its rows stay in {destination}"
        ),
        &json!({"table": name, "gone": true, "destination": destination}),
    );
}

/// `count` with its thousands apart.
pub fn count(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// What to add to a table's line when its destination keeps rows that have left the source.
pub fn kept_rows(rows: u64) -> String {
    format!("; keeps {} that the source no longer has", counted(rows, "row"))
}

/// `number` of `noun`, such as "1 row" or "1,200 rows".
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_drive_the_terminal() {
        assert_eq!(escaped("é\x1b[2J\n\u{9b}\u{202e}\"ok\""), r#"é\u{1b}[2J\n\u{9b}\u{202e}"ok""#);
    }
}
