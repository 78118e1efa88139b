//! The same calls to a member, made directly and through the hub's gateway.

use std::time::Instant;

use lanyard_tests::prelude::*;

use crate::load;
use crate::options::Options;
use crate::report::{Table, Target, Unit, median, progress, quantile};
use crate::stand::{CLUSTER, Stand, System, TARGET};

const USER: &str = "reader";
const LARGE_BYTES: usize = 900_000;

struct Route {
    session: Session,
    config_maps: String,
    latencies: Vec<Duration>,
}

impl Route {
    async fn new(plane: &ControlPlane, config_maps: String) -> Result<Self> {
        load::make_admin(plane, USER).await?;
        let route = Self { session: plane.user(USER, &[]).await?, config_maps, latencies: Vec::new() };
        eventually("the route is open", || route.get("small")).await?;
        // Opens the connections, which is not what is measured.
        load::each(0..load::AT_ONCE, |_| route.get("small")).await?;
        Ok(route)
    }

    /// The size of the answer, which is not decoded.
    async fn get(&self, name: &str) -> Result<usize> {
        let request = http::Request::get(format!("{}/{name}", self.config_maps)).body(Vec::new())?;
        Ok(self.session.client().request_text(request).await?.len())
    }

    /// Calls and bytes per second.
    async fn rates(&self, name: &str, calls: usize) -> Result<(f64, f64)> {
        let start = Instant::now();
        let bytes: usize = load::each(0..calls, |_| self.get(name)).await?.iter().sum();
        let seconds = start.elapsed().as_secs_f64();
        Ok((calls as f64 / seconds, bytes as f64 / seconds))
    }
}

pub async fn run(options: &Options) -> Result<()> {
    progress("the gateway");
    let stand = Stand::fresh(System::Lanyard, options).await?;
    let path = format!("/api/v1/namespaces/{TARGET}/configmaps");
    for (name, bytes) in [("small", 100), ("large", LARGE_BYTES)] {
        stand
            .member
            .create(&path, &json!({"metadata": {"name": name}, "data": {"value": load::filler(bytes)}}))
            .await?;
    }
    let proxied = format!("/apis/gateway.lanyard.dev/v1alpha1/clusters/{CLUSTER}/proxy{path}");
    let mut routes = [Route::new(&stand.member, path).await?, Route::new(&stand.hub, proxied).await?];
    for _ in 0..options.samples * 10 {
        // In turns, so that a slow moment falls on both.
        for route in &mut routes {
            let start = Instant::now();
            route.get("small").await?;
            route.latencies.push(start.elapsed());
        }
    }
    let (mut calls, mut bytes) = (Vec::new(), Vec::new());
    for route in &routes {
        calls.push(Some(route.rates("small", options.samples * 50).await?.0));
        bytes.push(Some(route.rates("large", options.samples * 4).await?.1));
    }

    let mut table = Table::new(["Direct", "Through the gateway"]);
    let medians = routes.each_ref().map(|route| median(&route.latencies));
    table.row("A small GET, median", Unit::Seconds, medians, Target::default());
    let added = medians[1].zip(medians[0]).map(|(through, direct)| through - direct);
    table.row("Added latency", Unit::Seconds, [None, added], Target::default());
    let tails = routes.iter().map(|route| quantile(&route.latencies, 0.99));
    table.row("A small GET, 99th percentile", Unit::Seconds, tails, Target::default());
    table.row("Small GETs per second", Unit::Count, calls, Target::default());
    table.row("Bytes per second, in GETs of 900 KB", Unit::Mebibytes, bytes, Target::default());
    table.print("The gateway", &format!("Latency is with one call at a time, and throughput with {}.", load::AT_ONCE));
    Ok(())
}
