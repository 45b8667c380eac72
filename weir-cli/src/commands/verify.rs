//! Prints how each table differs from its source.

use serde_json::{Value, json};
use weir::connector::{Comparison, Differences};
use weir::{Changes, IdCheck, Notice, Plan, Repair, TableCheck, Verification};

use super::FileArguments;
use crate::failure::{Failure, Outcome};
use crate::output::{self, count, counted};

/// People get this many keys of each kind, and `--json` all that are known.
const KEYS_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    file: FileArguments,
    /// Mend the rows that differ, in one commit
    #[arg(long)]
    repair: bool,
}

pub async fn run(arguments: Arguments) -> Outcome {
    let repair = if arguments.repair { Repair::Yes } else { Repair::No };
    arguments.file.for_each(async |plan| verify(plan, repair).await).await
}

async fn verify(plan: Plan, repair: Repair) -> Outcome {
    let plan = plan.with_observer(move |notice| match notice {
        Notice::Verified(Verification::Table(table)) => print_table(table, repair),
        Notice::Verified(Verification::Queue(ids)) => print_ids(ids),
        Notice::Repaired(name, changes) => print_repair(name, changes),
        Notice::Failed(failure) => output::failure(failure),
        _ => {}
    });
    if plan.verify(repair).await?.agrees() { Ok(()) } else { Err(Failure::Reported) }
}

fn print_table(TableCheck { name, found, .. }: &TableCheck, repair: Repair) {
    let Comparison { rows, pending, missing, extra, differing, kept, excluded_columns, .. } = found;
    let kinds = [("missing", missing), ("differing", differing), ("extra", extra)];
    let counts = kinds.map(|(word, kind)| format!("{} {word}", count(kind.count))).join(", ");
    let kept_rows = if *kept > 0 { output::kept_rows(*kept) } else { String::new() };
    output::result(
        &format!(
            "{name}: {} {}: {counts}; {} pending{kept_rows}",
            if found.agrees() { "agrees with" } else { "DIFFERS from" },
            counted(*rows, "source row"),
            count(*pending)
        ),
        &json!({
            "table": name, "rows": rows, "pending": pending, "missing": listed(missing), "extra": listed(extra),
            "differing": listed(differing), "kept": kept, "excluded_columns": excluded_columns,
        }),
    );
    if output::is_json() || found.agrees() {
        return;
    }
    let mut helps = Vec::new();
    for (word, kind) in kinds {
        if kind.count > 0 {
            print_keys(word, kind);
            helps.push(kind.help.as_str());
        }
    }
    helps.dedup();
    for column in excluded_columns {
        output::print(&format!("  excluded, but still in the table: column {column:?}"));
    }
    if repair == Repair::No && !found.has_too_many_deletes {
        helps.push("`weir verify --repair` mends them now");
    }
    for help in helps {
        output::print(&format!("  help: {help}"));
    }
}

fn print_repair(name: &str, Changes { inserted, updated, deleted, .. }: Changes) {
    output::result(
        &format!(
            "{name}: repaired in one commit: inserted {}, updated {}, deleted {}",
            count(inserted),
            count(updated),
            count(deleted)
        ),
        &json!({"table": name, "repaired": true, "inserted": inserted, "updated": updated, "deleted": deleted}),
    );
}

fn print_ids(IdCheck { name, rows, repeated, .. }: &IdCheck) {
    let verdict = match repeated.count {
        0 => "no id occurs twice".to_owned(),
        ids => format!("{} found more than once", counted(ids, "id")),
    };
    output::result(
        &format!("{name}: {verdict} in {}", counted(rows.unwrap_or(0), "row")),
        &json!({"table": name, "rows": rows, "repeated": listed(repeated)}),
    );
    if repeated.count > 0 && !output::is_json() {
        print_keys("repeated", repeated);
        output::print(&format!("  help: {}", repeated.help));
    }
}

fn listed(rows: &Differences) -> Value {
    json!({"count": rows.count, "keys": rows.keys})
}

fn print_keys(word: &str, rows: &Differences) {
    for key in rows.keys.iter().take(KEYS_SHOWN) {
        output::print(&format!("  {word}: {}", output::escaped(key)));
    }
    let more = rows.count.saturating_sub(KEYS_SHOWN as u64);
    if !rows.keys.is_empty() && more > 0 {
        output::print(&format!("  {word}: and {} more", count(more)));
    }
}
