//! A table's settings, held against the table as it is now.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use connector_core::{Error, ErrorKind, Mode, Result, nearest};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::computed::Conditions;
use super::description::{find, own_key};
use super::likely_cursors::candidates;
use crate::config::{HardDeletes, Lookback, ScdType, Settings};
use crate::decoding::column::{Column, Kind};
use crate::decoding::value::Value;
use crate::dialects::{Description, Versions};

pub(crate) struct TableSchema {
    pub settings: Arc<Settings>,
    pub table: Description,
    pub name: String,
    /// The columns that land. The lists below hold places in this one.
    pub columns: Vec<Column>,
    pub arrow: SchemaRef,
    /// Empty when rows are only appended, or the table is only ever replaced.
    pub keys: Vec<usize>,
    /// The columns that tell a user which row is meant.
    pub naming: Vec<usize>,
    pub sequence: Vec<usize>,
    /// In the database's own type, whatever it lands as.
    pub cursor: Option<Column>,
    /// A constraint keeps the keys apart or, without keys, the rows.
    pub unique: bool,
    pub conditions: Conditions,
}

/// A column of the source that does not land.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LeftOut {
    pub name: String,
    pub id: Option<u32>,
    /// Among all of the source's columns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<usize>,
}

impl LeftOut {
    /// Whether this has become `column`.
    pub fn is(&self, column: &Column, has_ids: bool) -> bool {
        if has_ids { self.id == column.id } else { self.name == column.name }
    }
}

impl TableSchema {
    /// `is_stored_as_text` says whether the destination already holds a column as text.
    pub fn new(
        settings: Arc<Settings>,
        table: Description,
        is_stored_as_text: impl Fn(&Column) -> bool,
    ) -> Result<Self> {
        let name = settings.table.to_string();
        let cursor = cursor(&settings, &table)?.cloned();
        let named = |key, names: &[String]| -> Result<Vec<String>> {
            let mut found = Vec::new();
            for wanted in names {
                let column = find(&table, wanted).ok_or_else(|| no_column(&table, key, wanted))?;
                if !found.contains(&column.name) {
                    found.push(column.name.clone());
                }
            }
            Ok(found)
        };
        let mut naming = named("primary_keys", &settings.keys)?;
        if naming.is_empty() {
            naming = own_key(&table);
        }
        let keys = if settings.scd_type == ScdType::Append { Vec::new() } else { naming.clone() };
        let needs_key = match settings.scd_type {
            ScdType::Latest => cursor.is_some(),
            scd_type => scd_type == ScdType::History,
        };
        if needs_key && keys.is_empty() {
            let message = format!("{name} has no primary key, and {} needs one", settings.scd_type);
            return Err(Error::new(ErrorKind::Schema, "CANNOT_INGEST_TABLE_WITHOUT_PRIMARY_KEY", message)
                .with_help("Name the columns that identify a row in `primary_keys`, or set `scd_type: APPEND_ONLY`"));
        }
        let mut sequence = named("sequence_by", &settings.sequence)?;
        if sequence.is_empty() {
            sequence.extend(cursor.iter().map(|cursor| cursor.name.clone()));
        }

        let needed: Vec<_> =
            keys.iter().chain(&sequence).chain(cursor.iter().map(|c| &c.name)).collect();
        let include = named("include_columns", &settings.include)?;
        let exclude: Vec<_> = settings.exclude.iter().filter_map(|n| find(&table, n)).collect();
        if let Some(column) = exclude.iter().find(|column| needed.contains(&&column.name)) {
            let message = format!("{name}: column {:?} is a key, cursor or sequence", column.name);
            return Err(Error::config("exclude_columns", message)
                .with_help("Take it out of `exclude_columns`"));
        }
        // A misspelt name would let in what was meant to stay out; a dropped column cannot.
        for gone in settings.exclude.iter().filter(|name| find(&table, name).is_none()) {
            tracing::warn!("{}", no_column(&table, "exclude_columns", gone));
        }
        let mut columns = table.columns.clone();
        columns.retain(|column| {
            (include.is_empty() || include.contains(&column.name) || needed.contains(&&column.name))
                && exclude.iter().all(|excluded| excluded.name != column.name)
        });
        if columns.is_empty() {
            return Err(Error::config("exclude_columns", format!("{name} has no column to read"))
                .with_help("Leave at least one column in"));
        }
        // A column that has landed as text goes on so, although a new table would get a number.
        for column in &mut columns {
            let is_overridden = settings
                .types
                .iter()
                .any(|(wanted, _)| find(&table, wanted).is_some_and(|own| own.name == column.name));
            if column.respelt
                && column.kind.scalar().is_number()
                && !is_overridden
                && is_stored_as_text(column)
            {
                let is_list = matches!(column.kind, Kind::List(_));
                column.retype(&if is_list { Kind::List(Box::new(Kind::Text)) } else { Kind::Text });
            }
        }
        for (wanted, kind) in &settings.types {
            let Some(own) = find(&table, wanted) else {
                tracing::warn!("{}", no_column(&table, "column_types", wanted));
                continue;
            };
            columns.iter_mut().filter(|c| c.name == own.name).for_each(|c| c.retype(kind));
        }

        let place = |name: &String| columns.iter().position(|column| column.name == *name);
        let tells_apart = |name: &String| match place(name) {
            Some(at) if keys.is_empty() => !columns[at].nullable,
            _ => keys.contains(name),
        };
        let unique =
            table.indexes.iter().any(|index| index.unique && index.columns.iter().all(tells_apart));
        let [keys, naming, sequence] =
            [&keys, &naming, &sequence].map(|names| names.iter().filter_map(place).collect());
        let arrow = Arc::new(Schema::new(columns.iter().map(Column::field).collect::<Vec<_>>()));
        let conditions = Conditions::of(&settings);
        Ok(Self {
            settings,
            table,
            name,
            columns,
            arrow,
            keys,
            naming,
            sequence,
            cursor,
            unique,
            conditions,
        })
    }

    pub fn mode(&self) -> Mode {
        let keys = self.key_names();
        match self.settings.scd_type {
            _ if keys.is_empty() => Mode::Append,
            ScdType::History => Mode::History { keys, sequence: self.sequence_kind().data_type() },
            _ => Mode::Latest { keys },
        }
    }

    /// For a first load, where a name that the table lacks may be misspelt or outdated. One that is
    /// meant for several tables must also be close to a column that lands.
    pub fn refuse_misspelt_exclusions(&self) -> Result<()> {
        let landing = || self.columns.iter().map(|column| column.name.as_str());
        let mut unknown = self.settings.exclude.iter().filter(|n| find(&self.table, n).is_none());
        let misspelt =
            unknown.find(|name| self.settings.is_exclude_own || nearest(name, landing()).is_some());
        misspelt.map_or(Ok(()), |name| Err(no_column(&self.table, "exclude_columns", name)))
    }

    pub fn key_names(&self) -> Vec<String> {
        self.names(&self.keys)
    }

    pub fn names(&self, places: &[usize]) -> Vec<String> {
        places.iter().map(|at| self.columns[*at].name.clone()).collect()
    }

    /// The column of exactly this name, if it lands.
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The cursor, if it is an instant. One with no time zone could be hours from the clock.
    pub fn event_time(&self) -> Option<String> {
        let field = self.arrow.field_with_name(&self.cursor.as_ref()?.name).ok()?;
        match field.data_type() {
            arrow::datatypes::DataType::Timestamp(_, Some(_)) => Some(field.name().clone()),
            _ => None,
        }
    }

    /// The columns that say most about which row an appended row is: the table's key and its cursor.
    pub fn identifying(&self) -> Vec<String> {
        let mut names = self.names(&self.naming);
        names.extend(self.cursor.iter().map(|cursor| cursor.name.clone()));
        names.sort();
        names.dedup();
        names
    }

    pub fn left_out(&self) -> Vec<LeftOut> {
        let mut left_out = Vec::new();
        for (place, Column { name, id, .. }) in self.table.columns.iter().enumerate() {
            if self.column(name).is_none() {
                left_out.push(LeftOut { name: name.clone(), id: *id, place: Some(place) });
            }
        }
        left_out
    }

    /// Whether the settings keep a column of this name out, even if the source no longer has it.
    pub fn excludes(&self, name: &str) -> bool {
        match find(&self.table, name) {
            Some(own) => self.column(&own.name).is_none(),
            None => self.is_named_as_excluded(name),
        }
    }

    pub fn is_named_as_excluded(&self, name: &str) -> bool {
        self.settings.exclude.iter().any(|own| own.eq_ignore_ascii_case(name))
    }

    /// Whether this is not the table that had `identity`, as far as the database can tell.
    pub fn is_made_anew(&self, identity: Option<&String>) -> bool {
        identity.zip(self.table.identity.as_ref()).is_some_and(|(was, is)| was != is)
    }

    /// Row versions, where a row that nobody wrote cannot land differently.
    pub fn versions(&self) -> Option<&Versions> {
        let mut tests = self.settings.filter.iter().chain(&self.settings.deletion);
        if tests.all(|test| test.stable) { self.table.versions.as_ref() } else { None }
    }

    /// The server's clock, in milliseconds since 1970.
    pub fn now(&self) -> i64 {
        self.table.now.and_utc().timestamp_millis()
    }

    /// The server's clock, if `kind` is a date or a timestamp. A value with no zone may be in UTC or
    /// in the server's zone, so the earlier of the two counts.
    pub fn clock(&self, kind: &Kind) -> Option<Value> {
        let Description { now, local_now, .. } = self.table;
        let is_zoned = *kind == Kind::Timestamp { zoned: true };
        Value::at(if is_zoned { now } else { now.min(local_now) }, kind)
    }

    /// With no column to go by, a version starts at the time of its pass.
    pub fn sequence_kind(&self) -> Kind {
        let first = self.sequence.first();
        first.map_or(Kind::Timestamp { zoned: true }, |at| self.columns[*at].kind.clone())
    }

    /// With no key and no cursor, a change can only be applied by replacing every row.
    pub fn is_keyless_snapshot(&self) -> bool {
        self.keys.is_empty() && self.cursor.is_none()
    }

    /// Keys may repeat, so the database has to choose among their rows.
    pub fn is_ranked(&self) -> bool {
        !self.keys.is_empty() && !self.unique
    }

    pub fn is_indexed(&self, column: &Column) -> bool {
        self.table.indexes.iter().any(|index| index.columns.first() == Some(&column.name))
    }

    /// Changes when rows that nobody wrote could land differently.
    pub fn definition(&self) -> u64 {
        let mut parts = Vec::new();
        for Column { name, id, declared, kind, labels, expression, .. } in &self.columns {
            parts.push(format!("{name} {id:?} {declared} {kind} {labels:?} {expression}"));
        }
        for test in [&self.settings.filter, &self.settings.deletion] {
            parts.push(test.as_ref().map(|test| test.sql.clone()).unwrap_or_default());
        }
        parts.extend(self.names(&self.sequence));
        parts.extend(self.settings.query.clone());
        if self.is_keyless_snapshot() && self.settings.hard_deletes == HardDeletes::Keep {
            parts.push("keeps".to_owned());
        }
        xxh3_64(parts.join("\0").as_bytes())
    }
}

pub(super) fn no_column(table: &Description, key: &str, name: &str) -> Error {
    let names: Vec<_> = table.columns.iter().map(|column| column.name.as_str()).collect();
    let help = match nearest(name, names.iter().copied()) {
        Some(near) => format!("Did you mean {near:?}?"),
        None => format!("Choose from {names:?}"),
    };
    let message = format!("{} has no column {name:?}, which `{key}` names", table.name);
    Error::new(ErrorKind::Schema, "COLUMN_NOT_FOUND", message).with_key(key).with_help(help)
}

/// The one cursor's name, if there is to be one.
pub(crate) fn cursor_name(settings: &Settings) -> Result<Option<&String>> {
    let fault = match settings.cursors.as_deref() {
        Some([name]) if !name.is_empty() => return Ok(Some(name)),
        None if settings.scd_type != ScdType::Append => return Ok(None),
        None => "APPEND_ONLY needs a cursor column".to_owned(),
        Some(names) => format!("the cursor must be exactly one column, not {names:?}"),
    };
    let message = format!("{}: {fault}", settings.table);
    Err(Error::new(ErrorKind::Config, "INVALID_CURSOR_COLUMNS", message)
        .with_help("Name one column that rises whenever a row changes"))
}

fn cursor<'a>(settings: &Settings, table: &'a Description) -> Result<Option<&'a Column>> {
    let name = cursor_name(settings).map_err(|error| error.with_help(candidates(table)))?;
    let Some(name) = name else { return Ok(None) };
    let refuse = |code, fault: String| {
        Error::new(ErrorKind::Schema, code, format!("{}: {fault}", settings.table))
            .with_help(candidates(table))
    };
    let column = find(table, name).ok_or_else(|| {
        refuse("INVALID_CURSOR_COLUMNS", format!("there is no cursor column {name:?}"))
    })?;
    if !column.ordered {
        let fault = format!("column {name:?} is {}, which cannot be a cursor", column.declared);
        return Err(refuse("UNSUPPORTED_CURSOR_COLUMN_TYPE", fault));
    }
    if column.kind.data_type().is_numeric() && matches!(settings.lookback, Some(Lookback::Time(_)))
    {
        let message = format!("{}: `lookback` is a time, and {name:?} a number", settings.table);
        return Err(Error::config("lookback", message).with_help("Set it to a count, such as 1000"));
    }
    Ok(Some(column))
}
