//! Runs Weir's pipeline files. The `weir` command is a thin layer over this crate.
//!
//! A [`PipelineFile`] becomes a [`Plan`], which contacts nothing until it is told to
//! [run](Plan::run), [check](Plan::check), give its [status](Plan::status) or
//! [verify](Plan::verify). Each of those gives a report. A [`Service`] runs several plans on their
//! schedules. All need a Tokio runtime with I/O and time.
//!
//! ```
//! # tokio::runtime::Runtime::new()?.block_on(async {
//! # let folder = tempfile::tempdir()?;
//! # std::env::set_current_dir(&folder)?;
//! # rusqlite::Connection::open("shop.db")?.execute_batch(
//! #     "CREATE TABLE orders (id INTEGER PRIMARY KEY); INSERT INTO orders VALUES (1), (2)")?;
//! # std::fs::write("shop.yaml", "
//! # name: shop
//! # source: {query: {url: 'sqlite:shop.db', source_table: orders}}
//! # sink: {delta: {path: lake/orders}}")?;
//! let plan = weir::PipelineFile::read("shop.yaml")?.plan()?;
//! let report = plan.run(&weir::RunOptions::default()).await?;
//! for pass in &report.tables {
//!     println!("{}: inserted {}", pass.name, pass.changes.inserted);
//! }
//! # assert_eq!(report.tables[0].changes.inserted, 2);
//! # Ok::<(), Box<dyn std::error::Error>>(()) })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Each connector is a feature, and all are on by default: `postgres`, `mysql`, `sqlite`, `spark`,
//! `solace` and `delta`, with `cloud` for object stores. To use a connector of your own from a
//! pipeline file, see [`connector`].

#[cfg(feature = "query")]
mod bundle;
mod check;
mod checkpoints;
pub mod connector;
mod connectors;
mod decode;
#[cfg(feature = "delta")]
pub mod delta;
mod dry_run;
mod file;
mod folder;
mod gone;
#[cfg(feature = "query")]
pub mod init;
mod job;
#[cfg(feature = "query")]
mod lakeflow;
mod notice;
mod other_database;
mod plan;
mod registry;
mod report;
mod run;
mod schedule;
mod service;
#[cfg(feature = "solace")]
pub mod setup;
mod status;
mod target;
#[cfg(test)]
#[cfg(all(feature = "delta", feature = "solace", feature = "spark", feature = "sqlite"))]
mod tests;
mod verify;
mod volumes;

pub use connector_core;
pub use connector_core::{CancellationToken, Changes, Error, ErrorKind, Finding, Result, Verdict};

pub use check::{Check, CheckReport};
pub use file::PipelineFile;
pub use gone::Gone;
pub use notice::Notice;
pub use plan::Plan;
pub use registry::Registry;
pub use report::{Failure, Report};
pub use run::{Pass, RunError, RunOptions, Selection};
pub use service::{Service, files_at};
pub use status::Status;
pub use verify::{IdCheck, Repair, TableCheck, Verification};

/// An option that this pipeline cannot take.
fn usage(message: impl Into<String>, help: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, "BAD_USAGE", message).with_help(help)
}
