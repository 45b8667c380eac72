//! What the pipelines have done since the process started, for Prometheus.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use connector_core::{Changes, Event};
use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use weir::{Notice, Pass, Plan};

use super::health::PipelineHealth;

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Pipeline {
    pipeline: String,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Table {
    pipeline: String,
    table: String,
}

impl Table {
    /// For what is no one table's, such as a database whose tables cannot be listed.
    fn none_of(pipeline: &str) -> Self {
        Self { pipeline: pipeline.to_owned(), table: String::new() }
    }
}

type Counters = Family<Table, Counter>;
type Gauges = Family<Table, Gauge>;
type Histograms = Family<Table, Histogram, fn() -> Histogram>;
type Count = fn(&Changes) -> u64;

const CHANGES: [(&str, &str, Count); 6] = [
    ("rows_inserted", "Rows added or published", |changes| changes.inserted),
    ("rows_updated", "Keys whose row changed", |changes| changes.updated),
    ("rows_deleted", "Keys removed", |changes| changes.deleted),
    ("duplicates_dropped", "Messages that came again", |changes| changes.duplicates),
    ("messages_rejected", "Messages that could not be decoded", |changes| changes.rejected),
    ("rows_found_by_sweep", "Changes that the cursor missed", |changes| changes.late),
];

pub struct Metrics {
    registry: Registry,
    health: Mutex<BTreeMap<String, PipelineHealth>>,
    pipeline_ready: Family<Pipeline, Gauge>,
    next_run: Family<Pipeline, Gauge>,
    ready: Gauges,
    last_commit: Gauges,
    last_success: Gauges,
    last_sweep: Gauges,
    rows_read: Counters,
    bytes_read: Counters,
    commits: Counters,
    errors: Counters,
    changes: [(Counters, Count); 6],
    commit_time: Histograms,
    delay: Histograms,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

/// Its buckets go from 10 ms to about three hours.
fn add_histograms(registry: &mut Registry, name: &str, help: &str) -> Histograms {
    let family =
        Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(0.01, 4.0, 11)));
    registry.register(name, help, family.clone());
    family
}

fn seconds(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().cast_signed()
}

impl Metrics {
    pub fn new(plans: &[Plan]) -> Self {
        let mut registry = Registry::with_prefix("weir");
        let all = &mut registry;
        let started = ConstGauge::new(seconds(SystemTime::now()));
        all.register("start_timestamp_seconds", "When this process started", started);
        let health = plans.iter().map(|plan| (plan.name(), PipelineHealth::new(plan)));
        let metrics = Self {
            health: Mutex::new(health.collect()),
            pipeline_ready: add(all, "pipeline_ready", "1 if all of the pipeline is working"),
            next_run: add(all, "next_run_timestamp_seconds", "When the next run or retry is due"),
            ready: add(all, "ready", "1 if it is connected, or its last pass succeeded"),
            last_commit: add(all, "last_commit_timestamp_seconds", "When it last committed"),
            last_success: add(all, "last_success_timestamp_seconds", "When it was last up to date"),
            last_sweep: add(
                all,
                "last_sweep_timestamp_seconds",
                "When it was last checked in full",
            ),
            rows_read: add(all, "rows_read", "Rows that the source has sent on"),
            bytes_read: add(all, "bytes_read", "Their size in memory"),
            commits: add(all, "commits", "Durable commits"),
            errors: add(all, "errors", "Errors that led to a retry or ended a pass"),
            changes: CHANGES.map(|(name, help, count)| (add(all, name, help), count)),
            commit_time: add_histograms(all, "commit_duration_seconds", "How long a commit took"),
            delay: add_histograms(all, "event_delay_seconds", "From a commit's oldest event to it"),
            registry,
        };
        for plan in plans.iter().filter(|plan| !plan.is_queue()) {
            metrics.errors.get_or_create_owned(&Table::none_of(&plan.name()));
        }
        metrics
    }

    fn health(&self) -> MutexGuard<'_, BTreeMap<String, PipelineHealth>> {
        self.health.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn counters(&self) -> impl Iterator<Item = &Counters> {
        let changes = self.changes.iter().map(|(counters, _)| counters);
        [&self.rows_read, &self.bytes_read, &self.commits, &self.errors].into_iter().chain(changes)
    }

    pub fn observe(&self, pipeline: &str, notice: &Notice<'_>) {
        let mut health = self.health();
        let Some(health) = health.get_mut(pipeline) else { return };
        health.observe(notice);
        let table = |name: &str| Table { pipeline: pipeline.to_owned(), table: name.to_owned() };
        match notice {
            Notice::Started(name) => self.start(&table(name), health.is_queue),
            Notice::Gone(gone) => self.forget(&table(&gone.name)),
            Notice::Step { name, event, .. } => self.step(&table(name), event, health.is_queue),
            Notice::Passed(pass) => self.end(&table(&pass.name), pass),
            Notice::Failed(failure) if failure.table.is_none() && !health.is_queue => {
                self.errors.get_or_create(&Table::none_of(pipeline)).inc();
            }
            Notice::Waiting { time, .. } => {
                let pipeline = Pipeline { pipeline: pipeline.to_owned() };
                self.next_run.get_or_create(&pipeline).set(seconds(SystemTime::now() + *time));
            }
            _ => {}
        }
    }

    /// A series must exist at zero, or its first increase goes unseen.
    fn start(&self, table: &Table, is_queue: bool) {
        for counters in self.counters() {
            counters.get_or_create_owned(table);
        }
        self.last_commit.get_or_create_owned(table);
        self.last_success.get_or_create_owned(table);
        if !is_queue {
            self.last_sweep.get_or_create_owned(table);
        }
    }

    /// A table that its source has dropped would otherwise look stale for ever.
    fn forget(&self, table: &Table) {
        for counters in self.counters() {
            counters.remove(table);
        }
        for gauges in [&self.ready, &self.last_commit, &self.last_success, &self.last_sweep] {
            gauges.remove(table);
        }
        self.commit_time.remove(table);
        self.delay.remove(table);
    }

    fn step(&self, table: &Table, event: &Event<'_>, is_queue: bool) {
        match event {
            Event::Read { rows, bytes, .. } => {
                self.rows_read.get_or_create(table).inc_by(*rows as u64);
                self.bytes_read.get_or_create(table).inc_by(*bytes as u64);
            }
            Event::Committed { changes, duration, oldest_event, .. } => {
                let now = SystemTime::now();
                self.commits.get_or_create(table).inc();
                for (counters, count) in &self.changes {
                    counters.get_or_create(table).inc_by(count(changes));
                }
                self.last_commit.get_or_create(table).set(seconds(now));
                if is_queue {
                    self.last_success.get_or_create(table).set(seconds(now));
                }
                self.commit_time.get_or_create(table).observe(duration.as_secs_f64());
                if let Some(event) = oldest_event {
                    let delay = now.duration_since(*event).unwrap_or_default();
                    self.delay.get_or_create(table).observe(delay.as_secs_f64());
                }
            }
            Event::Retrying { .. } => drop(self.errors.get_or_create(table).inc()),
            _ => {}
        }
    }

    fn end(&self, table: &Table, pass: &Pass) {
        let now = seconds(SystemTime::now());
        if pass.has_failed {
            self.errors.get_or_create(table).inc();
        } else if pass.table.is_none_or(|figures| figures.finished) {
            self.last_success.get_or_create(table).set(now);
            if pass.table.is_some_and(|figures| figures.checked_in_full) {
                self.last_sweep.get_or_create(table).set(now);
            }
        }
    }

    /// The names of the pipelines that are not ready.
    pub fn not_ready(&self) -> Vec<String> {
        let all = self.health();
        all.iter().filter(|(_, health)| !health.is_ready()).map(|(name, _)| name.clone()).collect()
    }

    pub fn text(&self) -> String {
        for (name, health) in self.health().iter() {
            let pipeline = Pipeline { pipeline: name.clone() };
            self.pipeline_ready.get_or_create(&pipeline).set(health.is_ready().into());
            for (table, state) in &health.tables {
                let table = Table { pipeline: name.clone(), table: table.clone() };
                self.ready.get_or_create(&table).set(health.has_ready(state).into());
                if health.has_caught_up(state) {
                    self.last_success.get_or_create(&table).set(seconds(SystemTime::now()));
                }
            }
        }
        let mut all = String::new();
        text::encode(&mut all, &self.registry).expect("a string takes any text");
        all
    }
}
