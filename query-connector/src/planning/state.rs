//! What a position of this source holds.

use std::time::Duration;

use arrow::datatypes::{DataType, Schema};
use connector_core::{ErrorKind, Position, Result};
use serde::{Deserialize, Serialize};

use super::checksums::{Groups, Seen};
use super::column_changes::KnownColumn;
use super::eras::Era;
use super::table_schema::LeftOut;
use super::version_1;
use crate::Start;
use crate::config::ScdType;
use crate::decoding::column::Column;
use crate::decoding::value::Value;
use crate::dialects::{TableName, Versions};

const VERSION: u32 = 2;
const OWNER_PREFIX: &str = "source table ";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    pub scd_type: ScdType,
    pub keys: Vec<String>,
    pub cursor: Option<String>,
    /// See [`TableSchema::identifying`](super::table_schema::TableSchema::identifying).
    pub identifying: Vec<String>,
    /// See [`TableSchema::definition`](super::table_schema::TableSchema::definition).
    pub definition: u64,
    /// The columns that land, in order.
    pub columns: Vec<KnownColumn>,
    pub left_out: Vec<LeftOut>,
    /// For rows that are only appended, the oldest first.
    pub eras: Vec<Era>,
    /// Where the table was read. See [`Dialect::address`](crate::dialects::Dialect::address).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// See [`Description::identity`](crate::dialects::Description::identity).
    pub identity: Option<String>,
    /// See [`Description::row_security`](crate::dialects::Description::row_security).
    pub row_security: Option<String>,
    /// See [`Resume::destination`](connector_core::Resume::destination).
    pub destination: Option<String>,

    /// The highest cursor that was not in the future.
    pub mark: Option<Value>,
    /// Where the next cursor read starts; none for the start of the table.
    pub floor: Option<Value>,
    /// The rows that the next pass reads even if nothing changes.
    pub recent: Seen,

    /// The last sweep, or the load.
    pub sweep: Sweep,
    /// As of that sweep. See [`Description::storage`](crate::dialects::Description::storage).
    pub storage: String,
    /// Likewise. See [`Description::server_run`](crate::dialects::Description::server_run).
    pub server_run: String,

    /// When hard deletes were last applied, in milliseconds since 1970 by the server's clock.
    pub deleted_at: Option<i64>,
    /// The destination's rows that the source lacked when they were last counted.
    pub kept: u64,
    /// Those rows may have been kept on purpose, before deletes were followed by default.
    pub may_be_archive: bool,

    /// The name of the digest's index, among the source's files.
    pub digest: Option<String>,
    /// What was sent, where there is no digest or it may be lost.
    pub sent: Option<Groups>,
}

/// When the whole table was last looked at.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sweep {
    /// Milliseconds since 1970, by the server's clock.
    pub at: i64,
    pub took_ms: u64,
    pub versions: Option<Versions>,
}

/// A position's state, in the format that it was stored in.
#[derive(Clone, Debug)]
pub(crate) enum Stored {
    Version1(Box<version_1::State>),
    Current(Box<State>),
}

/// Whether `interval` has passed. A clock that went back makes it so.
pub(crate) fn has_passed(interval: Duration, since: i64, now: i64) -> bool {
    match u128::try_from(now.saturating_sub(since)) {
        Ok(age) => age >= interval.as_millis(),
        Err(_) => true,
    }
}

/// Leaves the host out, since a table stays the same table when its server fails over.
fn owner(table: &TableName) -> String {
    let parts = table.catalog.iter().chain(&table.schema).chain([&table.table]);
    let parts: Vec<_> = parts.map(|part| serde_json::Value::from(&**part).to_string()).collect();
    format!("{OWNER_PREFIX}{}", parts.join("."))
}

impl Stored {
    /// The state in `position`, unless that belongs to something other than `table`.
    pub fn read(position: &Position, table: &TableName, start: Start) -> Result<Option<Self>> {
        // Starting again may follow a renamed table, but never takes over a queue's position.
        let is_table = position.owner().starts_with(OWNER_PREFIX);
        let follows = is_table && start != Start::Normal;
        let owner = if follows { position.owner().to_owned() } else { owner(table) };
        let stored = match position.version() {
            1 => position.state(&owner, VERSION).map(Self::Version1),
            _ => position.state(&owner, VERSION).map(Self::Current),
        };
        match stored {
            Ok(stored) => Ok(Some(stored)),
            Err(_) if is_table && start == Start::FullRefresh => Ok(None),
            Err(error) if is_table && error.kind() == ErrorKind::Conflict => Err(error.with_help(
                "Point the pipeline back at that table, and give a second one a `name` and a destination of its own. If this one takes its place, run once with --resync",
            )),
            Err(error) => Err(error),
        }
    }

    /// Whether `column` has landed as text. `table` is the destination, if it can be read back.
    pub fn has_as_text(&self, column: &Column, table: Option<&Schema>) -> bool {
        let is_text = |stored: &DataType| match stored {
            DataType::List(element) => element.data_type().is_string(),
            plain => plain.is_string(),
        };
        match (self, table) {
            (Self::Current(state), _) => state.columns.iter().any(|known| {
                (known.name == column.name || known.id.is_some() && known.id == column.id)
                    && known.declared == column.declared
                    && known.lands_as.contains("string")
            }),
            (Self::Version1(_), Some(table)) => {
                table.field_with_name(&column.name).is_ok_and(|field| is_text(field.data_type()))
            }
            (Self::Version1(_), None) => true,
        }
    }

    /// The cursor column and its mark.
    pub fn mark(&self) -> Option<(&String, &Value)> {
        match self {
            Self::Version1(state) => state.cursor.as_ref().zip(state.mark.as_ref()),
            Self::Current(state) => state.cursor.as_ref().zip(state.mark.as_ref()),
        }
    }

    /// See [`State::kept`].
    pub fn kept(&self) -> u64 {
        match self {
            Self::Version1(_) => 0,
            Self::Current(state) => state.kept,
        }
    }

    pub fn digest(&self) -> Option<&str> {
        match self {
            Self::Version1(_) => None,
            Self::Current(state) => state.digest.as_deref(),
        }
    }
}

impl State {
    /// The `definition` of a table that version 1 stored, or that is being taken over.
    pub const UNKNOWN_DEFINITION: u64 = 0;

    pub fn position(&self, table: &TableName) -> Result<Position> {
        Position::new(owner(table), VERSION, self)
    }

    /// That of any table, if `position` has today's format.
    pub fn of(position: &Position) -> Option<Self> {
        if position.version() != VERSION || !position.owner().starts_with(OWNER_PREFIX) {
            return None;
        }
        position.state(position.owner(), VERSION).ok()
    }

    /// All of the source's columns, in order.
    pub fn source_columns(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.columns.iter().map(|known| known.name.as_str()).collect();
        for LeftOut { name, place, .. } in &self.left_out {
            names.insert(place.unwrap_or(usize::MAX).min(names.len()), name);
        }
        names
    }

    /// Those that were computed or left out.
    pub fn hidden_columns(&self) -> Vec<&str> {
        let computed = self.columns.iter().filter(|known| known.is_computed);
        let left_out = self.left_out.iter().map(|old| old.name.as_str());
        computed.map(|known| known.name.as_str()).chain(left_out).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIXTURE: &str = include_str!("../../fixtures/position-v2.json");

    fn table() -> TableName {
        TableName { catalog: None, schema: None, table: "t".to_owned() }
    }

    #[test]
    fn version_2_is_written_as_it_was_read() {
        let position: Position = serde_json::from_str(FIXTURE).unwrap();
        let stored = Stored::read(&position, &table(), Start::Normal).unwrap();
        let Some(Stored::Current(state)) = stored else { panic!("{stored:?}") };
        assert_eq!(state.eras.len(), 1);
        assert_eq!(state.position(&table()).unwrap(), position);
    }

    #[test]
    fn fuzzed_position_reads_back_and_its_numbers_stay_numbers() {
        let marks = [
            r#""number":"-50.25""#,
            r#""instant":1740819600000000"#,
            r#""date":20000"#,
            r#""float":0.5"#,
        ];
        connector_core::property::fuzz_bytes(
            &marks.map(|mark| FIXTURE.replace(r#""number":"5000""#, mark)),
            |json| {
                let Ok(position) = serde_json::from_slice::<Position>(json) else { return false };
                let Ok(state) = position.state::<State>(position.owner(), VERSION) else {
                    return false;
                };
                let again = Position::new("t", VERSION, &state).unwrap();
                assert_eq!(again.state::<State>("t", VERSION).unwrap(), state);
                for lower in state.mark.iter().filter_map(|mark| mark.back(None)) {
                    if let Value::Number(_) | Value::Float(_) = lower {
                        lower.text().parse::<f64>().unwrap();
                    }
                }
                true
            },
        );
    }
}
