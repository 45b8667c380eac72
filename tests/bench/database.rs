//! A table of orders from PostgreSQL or MariaDB into a Delta table: its load, a merge and an idle run.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use tempfile::TempDir;
use tests::{Database, Dbms, delta_read, python, weir};
use xtask::database_server::{DatabaseServer, Engine};

use crate::measure::{Cost, Measured, RUNS, Spread, print_costs, print_growth};

const ROWS: u64 = 2_000_000;

struct Shop {
    /// The SQL for `updated_at` as digits, to the microsecond.
    time: &'static str,
    database: Database,
    _server: DatabaseServer,
}

impl Shop {
    /// `rows` orders, whose cursor rises with their key, a second apart.
    fn postgres(rows: u64) -> Self {
        let mut options = Engine::Postgres.options();
        options.settings =
            ["shared_buffers=1GB", "max_wal_size=8GB", "autovacuum=off"].map(String::from).into();
        let server = options.start().unwrap();
        let mut database = Database::on(Dbms::Postgres, &server.url(), "shop");
        database.run(&format!(
            "CREATE TABLE orders (id bigint PRIMARY KEY, customer_id int NOT NULL, amount numeric(12,2) NOT NULL, status text NOT NULL,
               note text NOT NULL, is_gift boolean NOT NULL, order_date date NOT NULL, updated_at timestamptz NOT NULL);
             INSERT INTO orders SELECT n, n * 7919 % 100000, n * 104729 % 10000000 / 100.0,
               ('{{new,paid,packed,shipped,returned}}'::text[])[n % 5 + 1], left(md5(n::text) || md5((-n)::text), 60), n % 7 = 0,
               date '2020-01-01' + (n % 1500)::int, timestamptz '2024-01-01Z' + make_interval(secs => n + n % 1000 / 1e6)
             FROM generate_series(1::bigint, {rows}) n;
             CREATE INDEX ON orders (updated_at)"
        ));
        let time = "to_char(updated_at, 'YYYYMMDDHH24MISSUS')";
        let mut shop = Self { time, database, _server: server };
        shop.settle();
        shop
    }

    fn mariadb(rows: u64) -> Self {
        let mut options = Engine::MariaDb.options();
        options.settings = vec!["innodb-buffer-pool-size=1G".into()];
        let server = options.start().unwrap();
        let mut database = Database::on(Dbms::MariaDb, &server.url(), "shop");
        database.run(&format!(
            "CREATE TABLE orders (id bigint PRIMARY KEY, customer_id int NOT NULL, amount decimal(12,2) NOT NULL, status text NOT NULL,
               note text NOT NULL, is_gift boolean NOT NULL, order_date date NOT NULL, updated_at datetime(6) NOT NULL, INDEX (updated_at));
             INSERT INTO orders SELECT seq, seq * 7919 % 100000, seq * 104729 % 10000000 / 100,
               elt(seq % 5 + 1, 'new', 'paid', 'packed', 'shipped', 'returned'), left(concat(md5(seq), md5(seq + 0.5)), 60), seq % 7 = 0,
               date '2020-01-01' + INTERVAL seq % 1500 DAY, timestamp '2024-01-01 00:00:00' + INTERVAL seq SECOND FROM seq_1_to_{rows};
             ANALYZE TABLE orders"
        ));
        Self { time: "date_format(updated_at, '%Y%m%d%H%i%s%f')", database, _server: server }
    }

    /// Each Delta table of `tables` must hold what the orders do now.
    fn check(&mut self, tables: impl IntoIterator<Item = PathBuf>) {
        let expected = self.database.run(&digest("orders", self.time)).remove(0);
        for table in tables {
            let found =
                &delta_read(&table, &digest("t", "to_char(updated_at, '%Y%m%d%H%M%S%6f')"))[0];
            assert_eq!(format!("{} {}", found["n"], found["hash"]), expected, "{table:?}");
        }
    }

    fn settle(&mut self) {
        self.database.run("VACUUM (FREEZE, ANALYZE) orders");
        self.database.run("CHECKPOINT");
    }

    /// Updates the orders that meet `condition`, and dates them after all others.
    fn change(&mut self, condition: &str) {
        self.database.run(&format!(
            "UPDATE orders SET amount = amount + 1, status = 'changed',
               updated_at = (SELECT max(updated_at) + interval '30 days' FROM orders) + id * interval '1 millisecond' WHERE {condition}"
        ));
        self.settle();
    }

    fn weir(&self, folder: &Path, settings: &str) -> Command {
        self.weir_into(folder, settings, "")
    }

    fn weir_into(&self, folder: &Path, settings: &str, properties: &str) -> Command {
        let source =
            format!("{{url: '{}', cursor_column: updated_at, {settings}}}", self.database.url);
        let file = folder.join("orders.yaml");
        let path = if settings.contains("tables:") { "lake" } else { "lake/orders" };
        let sink = format!("{{path: {path}, table_properties: {{{properties}}}}}");
        let text = format!("name: orders\nsource: {{query: {source}}}\nsink: {{delta: {sink}}}\n");
        std::fs::write(&file, text).unwrap();
        let mut command = Command::new(weir());
        command.arg("run").arg(file);
        command
    }

    fn peer(&self, peer: &str, phase: &str, folder: &Path) -> Cost {
        cost(python("database_to_delta.py").args([peer, phase, &self.database.url]).arg(folder))
    }
}

const ORDERS: &str = "source_table: orders";
const VECTORS: &str = "delta.enableDeletionVectors: true";

pub fn cost(command: &Command) -> Cost {
    Measured::start(command).wait().0
}

/// A query for the count of the orders in `table`, and a sum of hashes of whole rows.
fn digest(table: &str, time: &str) -> String {
    // dlt stores the amount with ten decimals.
    let amount = "cast(amount as decimal(12,2))";
    let row = format!(
        "id, customer_id, {amount}, status, note, cast(is_gift as int), order_date, {time}"
    );
    format!(
        "select count(*) as n, sum(ascii(md5(concat_ws(' ', {row}))) * (id % 1009 + 1)) as hash from {table}"
    )
}

fn table_in(folder: &TempDir) -> PathBuf {
    folder.path().join("lake/orders")
}

/// The size of the table's data files.
fn data_mib(folder: &TempDir) -> u64 {
    let files = table_in(folder).read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap());
    files.filter(|file| file.is_file()).map(|file| file.len()).sum::<u64>() >> 20
}

pub fn compare(work: &str, weir: &[Cost], duckdb: &[Cost]) {
    println!("{work}");
    print_costs("weir", weir);
    print_costs("DuckDB + delta-rs", duckdb);
    let (speed, memory) = (
        Spread::ratio(duckdb, weir, |cost| cost.seconds),
        Spread::ratio(weir, duckdb, |cost| cost.peak_mib),
    );
    println!("  weir has {speed} times the speed, in {memory} of the memory");
}

/// Has each of Weir, DuckDB and Weir with deletion vectors bring its own tables up to date, in turn.
fn each_updates(shop: &mut Shop, phase: &str, folders: &[[TempDir; 3]]) -> [Vec<Cost>; 3] {
    let [mut weir, mut duckdb, mut with_vectors] = [(); 3].map(|()| Vec::new());
    for folders in folders {
        let [own, peers, marked] = folders.each_ref().map(TempDir::path);
        weir.push(cost(&shop.weir(own, ORDERS)));
        duckdb.push(shop.peer("duckdb", phase, peers));
        with_vectors.push(cost(&shop.weir_into(marked, ORDERS, VECTORS)));
    }
    shop.check(folders.iter().flatten().map(table_in));
    [weir, duckdb, with_vectors]
}

pub fn beside_duckdb() {
    let mut shop = Shop::postgres(ROWS);
    let folders: Vec<_> =
        (0..RUNS).map(|_| [(); 3].map(|()| tempfile::tempdir().unwrap())).collect();
    let [weir, duckdb, _] = each_updates(&mut shop, "load", &folders);
    compare("First load of 2,000,000 PostgreSQL rows", &weir, &duckdb);
    let [own, peers, _] = folders[0].each_ref().map(data_mib);
    println!("  weir's table takes {own} MiB, and the peer's {peers}");
    let dlt = |_| {
        let folder = tempfile::tempdir().unwrap();
        let cost = shop.peer("dlt", "load", folder.path());
        shop.check([table_in(&folder)]);
        cost
    };
    print_costs("dlt", &(0..RUNS).map(dlt).collect::<Vec<_>>());

    shop.change("id % 100 = 0");
    let [weir, duckdb, with_vectors] = each_updates(&mut shop, "merge", &folders);
    let mut marked = table_in(&folders[0][2]).read_dir().unwrap().flatten();
    assert!(marked.any(|file| file.file_name().to_string_lossy().starts_with("deletion_vector")));
    compare("Merge of a 1% change spread over every file", &weir, &duckdb);
    compare("The same, with deletion vectors", &with_vectors, &duckdb);
    idle(&shop, folders[0][0].path());
    drop(shop);

    println!("First load of 2,000,000 MariaDB rows");
    let mut shop = Shop::mariadb(ROWS);
    let load = |_| {
        let folder = tempfile::tempdir().unwrap();
        let cost = cost(&shop.weir(folder.path(), ORDERS));
        shop.check([table_in(&folder)]);
        cost
    };
    print_costs("weir", &(0..RUNS).map(load).collect::<Vec<_>>());
}

fn idle(shop: &Shop, folder: &Path) {
    // Debian's `psql` on the path is a Perl script that picks this program.
    let mut psql = Command::new(
        Engine::Postgres
            .program(&Engine::Postgres.options().prefix)
            .unwrap()
            .with_file_name("psql"),
    );
    psql.args([&shop.database.url, "-Xc", "SELECT 1"]);
    let mut weir = shop.weir(folder, ORDERS);
    let milliseconds = |command: &mut Command| {
        let started = Instant::now();
        assert!(command.output().unwrap().status.success());
        started.elapsed().as_secs_f64() * 1e3
    };
    let (own, theirs): (Vec<_>, Vec<_>) =
        (0..21).map(|_| (milliseconds(&mut weir), milliseconds(&mut psql))).unzip();
    let ratio = Spread::of(own.iter().zip(&theirs).map(|(own, theirs)| own / theirs));
    println!(
        "A run on an idle database\n  weir {:.1} ms, psql's SELECT 1 {:.1} ms: {ratio} times",
        Spread::of(own),
        Spread::of(theirs)
    );
}

pub fn growth() {
    let [small, large] = [ROWS, 10 * ROWS].map(load_and_merges);
    let works = [
        "First load",
        "Merge of 1%, with a sweep",
        "Merge of 20,000 recent keys",
        "A sweep that finds 100 deletes",
        "A sweep that compares every row",
    ];
    for (work, (small, large)) in works.into_iter().zip(small.iter().zip(&large)) {
        print_growth(work, ["2,000,000 rows", "20,000,000 rows"], [small, large]);
    }

    let mut shop = Shop::postgres(10_000);
    for table in 0..200 {
        shop.database.run(&format!(
            "CREATE TABLE t{table} (LIKE orders INCLUDING ALL); INSERT INTO t{table} TABLE orders"
        ));
    }
    let [few, many] = [20, 200].map(|count| {
        let tables: Vec<_> =
            (0..count).map(|table| format!("{{source_table: t{table}}}")).collect();
        let load = |run| {
            let folder = tempfile::tempdir().unwrap();
            let cost = cost(&shop.weir(folder.path(), &format!("tables: [{}]", tables.join(", "))));
            // Each run checks another tenth of the tables.
            shop.check(
                (run..count).step_by(10).map(|at| folder.path().join(format!("lake/t{at}"))),
            );
            cost
        };
        (0..RUNS).map(load).collect::<Vec<_>>()
    });
    print_growth("First load of tables of 10,000 rows", ["20 tables", "200 tables"], [&few, &many]);
}

fn load_and_merges(rows: u64) -> [Vec<Cost>; 5] {
    let mut shop = Shop::postgres(rows);
    let folders: Vec<_> = (0..RUNS).map(|_| tempfile::tempdir().unwrap()).collect();
    let runs = |shop: &Shop, settings: &str| {
        folders.iter().map(|folder| cost(&shop.weir(folder.path(), settings))).collect()
    };
    let load = runs(&shop, ORDERS);
    shop.change("id % 100 = 0");
    let spread = runs(&shop, ORDERS);
    shop.change(&format!("id > {rows} - 20000"));
    let recent = runs(&shop, "source_table: orders, sweep_interval: 1day");
    shop.database.run("DELETE FROM orders WHERE id <= 100");
    shop.settle();
    let deletes = runs(&shop, "source_table: orders, sweep_interval: 0");
    // A filter that calls a function rules row versions out, as other databases do.
    let compared = runs(&shop, "source_table: orders, row_filter: 'sign(id) = 1'");
    shop.check(folders.iter().map(table_in));
    [load, spread, recent, deletes, compared]
}
