//! Whether each pipeline and each of its tables is working.

use std::collections::BTreeMap;

use connector_core::{Event, Outages};
use weir::{Notice, Plan};

pub(super) struct PipelineHealth {
    pub is_queue: bool,
    outages: Outages,
    /// It has come to the end of a run, or waits for its first.
    has_waited: bool,
    /// Its last run failed for something that is no one table's fault.
    has_failed: bool,
    pub tables: BTreeMap<String, TableHealth>,
}

#[derive(Default)]
pub(super) struct TableHealth {
    /// It is open, or its last pass ended well. Whether rows come does not matter, so a standby
    /// consumer is ready.
    is_working: bool,
    is_open: bool,
    /// It has failed, and has not committed or ended well since. A table that opens and then fails
    /// would otherwise look ready during each retry.
    has_failed: bool,
    has_uncommitted_rows: bool,
}

impl PipelineHealth {
    pub fn new(plan: &Plan) -> Self {
        Self {
            is_queue: plan.is_queue(),
            outages: plan.outages(),
            has_waited: false,
            has_failed: false,
            tables: BTreeMap::new(),
        }
    }

    pub fn is_ready(&self) -> bool {
        let has_begun = self.has_waited || !self.tables.is_empty();
        has_begun && !self.has_failed && self.tables.values().all(|table| self.has_ready(table))
    }

    pub fn has_ready(&self, table: &TableHealth) -> bool {
        table.is_working && !self.outages.any()
    }

    /// Whether `table` is a connected queue that has committed all that it has read.
    pub fn has_caught_up(&self, table: &TableHealth) -> bool {
        self.is_queue && table.is_open && self.has_ready(table) && !table.has_uncommitted_rows
    }

    pub fn observe(&mut self, notice: &Notice<'_>) {
        match notice {
            Notice::Started(name) => {
                self.tables.entry((*name).to_owned()).or_default();
            }
            Notice::Gone(gone) => drop(self.tables.remove(&gone.name)),
            Notice::Step { name, event, .. } => {
                if let Some(table) = self.tables.get_mut(*name) {
                    table.observe(event, self.is_queue);
                }
            }
            Notice::Passed(pass) => {
                let has_failed = pass.has_failed;
                let table =
                    TableHealth { is_working: !has_failed, has_failed, ..Default::default() };
                self.tables.insert(pass.name.clone(), table);
            }
            Notice::Ran(report) => {
                self.has_failed = report.failures.iter().any(|failure| failure.table.is_none());
                // A table that could not be listed has had no pass to fail in.
                for (name, table) in &mut self.tables {
                    if self.has_failed && report.tables.iter().all(|pass| pass.name != *name) {
                        table.is_working = false;
                    }
                }
            }
            Notice::Waiting { .. } => self.has_waited = true,
            _ => {}
        }
    }
}

impl TableHealth {
    fn observe(&mut self, event: &Event<'_>, is_queue: bool) {
        match event {
            Event::Opened { .. } => {
                self.is_open = true;
                // An idle queue has no other way to show that it has recovered.
                self.is_working = is_queue || !self.has_failed;
            }
            Event::Read { .. } => self.has_uncommitted_rows = true,
            Event::Committed { .. } => {
                self.is_working = true;
                self.has_failed = false;
                self.has_uncommitted_rows = false;
            }
            Event::Retrying { .. } => *self = Self { has_failed: true, ..Self::default() },
            _ => {}
        }
    }
}
