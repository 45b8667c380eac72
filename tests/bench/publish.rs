//! The Solace sink, beside a bare loop that publishes with the same library.

use std::process::Command;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, RecordBatch, StringArray};
use connector_core::{Batch, Layout, Mode, Op, Options, Position, Sink};
use solace_sink::SolaceSink;

use crate::measure::{Cost, Measured, RUNS, Spread, child, print_rate};
use crate::payloads::Orders;
use crate::queue::{QUEUE, bare, broker};

const MESSAGES: usize = 500_000;
const COMMIT_ROWS: usize = 5_000;
const TOPIC: &str = "shop/orders/new";

async fn with_sink(url: &str, rows: &RecordBatch) {
    let mut sink = SolaceSink::from_options(Options::from_iter([
        ("host", url),
        ("vpn", "default"),
        ("topic", TOPIC),
    ]))
    .unwrap();
    sink.open().await.unwrap();
    sink.prepare(&Layout::new(rows.schema(), Mode::Append)).await.unwrap();
    for commit in 0..MESSAGES / COMMIT_ROWS {
        sink.write(Batch::new(Op::Append, rows.clone())).await.unwrap();
        sink.commit(&Position::new("bench", 1, &commit).unwrap()).await.unwrap();
    }
    sink.close().await.unwrap();
}

/// What the sink's process does.
pub fn send(url: &str, bytes: usize) {
    let mut orders = Orders::new();
    let ids = StringArray::from_iter_values((0..COMMIT_ROWS).map(|id| format!("order-{id}")));
    let payloads = BinaryArray::from_iter_values((0..COMMIT_ROWS).map(|_| orders.next(bytes)));
    let columns: [(_, ArrayRef); 2] = [("Id", Arc::new(ids)), ("Payload", Arc::new(payloads))];
    let rows = RecordBatch::try_from_iter(columns).unwrap();
    tokio::runtime::Runtime::new().unwrap().block_on(with_sink(url, &rows));
}

/// The cost of the whole process that `publisher` gives for a broker's URL.
fn cost(publisher: impl FnOnce(&str) -> Command) -> Cost {
    let broker = broker();
    let (cost, _) = Measured::start(&publisher(&broker.url())).wait();
    assert_eq!(broker.queue(QUEUE).depth, MESSAGES as u64);
    cost
}

pub fn run() {
    let folder = tempfile::tempdir().unwrap();
    for bytes in ["100", "1024"] {
        let with_sink = |url: &str| {
            let mut command = child("publish-once");
            command.args([url, bytes]);
            command
        };
        let with_bare_loop = |url: &str| {
            let mut command = bare(folder.path());
            command.args(["publish", url, TOPIC, &MESSAGES.to_string(), bytes]);
            command
        };
        let (own, bare): (Vec<_>, Vec<_>) =
            (0..RUNS).map(|_| (cost(with_sink), cost(with_bare_loop))).unzip();
        println!(
            "Publishing {MESSAGES} messages of {bytes} bytes, with a commit each {COMMIT_ROWS}"
        );
        print_rate("sink", MESSAGES, &own);
        print_rate("bare loop", MESSAGES, &bare);
        let ratio = Spread::ratio(&bare, &own, |cost| cost.seconds);
        println!("  the sink's rate: {ratio} of the bare loop's");
    }
}
