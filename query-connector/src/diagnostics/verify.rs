//! Compares a whole table with its destination, and sends nothing.

use arrow::array::RecordBatch;
use connector_core::{Error, ErrorKind, Result};

use crate::config::{HardDeletes, ScdType};
use crate::decoding::decoder::name_row;
use crate::executing::local::findings::Findings;
use crate::executing::pass::Pass;
use crate::executing::sql::{Rows, Selection, flag};
use crate::executing::{local, mark};
use crate::planning::guards::Doubt;
use crate::planning::pass_plan::{Baseline, Read, Removal};

const KEYS_NAMED: usize = 100;

/// The rows that differ in one way.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Differences {
    /// How many there are.
    pub count: u64,
    /// The keys of the first hundred, such as `id = 7`. A table with no key names no extra rows.
    pub keys: Vec<String>,
}

/// How a destination differs from its source table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verification {
    /// The source's rows.
    pub rows: u64,
    /// Differences whose row has a cursor past the mark: the next pass takes those in.
    pub pending: u64,
    /// Rows that only the source has. For an append-only table, those whose present values it lacks.
    pub missing: Differences,
    /// Rows that only the destination has, or that the source marks as deleted. An append-only
    /// table keeps those on purpose, and has none here.
    pub extra: Differences,
    /// Keys whose values differ.
    pub differing: Differences,
    /// Rows that only the destination has, and that `hard_deletes: false` keeps there.
    pub kept: u64,
    /// Excluded columns that the destination still has.
    pub excluded_columns: Vec<String>,
    /// The next pass compares every row, since there is no cursor or the table's settings have changed.
    pub is_compared_next: bool,
    /// Removing the extra rows would exceed `max_deletes`.
    pub has_too_many_deletes: bool,
}

impl Verification {
    /// The cure for rows that change while their cursor stays put.
    pub const STALLED_CURSOR: &str = "Have every write set the cursor, by a trigger if need be, or choose another `cursor_column`; until then, lower `sweep_interval`";

    /// Whether nothing is missing, extra or differing, and no excluded column is left.
    pub fn agrees(&self) -> bool {
        self.missing.count + self.extra.count + self.differing.count == 0
            && self.excluded_columns.is_empty()
    }
}

impl Differences {
    fn note(&mut self, rows: &RecordBatch, naming: &[usize], row: usize) {
        self.count += 1;
        if self.keys.len() < KEYS_NAMED {
            let name = name_row(rows, naming, row);
            self.keys.push(name.trim_start_matches("the row with ").to_owned());
        }
    }
}

pub(super) async fn verify(pass: &mut Pass) -> Result<Verification> {
    let has_baseline = match pass.plan.baseline {
        Baseline::Table | Baseline::Digest => true,
        Baseline::Replacement => pass.table.is_some(),
        Baseline::Checksums | Baseline::Version1 => false,
    };
    if !has_baseline {
        let message = "this sink cannot be read back, and there is no digest of what it was sent";
        return Err(Error::new(ErrorKind::Unsupported, "CANNOT_VERIFY", message).with_help(
            "A table with a key or a cursor gets one with its next sweep, if `checkpoint` has a folder",
        ));
    }
    pass.plan.read = Read::Everything;
    pass.plan.removal = Removal::Never;
    mark::complete_era(&pass.reader, &mut pass.plan).await?;
    let selection =
        Selection { wanted: Rows::All, recent: Rows::None, timely: past_the_mark(pass) };
    let Findings { rows, has_key, absent_keys, counts, .. } =
        local::audit(pass, &selection).await?;
    let schema = &pass.reader.schema;
    let absent = counts.absent.unwrap_or(0);
    let guards = &pass.plan.guards;
    if guards.doubts.contains(&Doubt::RowSecurity) && absent > guards.kept {
        return Err(guards.refusal(&Doubt::RowSecurity, absent));
    }
    // A repair would put a second database's rows in place of the first's.
    if let Some(doubt) = guards.other_address()
        && !guards.has_every_row(&counts)
    {
        return Err(guards.refusal(doubt, absent));
    }

    let mut found = Verification { rows: rows.count as u64, ..Verification::default() };
    found.is_compared_next = schema.cursor.is_none() || pass.plan.must_commit;
    if pass.table.is_some() {
        found.excluded_columns = pass.plan.layout.excluded().to_vec();
    }
    let mut naming = schema.naming.clone();
    if naming.is_empty() {
        naming.extend(0..schema.columns.len().min(4));
    }
    for wanted in rows.wanted()? {
        let wanted = wanted?;
        for (row, number) in wanted.numbers.into_iter().enumerate() {
            let kind = if wanted.chunk.is(flag::TIMELY, row) {
                found.pending += 1;
                continue;
            } else if wanted.chunk.is(flag::DELETED, row) {
                &mut found.extra
            } else if !schema.keys.is_empty() && has_key.get_bit(number) {
                &mut found.differing
            } else {
                &mut found.missing
            };
            kind.note(&wanted.chunk.rows, &naming, row);
        }
    }

    if schema.settings.scd_type == ScdType::Append {
        return Ok(found);
    }
    let deletes;
    if schema.settings.hard_deletes == HardDeletes::Keep {
        found.kept = absent;
        deletes = found.extra.count;
    } else if schema.is_keyless_snapshot() {
        found.extra.count = absent;
        deletes = counts.stored.saturating_sub(found.rows);
    } else {
        for keys in absent_keys.replay()? {
            let keys = keys?;
            let naming: Vec<_> = (0..keys.num_columns()).collect();
            for row in 0..keys.num_rows() {
                found.extra.note(&keys, &naming, row);
            }
        }
        deletes = found.extra.count;
    }
    found.has_too_many_deletes = schema.settings.max_deletes.is_exceeded(deletes, counts.stored);
    Ok(found)
}

/// Before a first commit there is no mark, and a destination that is empty does not agree.
fn past_the_mark(pass: &Pass) -> Rows {
    let dialect = pass.reader.database.dialect();
    match (&pass.reader.schema.cursor, &pass.plan.next.mark) {
        _ if pass.plan.prior.is_none() => Rows::None,
        (Some(cursor), Some(mark)) => Rows::Where(dialect.compare(cursor, ">", mark)),
        (Some(cursor), None) => Rows::Where(format!("{} IS NOT NULL", dialect.quote(&cursor.name))),
        (None, _) => Rows::None,
    }
}
