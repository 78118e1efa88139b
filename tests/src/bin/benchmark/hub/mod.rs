//! The hub at scale.

mod fleet;
mod member;

use lanyard_tests::prelude::*;

use self::fleet::{Change, Fleet, Round};
use crate::options::Options;
use crate::report::{Table, Target, Unit, median, progress};

const OVER_THE_FLOOR: f64 = 1.5;
const MEMORY_LIMIT: f64 = 100.0 * 1024.0 * 1024.0;

struct Figures {
    joins_per_second: f64,
    shim: Vec<Round>,
    floor: Vec<Round>,
    all_granted: Duration,
    peak_bytes: f64,
    restart_writes: f64,
    idle_load: f64,
    change: Change,
}

pub async fn run(options: &Options) -> Result<()> {
    let mut all = Vec::new();
    for &size in &options.members {
        all.push(measure(size, options).await.with_context(|| format!("with {size} members"))?);
    }
    print(&all, options);
    Ok(())
}

async fn measure(size: usize, options: &Options) -> Result<Figures> {
    progress(format_args!("{size} members: joining"));
    let (fleet, joins) = Fleet::join(size, options).await?;
    progress(format_args!("{size} members: one MRA, and its floor"));
    let first_run = fleet.shim_usage()?;
    let (mut shim, mut floor) = (Vec::new(), Vec::new());
    // In turns, because the hub's own speed drifts.
    for _ in 0..options.rounds {
        let (ours, sample) = fleet.round().await?;
        let least = fleet.floor(&sample).await?;
        progress(format_args!("{ours:.2?}, and the floor's {least:.2?}"));
        shim.push(ours);
        floor.push(least);
    }
    progress(format_args!("{size} members: {} MRAs", options.assignments));
    let all_granted = fleet.grant(options.assignments).await?;
    fleet.settle().await?;
    let second_run = fleet.shim_usage()?;
    progress(format_args!("{size} members: a restart, and one cluster's change"));
    let (restart_writes, idle_load) = fleet.restart_shim().await?;
    let change = fleet.change_one().await?;
    let peak_bytes = first_run.peak_bytes.max(second_run.peak_bytes).max(fleet.shim_usage()?.peak_bytes);
    let joins_per_second = size as f64 / joins.as_secs_f64();
    Ok(Figures { joins_per_second, shim, floor, all_granted, peak_bytes, restart_writes, idle_load, change })
}

fn print(all: &[Figures], options: &Options) {
    let mut table = Table::new(options.members.iter().map(|size| format!("{size} members")));
    let mut row = |label: &str, unit, limit: Option<f64>, figure: &dyn Fn(&Figures) -> Option<f64>| {
        let worst = all.iter().filter_map(figure).reduce(f64::max);
        let target = limit.map(|limit| Target::at_most("at most", unit, worst, Some(limit)));
        table.row(label, unit, all.iter().map(figure), target.unwrap_or_default());
    };
    row("Joins per second", Unit::Number, None, &|f| Some(f.joins_per_second));
    let grant: fn(&Round) -> Duration = |round| round.grant;
    for (label, part) in [("One MRA Active on all", grant), ("Revoked on all", |round| round.revocation)] {
        let time = |rounds: &[Round]| median(&rounds.iter().map(part).collect::<Vec<_>>());
        row(label, Unit::Seconds, None, &|f| time(&f.shim));
        row("Its floor", Unit::Seconds, None, &|f| time(&f.floor));
        row("Times the floor", Unit::Number, Some(OVER_THE_FLOOR), &|f| Some(time(&f.shim)? / time(&f.floor)?));
    }
    let count = options.assignments;
    row(&format!("{count} such MRAs Active on all"), Unit::Seconds, None, &|f| Some(f.all_granted.as_secs_f64()));
    row("The shim's peak resident memory", Unit::Mebibytes, Some(MEMORY_LIMIT), &|f| Some(f.peak_bytes));
    row("Writes after a shim restart, other than its Lease", Unit::Count, Some(0.0), &|f| Some(f.restart_writes));
    row("The shim's CPU per second at rest", Unit::Seconds, None, &|f| Some(f.idle_load));
    row(&format!("One cluster leaves the {count} MRAs: the shim's writes"), Unit::Count, None, &|f| {
        Some(f.change.writes)
    });
    row("The same: its reads", Unit::Count, None, &|f| Some(f.change.reads));
    row("The same: its CPU", Unit::Seconds, None, &|f| Some(f.change.cpu_seconds));
    row("The same: requests about any other cluster", Unit::Count, Some(0.0), &|f| Some(f.change.elsewhere));
    let note = "The members are simulated. Each really joins, and has its own certificate, watches and heartbeat; none \
                has an API server or a tunnel. A target holds if it does at every size.";
    table.print("The hub at scale", note);
}
