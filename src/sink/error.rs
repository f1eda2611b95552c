//! What a writer's failure asks of the loop that drives it.

#[derive(Debug, thiserror::Error)]
pub enum SinkError {
    /// The writer is lost, and another may get through after a pause.
    #[error(transparent)]
    Unavailable(anyhow::Error),
    /// What is stored has changed, so the writer takes nothing more until it has resumed.
    #[error("the stored state has changed")]
    Outdated,
    #[error(transparent)]
    Fatal(#[from] anyhow::Error),
}
