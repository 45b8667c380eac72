//! What a pass does to its destination's columns, in words.

use super::pass_plan::PassPlan;
use super::table_schema::TableSchema;

/// One change, which reads as a whole after "would" or "to".
pub(crate) fn describe(plan: &PassPlan, schema: &TableSchema) -> Vec<String> {
    let Some(prior) = &plan.prior else { return Vec::new() };
    let renamed = plan.layout.renamed();
    let mut changes = Vec::new();
    for column in &schema.columns {
        let (name, kind) = (&column.name, column.kind.to_string());
        let old_name = renamed.iter().find(|(_, new)| new == name).map_or(name, |(old, _)| old);
        let is_freed = old_name == name && renamed.iter().any(|(old, _)| old == name);
        let known = prior.columns.iter().find(|known| known.name == *old_name && !is_freed);
        let Some(known) = known else {
            changes.push(format!("add column {name:?} ({kind})"));
            continue;
        };
        if old_name != name {
            changes.push(format!("rename column {old_name:?} to {name:?}"));
        }
        if !known.lands_as.is_empty() && known.lands_as != kind {
            changes.push(format!("read column {name:?} as {kind} in place of {}", known.lands_as));
        }
    }
    for known in &prior.columns {
        let name = &known.name;
        let is_gone = schema.column(name).is_none() && !renamed.iter().any(|(old, _)| old == name);
        if is_gone && plan.layout.replaces() {
            changes.push(format!("remove column {name:?}"));
        } else if is_gone && !plan.layout.excluded().contains(name) {
            changes.push(format!("stop filling column {name:?}, which the source no longer has; its values stay unless it is excluded"));
        }
    }
    for name in plan.layout.excluded() {
        changes.push(format!("remove column {name:?}, which is excluded"));
    }
    changes
}
