//! What a process costs, and how several runs of it are summed up.

use std::fmt;
use std::process::Command;
use std::time::Instant;

use tests::{Ran, Running};

pub const RUNS: usize = 3;

#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
}

/// A process under GNU time.
pub struct Measured {
    pub running: Running,
    report: tempfile::NamedTempFile,
    started: Instant,
}

impl Measured {
    pub fn start(command: &Command) -> Self {
        let report = tempfile::NamedTempFile::new().unwrap();
        let mut timed = Command::new("/usr/bin/time");
        timed
            .args(["-f", "%U %S %M", "-o"])
            .arg(report.path())
            .arg(command.get_program())
            .args(command.get_args());
        timed.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        // Or a program that syncs would wait for what the one before it left unwritten.
        assert!(Command::new("sync").status().unwrap().success());
        Self { started: Instant::now(), running: Running::start(&mut timed), report }
    }

    pub fn wait(self) -> (Cost, Ran) {
        let ran = self.running.wait().succeeded();
        let seconds = self.started.elapsed().as_secs_f64();
        let report = std::fs::read_to_string(self.report.path()).unwrap();
        let figures: Vec<f64> =
            report.split_whitespace().map(|figure| figure.parse().unwrap()).collect();
        (Cost { seconds, cpu_seconds: figures[0] + figures[1], peak_mib: figures[2] / 1024.0 }, ran)
    }
}

/// The values of one figure over several runs. It prints as their median and range.
pub struct Spread(Vec<f64>);

impl Spread {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        Self(values)
    }

    /// `figure` of each of `these` over that of the run of `those` beside it.
    pub fn ratio(these: &[Cost], those: &[Cost], figure: fn(&Cost) -> f64) -> Self {
        Self::of(these.iter().zip(those).map(|(this, that)| figure(this) / figure(that)))
    }

    pub fn percentile(&self, percent: usize) -> f64 {
        self.0[(self.0.len() * percent / 100).min(self.0.len() - 1)]
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = f.precision().unwrap_or(2);
        let [least, median, most] = [0, 50, 100].map(|percent| self.percentile(percent));
        write!(f, "{median:.digits$} ({least:.digits$} to {most:.digits$})")
    }
}

/// Prints the time, CPU and memory of `costs`.
pub fn print_costs(name: &str, costs: &[Cost]) {
    let of = |figure: fn(&Cost) -> f64| Spread::of(costs.iter().map(figure));
    let (seconds, cpu, peak) =
        (of(|cost| cost.seconds), of(|cost| cost.cpu_seconds), of(|cost| cost.peak_mib));
    println!("  {name:<22} {seconds} s, CPU {cpu} s, peak {peak:.0} MiB");
}

/// Prints the costs of `work` at two `sizes`, and those of the second over those of the first.
pub fn print_growth(work: &str, sizes: [&str; 2], [small, large]: [&[Cost]; 2]) {
    println!("{work}");
    print_costs(sizes[0], small);
    print_costs(sizes[1], large);
    let time = Spread::ratio(large, small, |cost| cost.seconds);
    let memory = Spread::ratio(large, small, |cost| cost.peak_mib);
    println!("  {time} times the time, {memory} times the memory");
}

pub fn print_rate(name: &str, messages: usize, costs: &[Cost]) {
    let rate = Spread::of(costs.iter().map(|cost| messages as f64 / cost.seconds));
    let cpu = Spread::of(costs.iter().map(|cost| cost.cpu_seconds * 1e6 / messages as f64));
    println!("  {name:<22} {rate:.0} messages/s, CPU {cpu} µs each");
}

/// This program, for work that must be measured apart from the broker double or from other runs.
pub fn child(work: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg(work);
    command
}
