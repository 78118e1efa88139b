use std::process::ExitCode;

// One thread: the agent waits on the network, and more threads would only cost memory.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let options = <lanyard_agent::Options as clap::Parser>::parse();
    lanyard_daemon::process::run(options.daemon.clone(), async |daemon| lanyard_agent::run(daemon, options).await).await
}
