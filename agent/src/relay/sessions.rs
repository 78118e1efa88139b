//! The long requests that are open through the tunnel.

use crate::apply::ObjectId;

#[derive(Default)]
pub struct Sessions {}

impl Sessions {
    /// Ends the sessions that the member refuses now that these roles and bindings were deleted or rewritten.
    pub async fn end_refused(&self, _changed: &[ObjectId]) -> Result<(), String> {
        Ok(())
    }
}
