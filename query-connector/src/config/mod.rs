//! The `source.query` block of a pipeline file.

pub(crate) mod databricks_sql;
mod deletes;
mod lakeflow;
mod listing;
mod lookalikes;
mod pattern;
pub(crate) mod predicate;
mod scalars;
mod settings;
mod source_query;
mod start;
mod table;
mod table_list;
mod tables;

use std::collections::BTreeMap;

use secrecy::SecretString;
use serde::Deserialize;

pub(crate) use deletes::{HardDeletes, MaxDeletes};
pub use lakeflow::LakeflowPipeline;
pub(crate) use scalars::{Interval, Lookback, ScdType};
pub(crate) use settings::{FileFormat, Hold, Settings};
pub use start::Start;
pub use table::{Destination, Table};
use table_list::TableList;
pub use tables::Plan;

/// Declares a table's keys in both places that take them. A flattened struct would do the same, but
/// would cost a deserializer the line and column of each error.
macro_rules! table_keys {
    ($($key:ident: $type:ty,)*) => {
        /// The `source.query` block of a pipeline file: one table, or `tables` and their defaults.
        #[derive(Clone, Debug, Deserialize)]
        #[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
        #[serde(deny_unknown_fields)]
        pub struct QueryConfig {
            #[cfg_attr(feature = "schemars", schemars(with = "String"))]
            pub(crate) url: SecretString,
            #[cfg_attr(feature = "schemars", schemars(with = "Option<String>"))]
            pub(crate) password: Option<SecretString>,
            pub(crate) max_connections: Option<usize>,
            tables: Option<TableList>,
            exclude_tables: Option<Vec<String>>,
            $($key: Option<$type>,)*
        }

        /// One table's keys, or defaults for several.
        #[derive(Clone, Debug, Default, Deserialize)]
        #[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
        #[serde(deny_unknown_fields)]
        pub(crate) struct TableConfig {
            $(pub $key: Option<$type>,)*
        }

        impl QueryConfig {
            pub(crate) fn top_level(&self) -> TableConfig {
                TableConfig { $($key: self.$key.clone(),)* }
            }
        }

        impl TableConfig {
            fn or(self, defaults: Self) -> Self {
                Self { $($key: self.$key.or(defaults.$key),)* }
            }
        }
    };
}

table_keys! {
    source_catalog: String,
    source_schema: String,
    source_table: String,
    source_query: String,
    destination_catalog: String,
    destination_schema: String,
    destination_table: String,
    cursor_column: String,
    cursor_columns: Vec<String>,
    primary_keys: Vec<String>,
    sequence_by: Vec<String>,
    scd_type: ScdType,
    include_columns: Vec<String>,
    exclude_columns: Vec<String>,
    row_filter: String,
    deletion_condition: String,
    hard_deletes: bool,
    hard_deletion_sync_min_interval_in_seconds: u64,
    max_deletes: MaxDeletes,
    column_types: BTreeMap<String, String>,
    column_expressions: BTreeMap<String, String>,
    lookback: Lookback,
    sweep_interval: Interval,
    table_properties: BTreeMap<String, String>,
    clustering_columns: Vec<String>,
}

impl QueryConfig {
    /// Whether it lists `tables`, so that the sink's path is a folder of tables rather than one.
    pub fn has_tables(&self) -> bool {
        self.tables.is_some()
    }
}

impl TableConfig {
    /// Takes what this leaves unset from `defaults`. Keys that are two ways to say one thing are
    /// inherited together or not at all.
    pub fn inherit(mut self, defaults: &Self) -> Self {
        let mut defaults = defaults.clone();
        // A table that masks one more column must not lose the masks of the others.
        if let Some(own) = &mut self.column_expressions {
            for (column, expression) in defaults.column_expressions.take().unwrap_or_default() {
                if !own.keys().any(|name| name.eq_ignore_ascii_case(&column)) {
                    own.insert(column, expression);
                }
            }
        }
        if self.cursor_column.is_some() || self.cursor_columns.is_some() {
            defaults.cursor_column = None;
            defaults.cursor_columns = None;
        }
        if self.include_columns.is_some() || self.exclude_columns.is_some() {
            defaults.include_columns = None;
            defaults.exclude_columns = None;
        }
        if self.hard_deletes == Some(false)
            || self.hard_deletion_sync_min_interval_in_seconds.is_some()
        {
            defaults.hard_deletes = None;
            defaults.hard_deletion_sync_min_interval_in_seconds = None;
        }
        self.or(defaults)
    }

    /// Whether it keeps some of a table's values from landing.
    fn withholds(&self) -> bool {
        self.column_expressions.is_some()
            || self.include_columns.is_some()
            || self.exclude_columns.is_some()
            || self.row_filter.is_some()
    }
}
