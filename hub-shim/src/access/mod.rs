//! Role assignments: turns each MRA into one ClusterPermission for each cluster that it selects, and the members'
//! reports into its status. It sits on [`crate::fanout`], with the MRA as parent and the ClusterPermission as child.
//!
//! | Job | Files |
//! |---|---|
//! | Reduce an object to what the shim keeps | `assignment` and `plan` for an MRA, `report` for a ClusterPermission |
//! | Decide, with no I/O | `state`, `assignment_state`, `progress`, `status`, `events` |
//! | Watch, and carry out the decisions | `controller` |
//! | Write to the hub | `permission_writes`, `no_cluster` |

mod assignment;
mod assignment_state;
mod controller;
mod events;
mod metrics;
mod no_cluster;
mod permission_writes;
mod plan;
mod progress;
mod report;
mod state;
mod status;
#[cfg(test)]
mod tests;

pub(crate) use controller::run;
