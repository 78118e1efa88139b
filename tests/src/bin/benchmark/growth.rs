//! Whether a Work costs more when there are ten times as many.

use lanyard_tests::prelude::*;

use crate::backlog;
use crate::options::Options;
use crate::report::{Table, Target, Unit};
use crate::stand::{Stand, System};

const ALLOWED: f64 = 1.3;

struct Figures {
    works: f64,
    seconds: f64,
    cpu_seconds: f64,
    peak_bytes: f64,
    /// The peak of the same agent before it had any Work.
    empty_bytes: f64,
}

pub async fn run(options: &Options) -> Result<()> {
    let both = [measure(options.works, options).await?, measure(options.works * 10, options).await?];
    let mut table = Table::new(both.iter().map(|figures| format!("{} Works", figures.works)));
    let mut row = |label, unit, is_target, figure: fn(&Figures) -> f64| {
        let [few, many] = both.each_ref().map(figure);
        let target = Target::at_most(&format!("within {ALLOWED}x"), unit, Some(many), Some(few * ALLOWED));
        table.row(label, unit, [Some(few), Some(many)], if is_target { target } else { Target::default() });
    };
    row("Backlog applied and reported", Unit::Seconds, false, |f| f.seconds);
    row("Time per Work", Unit::Seconds, true, |f| f.seconds / f.works);
    row("Agent CPU per Work", Unit::Seconds, false, |f| f.cpu_seconds / f.works);
    row("Peak resident memory", Unit::Mebibytes, false, |f| f.peak_bytes);
    row("Memory per Work, above an agent with none", Unit::Kibibytes, true, |f| {
        (f.peak_bytes - f.empty_bytes) / f.works
    });
    table.print("Ten times the Works", "Lanyard alone, on fresh API servers for each size.");
    Ok(())
}

async fn measure(works: usize, options: &Options) -> Result<Figures> {
    let stand = Stand::fresh(System::Lanyard, options).await?;
    let empty = stand.usage()?;
    let backlog = backlog::measure(&stand, works, options).await.with_context(|| stand.last_words())?;
    let (empty, usage) = empty.zip(backlog.usage).context("no agent")?;
    Ok(Figures {
        works: works as f64,
        seconds: backlog.all.as_secs_f64(),
        cpu_seconds: usage.cpu_seconds,
        peak_bytes: usage.peak_bytes,
        empty_bytes: empty.peak_bytes,
    })
}
